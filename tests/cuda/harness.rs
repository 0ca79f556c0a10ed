//! Runs a test in processes that find the shim, or the real NVRTC, under CUDA's library names.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use proudman::comm::{Comm, Mpi};

use crate::common::{BINARY, launch, repository, succeed};

/// The built shim. Its folder is named after its source, and keeps compiled kernels between runs.
static SHIM: LazyLock<PathBuf> = LazyLock::new(|| {
    let sources = [
        ("shim.h", include_str!("shim/shim.h")),
        ("device.h", include_str!("shim/device.h")),
        ("threads.cpp", include_str!("shim/threads.cpp")),
        ("driver.cpp", include_str!("shim/driver.cpp")),
    ];
    let hash = xxhash_rust::xxh3::xxh3_64(format!("{sources:?}").as_bytes());
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("cuda-shim-{hash:x}"));
    if !folder.exists() {
        let draft = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        sources.iter().for_each(|(name, text)| fs::write(draft.path().join(name), text).unwrap());
        // A fortified _longjmp refuses to change stacks.
        let flags =
            "-std=c++17 -O1 -fcx-limited-range -U_FORTIFY_SOURCE -fPIC -shared -o libcuda.so";
        let mut compiler = Command::new("c++");
        compiler.current_dir(&draft).args(flags.split(' ')).arg(format!("-DFOLDER={folder:?}"));
        succeed(compiler.args(["threads.cpp", "driver.cpp", "-ldl"]));
        for name in ["libnvrtc.so", "libcufft.so"] {
            std::os::unix::fs::symlink("libcuda.so", draft.path().join(name)).unwrap();
        }
        // If this fails, another run of the tests got there first.
        fs::rename(&draft, &folder).ok();
    }
    folder
});

#[derive(Clone, Copy)]
pub enum Libraries {
    Shim,
    /// The NVRTC of tools/requirements-dev.txt.
    Nvrtc,
    /// Whatever this machine has.
    Installed,
}

fn nvrtc_folder() -> PathBuf {
    let pythons = fs::read_dir(repository(".toolchain/venv/lib")).into_iter().flatten();
    let mut folders =
        pythons.map(|entry| entry.unwrap().path().join("site-packages/nvidia/cu13/lib"));
    folders.find(|folder| folder.exists()).expect("NVRTC is missing: `make test` installs it")
}

/// Makes `command` find these libraries.
pub fn using(libraries: Libraries, mut command: Command) -> Command {
    let first = match libraries {
        Libraries::Shim => SHIM.clone(),
        Libraries::Nvrtc => nvrtc_folder(),
        Libraries::Installed => return command,
    };
    let others = env::var_os("LD_LIBRARY_PATH").into_iter();
    let others = others.flat_map(|paths| env::split_paths(&paths).collect::<Vec<_>>());
    command.env(
        "LD_LIBRARY_PATH",
        env::join_paths([first.clone()].into_iter().chain(others)).unwrap(),
    );
    if let Libraries::Shim = libraries {
        command.env("PROUDMAN_CACHE", first.join("cache")).env_remove("PROUDMAN_CUDA_AWARE_MPI");
    }
    command
}

/// Starts the calling test again on so many ranks, where this calls `body`.
pub fn relaunch(libraries: Libraries, ranks: usize, body: impl FnOnce(&Comm)) {
    if env::var_os("PROUDMAN_TEST_CHILD").is_some() {
        let mpi = (ranks > 1).then(|| Mpi::start().unwrap());
        return body(mpi.as_ref().map_or(&Comm::solo(), |(_, comm)| comm));
    }
    let thread = std::thread::current();
    let name = thread.name().expect("a test's thread has its name");
    // The launcher of the other tests, with this program in the place of theirs.
    let (theirs, this) = (launch(ranks), env::current_exe().unwrap());
    let ours = |word| if word == BINARY { this.as_os_str() } else { word };
    let mut command = Command::new(ours(theirs.get_program()));
    command.args(theirs.get_args().map(ours));
    command.envs(theirs.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let mut command = using(libraries, command);
    command.env("PROUDMAN_TEST_CHILD", "1").args([
        "--exact",
        name,
        "--include-ignored",
        "--nocapture",
    ]);
    let output = succeed(&mut command);
    print!("{output}");
    assert_eq!(output.matches("1 passed").count(), ranks, "{output}");
}

/// Gives one of the shim's variables to `change`, and returns its new value.
pub fn shim_variable(name: &str, change: impl FnOnce(i64) -> i64) -> i64 {
    // SAFETY: they are C longs, of a library that is never unloaded and that one thread uses.
    unsafe {
        let shim = std::mem::ManuallyDrop::new(libloading::Library::new("libcuda.so").unwrap());
        let variable = *shim.get::<*mut i64>(name).unwrap();
        *variable = change(*variable);
        *variable
    }
}
