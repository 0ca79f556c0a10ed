//! Plane sets for machine learning, from the fields of a run.
//!
//! They are made as in Appendix C of the TURB-Rot paper (Buzzicotti et al.): a few horizontal cuts
//! of each snapshot, several periodic shifts of each cut, all in a random order. A first pass
//! copies the cuts to a scratch file, and a second reads them back in the order of the sets. So
//! memory holds one batch of planes and a few numbers for each, however many there are.

mod cuts;
mod selection;
mod settings;
mod write;

use std::ffi::CString;
use std::fmt;
use std::fs::{self, File, TryLockError};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use cuts::Cuts;
use indicatif::HumanBytes;
use selection::Selection;
pub use settings::Settings;
use settings::{Format, Split};

use crate::store::atomic;
use crate::store::field::FieldFile;

/// Their list then takes under 1 GiB.
const MAX_PLANES: usize = 1 << 24;

/// The plane sets of a run, chosen but not yet written.
pub struct Dataset<'a> {
    settings: &'a Settings,
    /// In the order of time.
    snapshots: Vec<FieldFile>,
    /// How many more were left out for an inexact recovery in their past.
    inexact: usize,
    n: usize,
    selection: Selection,
    out: PathBuf,
}

impl<'a> Dataset<'a> {
    pub fn plan(run: &Path, out: &Path, settings: &'a Settings) -> Result<Self> {
        settings.validate()?;
        let mut snapshots = fields_of(run, settings)?;
        let found = snapshots.len();
        snapshots.retain(|field| settings.include_inexact || field.origin.inexact.is_empty());
        let inexact = found - snapshots.len();
        let n = snapshots.first().map_or(0, |field| field.n);
        let selection = Selection::new(snapshots.len(), n, settings);
        let selection = match inexact {
            0 => selection?,
            _ => selection.with_context(|| {
                format!(
                    "{inexact} of the {found} snapshots descend from an inexact recovery, and are \
                     left out without --include-inexact"
                )
            })?,
        };
        Ok(Self { settings, snapshots, inexact, n, selection, out: out.to_owned() })
    }

    /// The number of planes that [`Self::write`] reads and writes.
    pub fn work(&self) -> usize {
        let Selection { levels, sets, used } = &self.selection;
        used.iter().filter(|used| **used).count() * levels.len() + sets[0].len() + sets[1].len()
    }

    /// The files of the training set and of the test set.
    fn paths(&self) -> [PathBuf; 2] {
        match self.settings.format {
            Format::Planes => ["train.h5", "test.h5"],
            Format::SmartTurb => ["smart-turb.h5"; 2],
        }
        .map(|name| self.out.join(name))
    }

    /// `advance` is told of the planes that have been read or written.
    pub fn write(&self, overwrite: bool, advance: &dyn Fn(usize)) -> Result<()> {
        let shown = self.out.display();
        atomic::make_folder(&self.out)?;
        let folder = File::open(&self.out).with_context(|| atomic::cannot_write_in(&self.out))?;
        let busy = matches!(folder.try_lock(), Err(TryLockError::WouldBlock));
        ensure!(!busy, "another job is writing plane sets to {shown}");
        for path in self.paths() {
            ensure!(
                overwrite || !path.exists(),
                "{} exists; choose another --out, or add --overwrite",
                path.display()
            );
        }
        // HDF5 recovers badly from a write that fails.
        let need = self.work() as u64 * (12 * (self.n as u64).pow(2) + 128) + (1 << 20);
        let free = free_space(&self.out).unwrap_or(u64::MAX);
        ensure!(
            need <= free,
            "the plane sets need {}, but the disk of {shown} has {} free",
            HumanBytes(need),
            HumanBytes(free)
        );
        let Selection { levels, used, .. } = &self.selection;
        let cuts = Cuts::gather(&self.snapshots, used, levels, &self.out, advance)?;
        match self.settings.format {
            Format::Planes => self.write_planes(&cuts, advance),
            Format::SmartTurb => self.write_smart_turb(&cuts, advance),
        }
    }
}

impl fmt::Display for Dataset<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let n = self.n;
        let Selection { sets, used, .. } = &self.selection;
        for ((name, set), path) in write::SETS.iter().zip(sets).zip(self.paths()) {
            let times = self.times(set).into_iter();
            let first = times.clone().fold(f64::INFINITY, f64::min);
            let last = times.fold(first, f64::max);
            let (count, path) = (set.len(), path.display());
            writeln!(
                out,
                "{name}: {count} planes of {n}² from times {first} to {last}, in {path}"
            )?;
        }
        match self.settings.split {
            Split::Time => {
                let unused = used.iter().filter(|used| !**used).count();
                write!(out, "left out: {unused} of {} snapshots, between the sets", used.len())?
            }
            Split::Shuffled => write!(out, "the two sets hold shifted copies of the same planes")?,
        }
        if self.inexact > 0 {
            write!(
                out,
                "\nleft out: {} more that descend from an inexact recovery; --include-inexact keeps them",
                self.inexact
            )?;
        }
        Ok(())
    }
}

/// The run's numbered fields within the times of `settings`, in order.
fn fields_of(run: &Path, settings: &Settings) -> Result<Vec<FieldFile>> {
    fs::read_dir(run).with_context(|| format!("cannot read the folder {}", run.display()))?;
    let folder = run.join(settings.from.folder());
    let mut fields = Vec::new();
    if folder.exists() {
        let cannot = || format!("cannot read the folder {}", folder.display());
        for entry in fs::read_dir(&folder).with_context(cannot)? {
            let path = entry.with_context(cannot)?.path();
            let numbered = |name: &str| name.strip_suffix(".h5")?.parse::<u64>().ok();
            if path.file_name().and_then(|name| numbered(name.to_str()?)).is_some() {
                fields.push(FieldFile::inspect(&path)?);
            }
        }
    }
    ensure!(
        !fields.is_empty(),
        "{} holds no fields. Give the folder of a run that has reached database.start, or of one \
         with output.snapshot_every and add --from snapshots",
        folder.display()
    );
    fields.sort_by(|a, b| a.origin.time.total_cmp(&b.origin.time));
    for (a, b) in fields.iter().zip(&fields[1..]) {
        ensure!(
            a.n == b.n && a.origin.time < b.origin.time,
            "{} and {} are not of one run: they are {}³ at time {} and {}³ at time {}",
            a.path.display(),
            b.path.display(),
            a.n,
            a.origin.time,
            b.n,
            b.origin.time
        );
    }
    let (first, last) = (fields[0].origin.time, fields[fields.len() - 1].origin.time);
    let wanted = settings.start.unwrap_or(first)..=settings.end.unwrap_or(last);
    fields.retain(|field| wanted.contains(&field.origin.time));
    ensure!(
        !fields.is_empty(),
        "--start and --end leave no snapshot: those in {} are of times {first} to {last}",
        folder.display()
    );
    Ok(fields)
}

/// The bytes that we may write to the file system of `folder`, if it tells.
fn free_space(folder: &Path) -> Option<u64> {
    let path = CString::new(folder.as_os_str().as_bytes()).ok()?;
    let mut found = MaybeUninit::<libc::statvfs>::uninit();
    // SAFETY: `path` is terminated, and a call that succeeds has filled `found`.
    let found = unsafe {
        (libc::statvfs(path.as_ptr(), found.as_mut_ptr()) == 0).then(|| found.assume_init())
    };
    found.filter(|found| found.f_blocks > 0).map(|found| found.f_bavail * found.f_frsize)
}
