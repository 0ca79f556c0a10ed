//! Named axes, by which h5py, netCDF and xarray label a dataset.
//!
//! They are HDF5's dimension scales: a few attributes, written here so that the program needs no
//! libhdf5_hl. A scale lists the datasets that use it, and each dataset lists its scales.

use std::collections::BTreeMap;
use std::f64::consts::TAU;

use anyhow::{Result, ensure};
use hdf5::types::{FixedAscii, VarLenArray, VarLenAscii};
use hdf5::{Dataset, Datatype, Group, H5Type, ObjectReference1};
use hdf5_sys::h5t::{H5T_str_t, H5Tset_strpad};

use super::shared;

/// An entry of a scale's `REFERENCE_LIST`.
#[derive(Clone, Copy, H5Type)]
#[repr(C, packed)]
struct Use {
    dataset: ObjectReference1,
    dimension: u32,
}

/// Writes a dataset of one axis.
pub fn column<T: H5Type>(group: &Group, name: &str, values: &[T]) -> Result<()> {
    Ok(shared::allocate::<T>(group, name, &[values.len()])?.write_raw(values)?)
}

/// Writes the coordinates 2πj/n as each of `names`.
pub fn coordinates(group: &Group, names: &[&str], n: usize) -> Result<()> {
    let points: Vec<f64> = (0..n).map(|j| TAU * j as f64 / n as f64).collect();
    names.iter().try_for_each(|name| column(group, name, &points))
}

/// Gives each dataset its axes, which are other datasets of `group`. Call it once for a group.
pub fn attach(group: &Group, datasets: &[(&str, &[&str])]) -> Result<()> {
    let mut uses = BTreeMap::<&str, Vec<Use>>::new();
    for &(name, axes) in datasets {
        let (mut scales, mut labels) = (Vec::new(), Vec::new());
        for (dimension, &axis) in (0..).zip(axes) {
            uses.entry(axis).or_default().push(Use { dataset: group.reference(name)?, dimension });
            scales.push(VarLenArray::from([group.reference::<ObjectReference1>(axis)?]));
            labels.push(VarLenAscii::from_ascii(axis)?);
        }
        let dataset = group.dataset(name)?;
        dataset.new_attr_builder().with_data(&scales).create("DIMENSION_LIST")?;
        dataset.new_attr_builder().with_data(&labels).create("DIMENSION_LABELS")?;
    }
    for (axis, uses) in uses {
        let scale = group.dataset(axis)?;
        set_terminated(&scale, "CLASS", "DIMENSION_SCALE")?;
        set_terminated(&scale, "NAME", axis)?;
        scale.new_attr_builder().with_data(&uses).create("REFERENCE_LIST")?;
    }
    Ok(())
}

/// HDF5 recognises a scale only by a null-terminated string of 16 bytes, and the crate's are padded.
fn set_terminated(scale: &Dataset, name: &str, text: &str) -> Result<()> {
    let kind = Datatype::from_type::<FixedAscii<16>>()?;
    // SAFETY: `kind` is an open string type of our own, and the library's lock is held.
    let code =
        hdf5::sync::sync(|| unsafe { H5Tset_strpad(kind.id(), H5T_str_t::H5T_STR_NULLTERM) });
    ensure!(code >= 0, "HDF5 has no null-terminated strings");
    let attribute = scale.new_attr_builder().empty_as(&kind).create(name)?;
    Ok(attribute.write_scalar(&FixedAscii::<16>::from_ascii(text)?)?)
}
