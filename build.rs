//! Records where the native libraries are, so that the binary starts without `LD_LIBRARY_PATH`.

use std::env;
use std::path::{Path, PathBuf};

fn main() {
    let mut folders = Vec::new();
    for name in ["HDF5_DIR", "FFTW_DIR", "LIBTORCH", "MPICC"] {
        println!("cargo::rerun-if-env-changed={name}");
        let Some(value) = env::var_os(name).map(PathBuf::from) else {
            continue;
        };
        let prefix = match name {
            "MPICC" => value.parent().and_then(Path::parent),
            _ => Some(value.as_path()),
        };
        for folder in prefix.iter().flat_map(|prefix| ["lib", "lib64"].map(|lib| prefix.join(lib)))
        {
            if folder.is_absolute() && folder.is_dir() && !folders.contains(&folder) {
                folders.push(folder);
            }
        }
    }
    for folder in folders {
        println!("cargo::rustc-link-search=native={}", folder.display());
        println!("cargo::rustc-link-arg=-Wl,-rpath,{}", folder.display());
    }
}
