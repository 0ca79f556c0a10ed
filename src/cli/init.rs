//! `init`: the example cases, job scripts and plotting package, for use away from the repository.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::store::atomic;

macro_rules! embed {
    ($($name:literal,)*) => {
        &[$(($name, include_bytes!(concat!("../../", $name)))),*]
    };
}

/// A test checks that nothing in these folders is missing.
static FILES: &[(&str, &[u8])] = embed![
    "input/campaign-64.toml",
    "input/demo.toml",
    "input/fields/columnar_64.h5",
    "input/isotropic.toml",
    "input/models/ce1.safetensors",
    "input/models/unet.safetensors",
    "input/nudging-twin.toml",
    "input/nudging.toml",
    "input/studies/isotropic.toml",
    "input/studies/rotating.toml",
    "input/taylor-green.toml",
    "input/turb-rot.toml",
    "jobs/array.sbatch",
    "jobs/campaign.sh",
    "jobs/cpu.sbatch",
    "jobs/gpu.sbatch",
    "jobs/nudging.sbatch",
    "jobs/requeue.sh",
    "jobs/site.sh",
    "jobs/study.sbatch",
    "jobs/submit",
    "jobs/train.sbatch",
    "postproc/__init__.py",
    "postproc/__main__.py",
    "postproc/fields.py",
    "postproc/folder.py",
    "postproc/gaps.py",
    "postproc/history.py",
    "postproc/nudging.py",
    "postproc/report.py",
    "postproc/scales.py",
    "postproc/study.py",
    "postproc/style.py",
    "tools/requirements.txt",
];

#[derive(clap::Args)]
pub struct Init {
    /// The folder to write into
    folder: PathBuf,
}

impl Init {
    pub fn execute(self) -> Result<()> {
        for (name, content) in FILES {
            let path = self.folder.join(name);
            let free = !path.exists() || fs::read(&path).is_ok_and(|old| old == *content);
            ensure!(free, "{} exists and differs from ours; choose another folder", path.display());
        }
        for (name, content) in FILES {
            let path = self.folder.join(name);
            atomic::make_folder(path.parent().unwrap_or(&self.folder))?;
            atomic::write(&path, content)?;
            if content.starts_with(b"#!") {
                // Whoever may read a script may run it.
                let mode = path.metadata()?.permissions().mode();
                fs::set_permissions(&path, PermissionsExt::from_mode(mode | (mode & 0o444) >> 2))?;
            }
        }
        super::print(&format!(
            "wrote input/, jobs/, postproc/ and tools/ in {}",
            self.folder.display()
        ))
    }
}
