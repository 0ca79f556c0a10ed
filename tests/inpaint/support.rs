use std::f32::consts::TAU;
use std::path::{Path, PathBuf};
use std::process::Command;

use ndarray::{Array, Array4, Dimension};
use ndarray_npy::{WritableElement, write_npy};
use proudman::store::arrays::PlaneSource;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub fn shipped(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("input").join(name)
}

pub fn read(path: &Path) -> Array4<f32> {
    let source = PlaneSource::open(path).unwrap();
    source.read(0..source.shape()[0]).unwrap()
}

/// Periodic planes, each a sum of long solenoidal waves with random phases.
pub fn waves(count: usize, [height, width]: [usize; 2], seed: u64) -> Array4<f32> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut planes = Array4::zeros((count, height, width, 3));
    for mut plane in planes.outer_iter_mut() {
        for (k1, k2) in [(1.0, 0.0), (0.0, 1.0), (1.0, 1.0), (1.0, -1.0)] {
            let phases: [f32; 2] = rng.random();
            for ((x2, x1, c), value) in plane.indexed_iter_mut() {
                let turns = k1 * x1 as f32 / width as f32 + k2 * x2 as f32 / height as f32;
                *value += [k2, -k1, 0.3][c] * (TAU * (turns + phases[c / 2])).cos();
            }
        }
    }
    planes
}

/// A folder in which the binary runs.
pub struct Desk(tempfile::TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn save<T: WritableElement, D: Dimension>(&self, name: &str, array: &Array<T, D>) {
        write_npy(self.path(name), array).unwrap();
    }

    pub fn read(&self, name: &str) -> Array4<f32> {
        read(&self.path(name))
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_proudman"));
        command
            .args(line.split_whitespace())
            .current_dir(self.0.path())
            .env("OMP_NUM_THREADS", "1");
        command
    }

    /// What a command that must succeed prints.
    pub fn run(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn refuses(&self, line: &str, cause: &str) {
        let output = self.command(line).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            matches!(output.status.code(), Some(1 | 2)),
            "{line}: {}: {message}",
            output.status
        );
        assert!(message.contains(cause), "{line}: {message}");
    }

    pub fn gap_error(&self, line: &str) -> f64 {
        let printed = self.run(line);
        let value = printed.lines().find_map(|line| line.strip_prefix("gap error"));
        value.expect("a score").trim().parse().unwrap()
    }
}
