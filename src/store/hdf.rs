//! Opening HDF5 files, and their attributes.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use hdf5::types::VarLenUnicode;
use hdf5::{File, H5Type, Location};

const PROGRAM: &str = concat!("proudman ", env!("CARGO_PKG_VERSION"));

/// Opens a file to read. Our files are renamed into place whole, so no lock is needed.
pub fn open(path: &Path) -> Result<File> {
    // The system names the cause of a failure more clearly than HDF5 does.
    ensure!(path.metadata()?.is_file(), "it is not a file");
    std::fs::File::open(path)?;
    let file = File::with_options().with_fapl(|access| access.file_locking(false)).open(path);
    file.context("it is damaged, cut short, or not an HDF5 file")
}

/// Creates a draft, which nobody reads before it is renamed.
pub fn create(draft: &Path) -> Result<File> {
    Ok(File::with_options().with_fapl(|access| access.file_locking(false)).create(draft)?)
}

pub fn set<T: H5Type>(place: &Location, name: &str, value: T) -> Result<()> {
    Ok(place.new_attr::<T>().create(name)?.write_scalar(&value)?)
}

pub fn set_text(place: &Location, name: &str, text: &str) -> Result<()> {
    set(place, name, text.parse::<VarLenUnicode>()?)
}

pub fn get<T: H5Type>(place: &Location, name: &str) -> Result<T> {
    let value = place.attr(name).and_then(|attribute| attribute.read_scalar());
    value.with_context(|| format!("its attribute `{name}` is missing or damaged"))
}

pub fn text(place: &Location, name: &str) -> Result<String> {
    // Through bytes, because a damaged file may hold anything.
    Ok(String::from_utf8(get::<VarLenUnicode>(place, name)?.as_bytes().to_vec())?)
}

/// Records which format a file has, and which program wrote it.
pub fn stamp(file: &File, format_version: u32) -> Result<()> {
    set(file, "format_version", format_version)?;
    set_text(file, "program", PROGRAM)
}

/// Refuses a file of a later format than `supported`. A file that states none passes.
pub fn check_version(file: &File, supported: u32) -> Result<()> {
    super::require_version(get(file, "format_version").unwrap_or(0), supported)
}
