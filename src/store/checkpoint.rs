//! Checkpoints: named fields of modes and one record, for any number of ranks and any back end.
//!
//! Each field is a group with `lines`, `[count, 3]` of (k₂, k₃, reach), and `modes`, `[count, 6]`,
//! in which the lines follow each other. Lines come in any order, and the checksum ignores it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use ndarray::{Array2, ArrayView2, s};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::redistribute::{LineOfModes, lines_of, redistribute};
use super::{atomic, hdf, shared};
use crate::comm::{Comm, MpiError};
use crate::grid::{Layout, Modes, Ranks, Truncation, split};

pub const FORMAT_VERSION: u32 = 1;
/// The newest checkpoint of a folder, and the one before.
pub const FILES: [&str; 2] = ["checkpoint.h5", "checkpoint.previous.h5"];

pub type Fields = BTreeMap<String, Modes>;

/// All that a run needs to go on.
pub struct State<R> {
    pub record: R,
    pub fields: Fields,
}

/// A [`State`] without its values. It is the same on all ranks.
#[derive(Clone, Serialize, Deserialize)]
pub struct Contents<R> {
    pub record: R,
    /// The name, n and truncation of each field.
    pub fields: Vec<(String, usize, Truncation)>,
}

impl<R: Clone> State<R> {
    pub fn contents(&self) -> Contents<R> {
        let describe =
            |(name, modes): (&String, &Modes)| (name.clone(), modes.layout.n, modes.layout.kept);
        Contents { record: self.record.clone(), fields: self.fields.iter().map(describe).collect() }
    }
}

fn checksum<'a>(comm: &Comm, lines: impl Iterator<Item = LineOfModes<'a>>) -> Result<u64> {
    let hash = |(key, modes): LineOfModes| {
        xxh3_64_with_seed(bytemuck::cast_slice(modes), bytemuck::cast(key))
    };
    let own = lines.map(hash).fold(0, u64::wrapping_add);
    Ok(comm.count(own)?.1)
}

/// Where this rank's `count` items start, and the number of all.
fn offset_of(comm: &Comm, count: usize) -> Result<(usize, usize)> {
    let (before, total) = comm.count(count as u64)?;
    Ok((before as usize, total as usize))
}

/// Writes the newest checkpoint of `folder`, and keeps the one before it.
pub fn write<R: Clone + Serialize>(comm: &Comm, folder: &Path, state: &State<R>) -> Result<()> {
    let (text, mut places) = (serde_json::to_string(&state.contents())?, Vec::new());
    for (name, modes) in &state.fields {
        let finite = modes.values.as_flattened().iter().all(|value| value.is_finite());
        if comm.max([f64::from(!finite)])? != [0.0] {
            bail!("the {name} is not finite, so the last checkpoint stays in place");
        }
        let lines = offset_of(comm, modes.layout.lines().len())?;
        places.push((
            lines,
            offset_of(comm, modes.values.len())?,
            checksum(comm, lines_of(modes))?,
        ));
    }
    let fields = || state.fields.iter().zip(&places);
    let lay_out = |file: &hdf5::File| {
        hdf::stamp(file, FORMAT_VERSION)?;
        hdf::set_text(file, "contents", &text)?;
        hdf::set(file, "checksum", xxh3_64(text.as_bytes()))?;
        for ((name, _), &(lines, modes, checksum)) in fields() {
            let group = file.create_group(name)?;
            hdf::set(&group, "checksum", checksum)?;
            shared::allocate::<i32>(&group, "lines", &[lines.1, 3])?;
            shared::allocate::<f64>(&group, "modes", &[modes.1, 6])?;
        }
        Ok(())
    };
    let fill = |file: &shared::SharedFile| {
        for ((name, field), &(lines, modes, _)) in fields() {
            let keys: Vec<_> = field.layout.lines().iter().map(|l| [l.k2, l.k3, l.reach]).collect();
            let values: &[[f64; 6]] = bytemuck::cast_slice(&field.values);
            file.write(&format!("{name}/lines"), &[lines.0, 0], ArrayView2::from(&keys[..]))?;
            file.write(&format!("{name}/modes"), &[modes.0, 0], ArrayView2::from(values))?;
        }
        Ok(())
    };
    let bytes = places.iter().map(|(lines, modes, _)| 12 * lines.1 + 48 * modes.1).sum();
    let [newest, previous] = FILES.map(|name| folder.join(name));
    shared::draft(comm, &newest, bytes, lay_out, fill)?;
    comm.on_root(|| {
        if newest.exists() {
            fs::rename(&newest, &previous)
                .with_context(|| format!("cannot write {}", previous.display()))?;
        }
        atomic::publish(&newest)
    })
}

pub fn exists_in(folder: &Path) -> bool {
    FILES.iter().any(|name| folder.join(name).exists())
}

/// The newest intact checkpoint of `folder`, and what was wrong with a newer one. That one is set
/// aside, so that it never takes the place of the good one.
pub fn read_newest<R: DeserializeOwned>(
    comm: &Comm,
    folder: &Path,
    ranks: Ranks,
) -> Result<(State<R>, Option<String>)> {
    let paths: Vec<PathBuf> = comm.on_root(|| {
        let paths: Vec<_> =
            FILES.iter().map(|name| folder.join(name)).filter(|p| p.exists()).collect();
        // A checkpoint of a later program is not damaged, and must not be passed over.
        for path in &paths {
            let version =
                hdf::open(path).map_or(Ok(()), |f| hdf::check_version(&f, FORMAT_VERSION));
            version.with_context(|| format!("cannot read {}", path.display()))?;
        }
        Ok(paths)
    })?;
    let mut faults = Vec::new();
    for path in &paths {
        match read(comm, path, ranks) {
            Ok(state) => {
                if !faults.is_empty() {
                    comm.on_root(|| {
                        Ok(fs::rename(&paths[0], folder.join("checkpoint.damaged.h5"))?)
                    })?;
                }
                return Ok((state, faults.pop()));
            }
            Err(error) if error.is::<MpiError>() => return Err(error),
            Err(error) => faults.push(format!("cannot read {}: {error:#}", path.display())),
        }
    }
    bail!("no checkpoint is intact: {}", faults.join("; "))
}

pub fn read<R: DeserializeOwned>(comm: &Comm, path: &Path, ranks: Ranks) -> Result<State<R>> {
    let (file, contents) = comm.agree((|| {
        let file = hdf::open(path)?;
        hdf::check_version(&file, FORMAT_VERSION)?;
        let text = hdf::text(&file, "contents")?;
        let intact = hdf::get::<u64>(&file, "checksum")? == xxh3_64(text.as_bytes());
        ensure!(intact, "its record does not match its checksum");
        Ok((file, serde_json::from_str::<Contents<R>>(&text)?))
    })())?;
    let mut fields = Fields::new();
    for (name, n, kept) in contents.fields {
        let group = comm.agree(file.group(&name).map_err(Into::into))?;
        let layout = Layout::new(n, kept, ranks, comm.rank());
        fields.insert(name, read_field(comm, &group, &layout)?);
    }
    Ok(State { record: contents.record, fields })
}

fn read_field(comm: &Comm, group: &hdf5::Group, layout: &Layout) -> Result<Modes> {
    let rows =
        |name: &str| -> Result<usize> { Ok(*group.dataset(name)?.shape().first().unwrap_or(&0)) };
    let (keys, expected): (Array2<i32>, u64) = comm.agree((|| {
        let count = rows("lines")?;
        ensure!(count <= layout.n.pow(2), "its list of lines is damaged");
        let keys: Array2<i32> =
            read_rows(group, "lines", split(count, comm.size(), comm.rank()), 3)?;
        let side = 0..layout.n as u32;
        let fits = |key: ndarray::ArrayView1<i32>| {
            key.iter().all(|k| side.contains(&k.unsigned_abs()))
                && key[1] >= 0
                && layout.kept.line_reach(key[0], key[1]) == Some(key[2])
        };
        ensure!(keys.outer_iter().all(fits), "its list of lines is damaged");
        Ok((keys, hdf::get(group, "checksum")?))
    })())?;
    let lengths = || keys.outer_iter().map(|key| ([key[0], key[1]], 2 * key[2] as usize + 1));
    let count = lengths().map(|(_, len)| len).sum();
    let (first, _) = offset_of(comm, count)?;
    let values: Array2<f64> = comm.agree(read_rows(group, "modes", first..first + count, 6))?;
    let values = bytemuck::cast_slice(values.as_slice().expect("a new array is contiguous"));
    let lines = || lengths().scan(values, |rest, (key, len)| Some((key, rest.split_off(..len)?)));
    let intact = checksum(comm, lines())? == expected;
    ensure!(intact, "its modes do not match their checksum");
    Ok(redistribute(comm, lines(), layout)?)
}

fn read_rows<T: hdf5::H5Type>(
    group: &hdf5::Group,
    name: &str,
    rows: std::ops::Range<usize>,
    width: usize,
) -> Result<Array2<T>> {
    let rows = if rows.is_empty() { 0..0 } else { rows };
    Ok(group.dataset(name)?.read_slice(s![rows, 0..width])?)
}
