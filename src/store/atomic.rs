//! Writing a file beside its place, then renaming it there.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Where `path` is written before it is complete.
pub fn draft_of(path: &Path) -> PathBuf {
    path.with_added_extension("part")
}

/// Flushes the draft of `path` to the disk and renames it into place.
pub fn publish(path: &Path) -> Result<()> {
    let draft = draft_of(path);
    File::open(&draft)
        .and_then(|file| file.sync_all())
        .and_then(|()| fs::rename(&draft, path))
        .with_context(|| format!("cannot write {}", path.display()))?;
    // Makes the rename last through a power cut, on the file systems that can.
    if let Some(folder) = path.parent() {
        File::open(folder).and_then(|folder| folder.sync_all()).ok();
    }
    Ok(())
}

pub fn make_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| cannot_write_in(folder))
}

/// Creates `folder`, and opens a file in it to lock.
pub fn lock_file(folder: &Path, name: &str) -> Result<File> {
    make_folder(folder)?;
    let file = File::options().append(true).create(true).open(folder.join(name));
    file.with_context(|| cannot_write_in(folder))
}

pub fn cannot_write_in(folder: &Path) -> String {
    format!("cannot write to the folder {}", folder.display())
}

/// Removes a file, unless it is already gone.
pub fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot remove {}", path.display()))
        }
        _ => Ok(()),
    }
}

/// Has `write` make the draft of `path`, and publishes it. A failed draft is removed.
pub fn write_with<T>(path: &Path, write: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let draft = draft_of(path);
    let written = write(&draft)
        .with_context(|| format!("cannot write {}", path.display()))
        .and_then(|value| publish(path).map(|()| value));
    if written.is_err() {
        fs::remove_file(draft).ok();
    }
    written
}

pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    write_with(path, |draft| Ok(fs::write(draft, contents)?))
}
