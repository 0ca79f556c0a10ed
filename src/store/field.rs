//! Field files: `PS3D/vx`, `PS3D/vy` and `PS3D/vz`, each `[x₃, x₂, x₁]`.
//!
//! Ours name those axes by the coordinates `PS3D/x3`, `PS3D/x2` and `PS3D/x1`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use hdf5::types::TypeDescriptor;
use hdf5::{Dataset, File, H5Type};
use ndarray::{Array3, ArrayView3, ArrayViewMut3, Axis as ArrayAxis, s};
use num_traits::{AsPrimitive, Zero};
use serde::{Deserialize, Serialize};

use super::shared::{self, SharedFile};
use super::{axes, hdf};
use crate::backend::{Precision, Transform};
use crate::comm::Comm;
use crate::grid::{Layout, MAX_N, Modes, Pencil};
use crate::solver::initial::Axis;

pub const FORMAT_VERSION: u32 = 1;
pub const COMPONENTS: [&str; 3] = ["PS3D/vx", "PS3D/vy", "PS3D/vz"];

/// An inexact recovery in the past of a field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inexact {
    pub time: f64,
    pub method: String,
    pub ranks: Vec<usize>,
}

/// Where a field comes from. A file of another program has the defaults.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub step: u64,
    pub time: f64,
    /// The text of the run's `case.toml`.
    pub case: String,
    pub inexact: Vec<Inexact>,
}

impl Origin {
    pub fn write(&self, file: &File) -> Result<()> {
        hdf::stamp(file, FORMAT_VERSION)?;
        hdf::set(file, "step", self.step)?;
        hdf::set(file, "time", self.time)?;
        self.write_history(file)
    }

    /// The case and the inexact recoveries, which a file of many moments has too.
    pub fn write_history(&self, file: &File) -> Result<()> {
        hdf::set_text(file, "case", &self.case)?;
        hdf::set(file, "inexact", self.inexact.len() as u32)?;
        hdf::set_text(file, "inexact_recoveries", &serde_json::to_string(&self.inexact)?)
    }

    pub fn read(file: &File) -> Result<Self> {
        hdf::check_version(file, FORMAT_VERSION)?;
        let inexact = hdf::text(file, "inexact_recoveries").unwrap_or_else(|_| "[]".into());
        Ok(Self {
            step: hdf::get(file, "step").unwrap_or(0),
            time: hdf::get(file, "time").unwrap_or(0.0),
            case: hdf::text(file, "case").unwrap_or_default(),
            inexact: serde_json::from_str(&inexact).context("`inexact_recoveries` is damaged")?,
        })
    }
}

/// Writes `modes` on the points of their own layout.
pub fn write(
    comm: &Comm,
    path: &Path,
    modes: &Modes,
    precision: Precision,
    origin: &Origin,
) -> Result<()> {
    match precision {
        Precision::F32 => write_as::<f32>(comm, path, modes, origin),
        Precision::F64 => write_as::<f64>(comm, path, modes, origin),
    }
}

fn write_as<T>(comm: &Comm, path: &Path, modes: &Modes, origin: &Origin) -> Result<()>
where
    T: H5Type + Copy + Zero,
    f64: AsPrimitive<T>,
{
    let n = modes.layout.n;
    let mut transform = Transform::new(comm, &modes.layout)?;
    let lay_out = |file: &File| {
        origin.write(file)?;
        for name in COMPONENTS {
            shared::allocate::<T>(file, name, &[n; 3])?;
        }
        let (group, names) = (file.group("PS3D")?, ["x3", "x2", "x1"]);
        axes::coordinates(&group, &names, n)?;
        axes::attach(&group, &["vx", "vy", "vz"].map(|component| (component, &names[..])))
    };
    let fill = |file: &SharedFile| {
        // About 16 MB from each rank at a time.
        let levels = ((2 << 20) * modes.layout.ranks.count() / (n * n)).max(1);
        for (component, name) in COMPONENTS.iter().enumerate() {
            let pencil = transform.to_points(comm, modes, component)?;
            for (index, part) in pencil.view().axis_chunks_iter(ArrayAxis(0), levels).enumerate() {
                let mut block = Array3::<T>::zeros(part.dim());
                transpose(part, block.view_mut());
                file.write(
                    name,
                    &[index * levels, pencil.x2.start, pencil.x1.start],
                    block.view(),
                )?;
            }
        }
        Ok(())
    };
    shared::write(comm, path, 3 * n.pow(3) * size_of::<T>(), lay_out, fill)
}

/// Copies between a pencil's order and a file's, a few x₁ at a time to stay within the cache.
fn transpose<T: Copy + 'static>(from: ArrayView3<f64>, mut to: ArrayViewMut3<T>)
where
    f64: AsPrimitive<T>,
{
    for (from, mut to) in from.outer_iter().zip(to.outer_iter_mut()) {
        let strips = from.axis_chunks_iter(ArrayAxis(1), 8);
        for (from, mut to) in strips.zip(to.axis_chunks_iter_mut(ArrayAxis(1), 8)) {
            to.zip_mut_with(&from, |to, from| *to = from.as_());
        }
    }
}

/// A field file whose layout has been checked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FieldFile {
    pub path: PathBuf,
    pub n: usize,
    pub origin: Origin,
}

impl FieldFile {
    /// Reads no values, and involves no other rank.
    pub fn inspect(path: &Path) -> Result<Self> {
        let inspected = (|| {
            let file = hdf::open(path)?;
            let origin = Origin::read(&file)?;
            let shapes = COMPONENTS.map(|name| Ok(component(&file, name)?.shape()));
            let shapes = shapes.into_iter().collect::<Result<Vec<_>>>()?;
            let n = shapes[0].first().copied().unwrap_or(0);
            ensure!(
                shapes.iter().all(|shape| *shape == [n; 3]),
                "vx, vy and vz must be cubes of one size, but their shapes are {shapes:?}"
            );
            ensure!((2..=MAX_N).contains(&n), "its side, {n}, must be between 2 and {MAX_N}");
            Ok(Self { path: path.to_owned(), n, origin })
        })();
        inspected.with_context(|| format!("cannot read {}", path.display()))
    }

    /// The modes of the field that `layout` keeps. `axis` of the file becomes x₃.
    pub fn read(&self, comm: &Comm, layout: &Layout, axis: Axis) -> Result<Modes> {
        let own = layout.reduced(self.n, layout.kept);
        let (mut transform, mut modes) = (Transform::new(comm, &own)?, Modes::zeros(&own));
        for component in 0..3 {
            let pencil = self.read_pencil(&own, component, axis).and_then(|pencil| {
                let finite = pencil.values.iter().all(|value| value.abs() < 1e15);
                ensure!(finite, "it holds NaN, infinite or absurdly large values");
                Ok(pencil)
            });
            let pencil = pencil.with_context(|| format!("cannot read {}", self.path.display()));
            transform.to_modes(comm, &comm.agree(pencil)?, &mut modes, component)?;
        }
        Ok(modes.resampled(layout))
    }

    /// This rank's points of one component, as they are. `layout` has the file's n.
    pub fn read_pencil(&self, layout: &Layout, index: usize, axis: Axis) -> Result<Pencil> {
        // Our axis j is the file's axis (j + shift) mod 3: a rotation, which keeps cyclones cyclones.
        let shift = (axis as usize + 1) % 3;
        let dataset = component(&hdf::open(&self.path)?, COMPONENTS[(index + shift) % 3])?;
        let mut pencil = Pencil::zeros(layout);
        if pencil.values.is_empty() {
            return Ok(pencil);
        }
        let mut ranges = [pencil.x1.clone(), pencil.x2.clone(), 0..self.n];
        ranges.rotate_right(shift);
        let [x, y, z] = ranges;
        let block: Array3<f64> = dataset.read_slice(s![z, y, x])?;
        let axes = [2, 1, 0].map(|ours| 2 - (ours + shift) % 3);
        transpose(block.view().permuted_axes(axes), pencil.view_mut());
        Ok(pencil)
    }
}

fn component(file: &File, name: &str) -> Result<Dataset> {
    let Ok(dataset) = file.dataset(name) else {
        bail!("it has no dataset `{name}`; it holds {:?}", file.member_names()?)
    };
    let kind = dataset.dtype()?.to_descriptor();
    ensure!(matches!(kind, Ok(TypeDescriptor::Float(_))), "`{name}` must hold real numbers");
    Ok(dataset)
}
