//! Compilation by NVRTC, and a cache of its results on disk.
//!
//! A file's name is a hash of everything that went into it, and it starts with a hash of the rest.
//! It is written under another name and then renamed, so any number of jobs can share the folder.

use std::ffi::{CStr, CString};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use cudarc::nvrtc::{result as nvrtc, sys};
use xxhash_rust::xxh3::xxh3_128;

pub fn require_nvrtc() -> Result<()> {
    // SAFETY: it only tries to load the library.
    let present = unsafe { sys::is_culib_present() };
    ensure!(present, "NVRTC (libnvrtc.so) was not found; add its folder to LD_LIBRARY_PATH");
    Ok(())
}

fn options(architecture: usize) -> [String; 4] {
    [
        format!("--gpu-architecture=sm_{architecture}"),
        "--std=c++17".into(),
        "--fmad=false".into(),
        "--ptxas-options=-v".into(),
    ]
}

/// Machine code for one architecture, and the compiler's log, which gives each kernel's registers.
pub fn compile(source: &str, architecture: usize) -> Result<(Vec<u8>, String)> {
    require_nvrtc()?;
    let source = CString::new(source)?;
    let program = nvrtc::create_program(&source, Some(c"proudman.cu"))?;
    // SAFETY: the program lives until the last line, and buffers have the sizes that NVRTC gave.
    unsafe {
        let compiled = nvrtc::compile_program(program, &options(architecture));
        let outcome = nvrtc::get_program_log(program).map_err(Into::into).and_then(|log| {
            let log = CStr::from_bytes_until_nul(bytemuck::cast_slice(&log)).unwrap_or_default();
            let (log, mut size) = (log.to_string_lossy().into_owned(), 0);
            compiled.with_context(|| {
                format!("NVRTC could not compile the kernels for sm_{architecture}: {}", log.trim())
            })?;
            sys::nvrtcGetCUBINSize(program, &mut size).result()?;
            let mut cubin = vec![0u8; size];
            sys::nvrtcGetCUBIN(program, cubin.as_mut_ptr().cast()).result()?;
            Ok((cubin, log))
        });
        nvrtc::destroy_program(program)?;
        outcome
    }
}

/// The machine code from the cache, or else compiled and stored there if that is possible.
pub fn cached(source: &str, architecture: usize) -> Result<Vec<u8>> {
    require_nvrtc()?;
    let (mut major, mut minor) = (0, 0);
    // SAFETY: two places for integers.
    unsafe { sys::nvrtcVersion(&mut major, &mut minor) }.result()?;
    let key = format!("{major}.{minor} {:?}\n{source}", options(architecture));
    let path =
        folder().map(|folder| folder.join(format!("{:032x}.kernels", xxh3_128(key.as_bytes()))));
    if let Some(cubin) = path.as_deref().and_then(read) {
        return Ok(cubin);
    }
    let (cubin, _) = compile(source, architecture)?;
    // Compute nodes often cannot write to the home folder. They then compile at each start.
    path.and_then(|path| write(&path, &cubin));
    Ok(cubin)
}

fn folder() -> Option<PathBuf> {
    let path = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let caches = || path("XDG_CACHE_HOME").or_else(|| Some(path("HOME")?.join(".cache")));
    path("PROUDMAN_CACHE").or_else(|| Some(caches()?.join("proudman")))
}

fn read(path: &Path) -> Option<Vec<u8>> {
    let bytes = fs::read(path).ok()?;
    let (hash, cubin) = bytes.split_first_chunk()?;
    (u128::from_le_bytes(*hash) == xxh3_128(cubin)).then(|| cubin.to_vec())
}

fn write(path: &Path, cubin: &[u8]) -> Option<()> {
    fs::create_dir_all(path.parent()?).ok()?;
    let partial = path.with_extension(format!("{:016x}.partial", rand::random::<u64>()));
    let written = fs::write(&partial, [&xxh3_128(cubin).to_le_bytes()[..], cubin].concat());
    written.and_then(|()| fs::rename(&partial, path)).or_else(|_| fs::remove_file(&partial)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_writers_never_show_a_reader_half_a_file_and_damage_is_noticed() {
        let folder = tempfile::tempdir().unwrap();
        let (path, cubin) = (folder.path().join("new/a.kernels"), vec![7; 200_000]);
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    for _ in 0..10 {
                        write(&path, &cubin);
                        assert!(read(&path).as_ref() == Some(&cubin));
                    }
                });
            }
        });
        assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
        fs::write(&path, &fs::read(&path).unwrap()[..100_000]).unwrap();
        assert!(read(&path).is_none());
    }
}
