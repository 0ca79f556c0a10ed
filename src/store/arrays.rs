//! Reading a stack of planes from a plane set, a field file, any HDF5 dataset, a NumPy array or a
//! PNG image.
//!
//! A source is `FILE` or `FILE.h5:DATASET`. An array of two axes is one scalar plane, and one of
//! four is `[count, x₂, x₁, component]`. One of three is a single plane if its last axis is at most
//! [`MAX_COMPONENTS`] long, and otherwise a stack of scalar planes.

use std::fs::File;
use std::io::{BufReader, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use ndarray::{Array4, ArrayD, ArrayViewD, Axis, Ix3, IxDyn, s};
use ndarray_npy::{ReadNpyError, ReadNpyExt, ReadableElement};
use num_traits::AsPrimitive;

use super::{field, hdf, planes};

pub const MAX_COMPONENTS: usize = 4;
/// The longest side of a plane, in pixels.
pub const MAX_SIDE: usize = 4096;
/// The most values that are held at once: 16 GiB.
pub const MAX_VALUES: usize = 1 << 32;

enum Backing {
    Array(Array4<f32>),
    Image(Array4<f32>),
    Dataset(hdf5::Dataset),
    Field(Vec<hdf5::Dataset>),
}

/// An open stack of planes. HDF5 data is read on demand.
pub struct PlaneSource {
    path: PathBuf,
    backing: Backing,
    shape: [usize; 4],
    time: Option<hdf5::Dataset>,
}

/// The file and the dataset that a source names.
pub fn split_source(source: &Path) -> (&Path, Option<&str>) {
    match source.to_str().and_then(|text| text.rsplit_once(':')) {
        Some((file, name)) if !source.exists() => (Path::new(file), Some(name)),
        _ => (source, None),
    }
}

impl PlaneSource {
    pub fn open(source: &Path) -> Result<Self> {
        let (path, dataset) = split_source(source);
        Self::open_parts(path, dataset).with_context(|| format!("cannot read {}", source.display()))
    }

    fn open_parts(path: &Path, dataset: Option<&str>) -> Result<Self> {
        let mut magic = Vec::new();
        File::open(path)?.take(6).read_to_end(&mut magic)?;
        let (array, kind): (_, fn(_) -> _) = match (magic.as_slice(), dataset) {
            (b"\x93NUMPY", None) => (read_npy(path)?, Backing::Array),
            (b"\x89PNG\r\n", None) => (read_png(path)?, Backing::Image),
            _ => return Self::open_hdf5(path, dataset),
        };
        let shape = plane_shape(array.shape())?;
        let backing = kind(array.to_shape(shape)?.as_standard_layout().into_owned());
        Ok(Self { path: path.to_owned(), backing, shape, time: None })
    }

    fn open_hdf5(path: &Path, name: Option<&str>) -> Result<Self> {
        let file = hdf::open(path).ok().context("it is not an intact HDF5, .npy or PNG file")?;
        let members = file.member_names()?;
        let dataset = |name: &str| {
            let found = file.dataset(name).ok();
            found.with_context(|| format!("it has no dataset `{name}`; it holds {members:?}"))
        };
        if name.is_none() && file.link_exists("PS3D") {
            hdf::check_version(&file, field::FORMAT_VERSION)?;
            let parts = field::COMPONENTS.map(dataset);
            let parts = parts.into_iter().collect::<Result<Vec<_>>>()?;
            let sides = parts[0].shape();
            ensure!(
                sides.len() == 3 && parts.iter().all(|part| part.shape() == sides),
                "vx, vy and vz must have three axes and one shape"
            );
            let shape = plane_shape(&[sides[0], sides[1], sides[2], 3])?;
            let backing = Backing::Field(parts);
            return Ok(Self { path: path.to_owned(), backing, shape, time: None });
        }
        let data = match (name, members.as_slice()) {
            (Some(name), _) => dataset(name)?,
            (None, [only]) => dataset(only).context("name one as FILE:DATASET")?,
            (None, _) => dataset("planes").context("name one as FILE:DATASET")?,
        };
        let shape = plane_shape(&data.shape())?;
        if name.is_none() {
            hdf::check_version(&file, planes::FORMAT_VERSION)?;
        }
        let time = file.dataset("time").ok().filter(|time| time.shape() == [shape[0]]);
        Ok(Self { path: path.to_owned(), backing: Backing::Dataset(data), shape, time })
    }

    /// The file, without the name of a dataset.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// `[count, x₂, x₁, component]`
    pub fn shape(&self) -> [usize; 4] {
        self.shape
    }

    /// Whether the planes are the x₃ levels of one velocity field.
    pub fn is_field(&self) -> bool {
        matches!(self.backing, Backing::Field(_))
    }

    pub fn is_image(&self) -> bool {
        matches!(self.backing, Backing::Image(_))
    }

    /// Whether each plane has a time.
    pub fn is_plane_set(&self) -> bool {
        self.time.is_some()
    }

    /// At most `limit` evenly spaced planes, with their times.
    pub fn read_evenly(&self, limit: usize) -> Result<(Array4<f32>, Vec<f64>)> {
        let [count, height, width, components] = self.shape;
        if limit >= count {
            return Ok((self.read(0..count)?, self.times(0..count)?));
        }
        check_size(&[limit, height, width, components])?;
        let (mut planes, mut times) = (Array4::zeros((0, height, width, components)), Vec::new());
        for index in (0..limit).map(|index| index * count / limit) {
            planes.append(Axis(0), self.read(index..index + 1)?.view())?;
            times.extend(self.times(index..index + 1)?);
        }
        Ok((planes, times))
    }

    /// The time of each plane in `range`; zeros if the file has none.
    pub fn times(&self, range: Range<usize>) -> Result<Vec<f64>> {
        let Some(time) = &self.time else { return Ok(vec![0.0; range.len()]) };
        let times = time.read_slice_1d(range);
        Ok(times
            .with_context(|| format!("cannot read `time` in {}", self.path.display()))?
            .to_vec())
    }

    pub fn read(&self, range: Range<usize>) -> Result<Array4<f32>> {
        self.read_range(range).with_context(|| format!("cannot read {}", self.path.display()))
    }

    fn read_range(&self, range: Range<usize>) -> Result<Array4<f32>> {
        let [count, height, width, components] = self.shape;
        ensure!(range.end <= count, "it holds {count} planes, not {}", range.end);
        let shape = [range.len(), height, width, components];
        check_size(&shape)?;
        Ok(match &self.backing {
            Backing::Array(planes) | Backing::Image(planes) => {
                planes.slice(s![range, .., .., ..]).to_owned()
            }
            Backing::Dataset(data) => {
                let values = match data.ndim() {
                    _ if range.len() == count => data.read_dyn()?,
                    3 => data.read_slice::<f32, _, IxDyn>(s![range, .., ..])?,
                    _ => data.read_slice(s![range, .., .., ..])?,
                };
                values.into_shape_with_order(shape)?
            }
            Backing::Field(parts) => {
                let mut planes = Array4::zeros(shape);
                for (mut component, part) in planes.axis_iter_mut(Axis(3)).zip(parts) {
                    component.assign(&part.read_slice::<f32, _, Ix3>(s![range.clone(), .., ..])?);
                }
                planes
            }
        })
    }
}

fn check_size(shape: &[usize]) -> Result<()> {
    let values = shape.iter().fold(1_usize, |product, &side| product.saturating_mul(side));
    ensure!(values <= MAX_VALUES, "shape {shape:?} is past the limit of {MAX_VALUES} values");
    Ok(())
}

fn plane_shape(sides: &[usize]) -> Result<[usize; 4]> {
    let shape = match *sides {
        [height, width] => [1, height, width, 1],
        [height, width, components] if components <= MAX_COMPONENTS => {
            [1, height, width, components]
        }
        [count, height, width] => [count, height, width, 1],
        [count, height, width, components] => [count, height, width, components],
        _ => bail!("its shape is {sides:?}, but planes need two, three or four axes"),
    };
    ensure!(!shape.contains(&0), "it is empty: its shape is {sides:?}");
    ensure!(
        shape[3] <= MAX_COMPONENTS,
        "its shape is {sides:?}, but the last axis must hold at most {MAX_COMPONENTS} components"
    );
    ensure!(
        shape[1..3].iter().all(|side| (4..=MAX_SIDE).contains(side)),
        "its shape is {sides:?}, but the sides of a plane must be 4 to {MAX_SIDE} pixels"
    );
    Ok(shape)
}

fn read_npy(path: &Path) -> Result<ArrayD<f32>> {
    /// `None` if the file holds another type.
    fn typed<T: ReadableElement + Copy>(
        bytes: &[u8],
        convert: fn(T) -> f32,
    ) -> Option<Result<ArrayD<f32>, ReadNpyError>> {
        match ArrayD::<T>::read_npy(bytes) {
            Err(ReadNpyError::WrongDescriptor(_)) => None,
            read => Some(read.map(|array| array.mapv(convert))),
        }
    }
    let length = path.metadata()?.len() as usize;
    check_size(&[length / size_of::<f32>()])?;
    let bytes = std::fs::read(path)?;
    // The reader allocates whatever the header promises.
    let header = ndarray_npy::npy::header::Header::from_reader(&mut bytes.as_slice())?;
    check_size(&header.shape)?;
    ensure!(header.shape.iter().product::<usize>() <= length, "the file is cut short");
    let read = typed::<f32>(&bytes, f32::from)
        .or_else(|| typed::<f64>(&bytes, f64::as_))
        .or_else(|| typed::<bool>(&bytes, f32::from))
        .or_else(|| typed::<u8>(&bytes, f32::from))
        .or_else(|| typed::<i32>(&bytes, i32::as_))
        .or_else(|| typed::<i64>(&bytes, i64::as_));
    Ok(read.context("its type is not float32, float64, bool, uint8, int32 or int64")??)
}

/// Grey or red, green and blue, from 0 to 1. Transparency is dropped.
fn read_png(path: &Path) -> Result<ArrayD<f32>> {
    let mut decoder = png::Decoder::new(BufReader::new(File::open(path)?));
    decoder.set_transformations(png::Transformations::EXPAND);
    let mut reader = decoder.read_info()?;
    let (height, width) = (reader.info().height as usize, reader.info().width as usize);
    plane_shape(&[height, width])?;
    let mut bytes = vec![0; reader.output_buffer_size().context("the image is too large")?];
    let frame = reader.next_frame(&mut bytes)?;
    let values: Vec<f32> = match frame.bit_depth {
        png::BitDepth::Sixteen => bytes
            .as_chunks()
            .0
            .iter()
            .map(|&v| f32::from(u16::from_be_bytes(v)) / 65535.0)
            .collect(),
        _ => bytes.iter().map(|&v| f32::from(v) / 255.0).collect(),
    };
    let samples = frame.color_type.samples();
    let image = ArrayViewD::from_shape(IxDyn(&[height, width, samples]), &values)?;
    Ok(image.slice(s![.., .., ..if samples < 3 { 1 } else { 3 }]).to_owned().into_dyn())
}
