//! Running the binary as a user does, and reading what it wrote.

#![allow(dead_code, reason = "each test file uses its own part")]

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use ndarray::{Array3, Array4, Axis};
use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_proudman");

/// A small forced, rotating run with every kind of output.
pub const FORCED: &str = r#"
seed = 7
grid = { n = 20 }
physics = { omega = 2.0, viscosity = 0.02, friction = 0.1, friction_kmax = 2.0 }
forcing = { injection = 0.5, kmin = 2.0, kmax = 4.0 }
initial = { kind = "random" }
time = { end = 0.6 }
output = { stats_every = 0.05, spectra_every = 0.2, snapshot_every = 0.3, checkpoint_every = 0.25 }
database = { start = 0.1, every = 0.2, n = 8 }
"#;

/// Signals a process that this test has started.
pub fn signal(process: i32, signal: i32) {
    // SAFETY: the call touches no memory.
    unsafe { libc::kill(process, signal) };
}

/// A file of the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The binary on `ranks` ranks of this node; one rank needs no launcher.
pub fn launch(ranks: usize) -> Command {
    launch_with(ranks, &[])
}

/// The same in a job that outlives its ranks.
pub fn launch_tolerant(ranks: usize) -> Command {
    launch_with(ranks, &["--with-ft", "ulfm", "--mca", "async_mpi_finalize", "1"])
}

fn launch_with(ranks: usize, options: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    if ranks > 1 {
        command = Command::new(repository(".toolchain/bin/mpirun"));
        // A job that hangs fails its test, and does not stop all the others.
        command.args(["--oversubscribe", "--bind-to", "none", "--timeout", "240"]).args(options);
        command.args(["-n", &ranks.to_string(), BINARY]);
    }
    command.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
    command.envs([("OMPI_MCA_btl", "self,sm"), ("OMPI_MCA_pml", "ob1")]);
    // UCX is not used, and its memory hooks take 0.4 s to install in every process.
    command.env("UCX_MEM_EVENTS", "no");
    // Tests share the cores, so a waiting rank must leave them to others.
    command.env("OMPI_MCA_mpi_yield_when_idle", "1");
    command
}

/// The processes that a launcher has started.
pub fn children(launcher: u32) -> Vec<i32> {
    let lists = fs::read_dir(format!("/proc/{launcher}/task")).into_iter().flatten().flatten();
    let lists = lists.filter_map(|task| fs::read_to_string(task.path().join("children")).ok());
    lists.collect::<String>().split_whitespace().map(|pid| pid.parse().unwrap()).collect()
}

/// The number of random trials: `usual`, unless PROUDMAN_TRIALS asks for another.
pub fn trials(usual: usize) -> usize {
    std::env::var("PROUDMAN_TRIALS").map_or(usual, |count| count.parse().unwrap())
}

pub fn text(output: &Output) -> String {
    [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes)).concat()
}

/// What a command that must succeed printed.
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}\n{}", text(&output));
    text(&output)
}

/// The one error of a command that must fail.
pub fn refuse(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success(), "{command:?}\n{}", text(&output));
    assert_eq!(errors.matches("error:").count(), 1, "{errors}");
    assert!(!errors.contains("panicked"), "{errors}");
    errors.into_owned()
}

/// A temporary folder that holds `input.toml`.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn with_case(case: impl AsRef<[u8]>) -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        fs::write(scratch.path("input.toml"), case).unwrap();
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `launcher` with the arguments that run the case into the folder `out`.
    pub fn command(&self, mut launcher: Command, out: &str, settings: &[&str]) -> Command {
        launcher.current_dir(self.0.path()).args(["run", "input.toml", "--out", out]);
        launcher.args(settings.iter().flat_map(|setting| ["--set", setting]));
        launcher
    }

    pub fn run(&self, ranks: usize, out: &str, settings: &[&str]) -> Run {
        succeed(&mut self.command(launch(ranks), out, settings));
        Run(self.path(out))
    }

    pub fn refuse(&self, ranks: usize, out: &str, settings: &[&str]) -> String {
        refuse(&mut self.command(launch(ranks), out, settings))
    }
}

/// `[component, x₃, x₂, x₁]`
pub fn read_field(path: &Path) -> Array4<f64> {
    let file = hdf5::File::with_options().with_fapl(|p| p.file_locking(false)).open(path).unwrap();
    let read = |name| -> Array3<f64> { file.dataset(name).unwrap().read().unwrap() };
    let parts = ["PS3D/vx", "PS3D/vy", "PS3D/vz"].map(read);
    ndarray::stack(Axis(0), &parts.each_ref().map(|part| part.view())).unwrap()
}

/// `[count, x₂, x₁, component]`
pub fn read_planes(path: &Path) -> Array4<f64> {
    let file = hdf5::File::with_options().with_fapl(|p| p.file_locking(false)).open(path).unwrap();
    file.dataset("planes").unwrap().read().unwrap()
}

/// Writes a field file as another program would.
pub fn write_field(path: &Path, field: &Array4<f64>) {
    let file =
        hdf5::File::with_options().with_fapl(|p| p.file_locking(false)).create(path).unwrap();
    for (name, values) in ["PS3D/vx", "PS3D/vy", "PS3D/vz"].into_iter().zip(field.outer_iter()) {
        file.new_dataset_builder().with_data(&values.as_standard_layout()).create(name).unwrap();
    }
}

/// The rms of the difference, over the rms of `b`.
pub fn distance(a: &Array4<f64>, b: &Array4<f64>) -> f64 {
    ((a - b).pow2().sum() / b.pow2().sum()).sqrt()
}

/// The folder of a run.
pub struct Run(pub PathBuf);

impl Run {
    pub fn last_field(&self) -> Array4<f64> {
        read_field(&self.0.join("final.h5"))
    }

    pub fn column(&self, table: &str, name: &str) -> Vec<f64> {
        let mut reader = csv::Reader::from_path(self.0.join(table)).unwrap();
        let index = reader.headers().unwrap().iter().position(|header| header == name).unwrap();
        reader.records().map(|row| row.unwrap()[index].parse().unwrap()).collect()
    }

    pub fn events(&self, kind: &str) -> Vec<Value> {
        let text = fs::read_to_string(self.0.join("events.jsonl")).unwrap_or_default();
        let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let events = whole.map(|line| serde_json::from_str::<Value>(line).unwrap());
        events.filter(|event| event["event"] == kind).collect()
    }

    pub fn status(&self) -> String {
        fs::read_to_string(self.0.join("status")).unwrap_or_default().trim().into()
    }

    /// The bytes of every table and the values of every field, by name.
    pub fn results(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let folders = ["", "snapshots", "database"].map(|name| fs::read_dir(self.0.join(name)));
        let paths = folders.into_iter().flatten().flatten().map(|entry| entry.unwrap().path());
        let content = |path: PathBuf| {
            let name = path.strip_prefix(&self.0).unwrap().to_owned();
            match path.extension()?.to_str()? {
                _ if name.to_str()?.starts_with("checkpoint") => None,
                _ if name.ends_with("average.h5") => {
                    Some((name, read_planes(&path).iter().flat_map(|v| v.to_le_bytes()).collect()))
                }
                "h5" => {
                    Some((name, read_field(&path).iter().flat_map(|v| v.to_le_bytes()).collect()))
                }
                "csv" => Some((name, fs::read(&path).unwrap())),
                _ => None,
            }
        };
        paths.filter_map(content).collect()
    }

    #[track_caller]
    pub fn assert_identical(&self, other: &Self) {
        let (ours, theirs) = (self.results(), other.results());
        assert_eq!(ours.keys().collect::<Vec<_>>(), theirs.keys().collect::<Vec<_>>());
        assert!(ours.contains_key(Path::new("final.h5")));
        for (name, content) in &ours {
            assert!(*content == theirs[name], "{} differs", name.display());
        }
    }

    /// Equal to rounding, as runs on different process grids are.
    #[track_caller]
    pub fn assert_close(&self, other: &Self) {
        assert!(self.results().keys().eq(other.results().keys()));
        let error = distance(&self.last_field(), &other.last_field());
        assert!(error < 1e-12, "{error}");
        let [ours, theirs] = [self, other].map(|run| run.column("stats.csv", "energy"));
        assert_eq!(ours.len(), theirs.len());
        assert!(ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() <= 1e-12 * b));
    }
}
