//! CSV tables that grow during a run, and are cut back when it returns to an earlier state.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

use super::atomic;
use crate::comm::Comm;

/// The number of bytes in each table that has rows.
pub type Lengths = BTreeMap<String, u64>;

/// A whole table, with its header.
pub fn csv_of(rows: impl IntoIterator<Item: Serialize>) -> Result<Vec<u8>> {
    text_of(rows, true)
}

fn text_of(rows: impl IntoIterator<Item: Serialize>, header: bool) -> Result<Vec<u8>> {
    let mut text = csv::WriterBuilder::new().has_headers(header).from_writer(Vec::new());
    rows.into_iter().try_for_each(|row| text.serialize(row))?;
    Ok(text.into_inner()?)
}

/// The tables of one folder. Rank 0 writes them, and all ranks call each method together.
pub struct Tables<'a> {
    comm: &'a Comm,
    folder: PathBuf,
    names: &'static [&'static str],
}

impl<'a> Tables<'a> {
    pub fn new(comm: &'a Comm, folder: &Path, names: &'static [&'static str]) -> Self {
        Self { comm, folder: folder.to_owned(), names }
    }

    /// Adds `rows` in one write, after a header if the table is new.
    pub fn append<R: Serialize>(
        &self,
        name: &str,
        rows: impl IntoIterator<Item = R>,
    ) -> Result<()> {
        assert!(self.names.contains(&name));
        let path = self.folder.join(name);
        let appended = self.comm.on_root(|| {
            let mut file = File::options().append(true).create(true).open(&path)?;
            let length = file.metadata()?.len();
            let text = text_of(rows, length == 0)?;
            // A full disk must not leave half a row.
            Ok(file.write_all(&text).inspect_err(|_| drop(file.set_len(length)))?)
        });
        appended.with_context(|| format!("cannot write {}", path.display()))
    }

    /// The present lengths. With `durable`, all up to them is on the disk.
    pub fn lengths(&self, durable: bool) -> Result<Lengths> {
        self.comm.on_root(|| {
            let mut lengths = Lengths::new();
            for &name in self.names.iter().filter(|name| self.folder.join(name).exists()) {
                let file = File::open(self.folder.join(name))?;
                if durable {
                    file.sync_data().with_context(|| format!("cannot write {name}"))?;
                }
                lengths.insert(name.into(), file.metadata()?.len());
            }
            Ok(lengths)
        })
    }

    /// Drops the rows past `lengths`. Returns the tables that have lost earlier rows.
    pub fn cut_back(&self, lengths: &Lengths) -> Result<Vec<String>> {
        self.comm.on_root(|| {
            let mut short = Vec::new();
            for &name in self.names {
                let (path, length) = (self.folder.join(name), lengths.get(name).map_or(0, |&n| n));
                if length == 0 {
                    atomic::remove(&path)?;
                } else if path.metadata().map_or(0, |file| file.len()) < length {
                    short.push(name.to_owned());
                } else {
                    let file = File::options().write(true).open(&path);
                    file.and_then(|file| file.set_len(length))
                        .with_context(|| format!("cannot write {}", path.display()))?;
                }
            }
            Ok(short)
        })
    }
}
