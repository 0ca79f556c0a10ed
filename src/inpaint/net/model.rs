//! Model files: one safetensors file with the weights, the mask, and a card in JSON that gives the
//! architecture and the scaling.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ndarray::{Array1, Array4, ArrayView4};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tch::{Device, Kind, Tensor};

use super::layers::{Edge, Named};
use crate::inpaint::mask::Pixel;
use crate::inpaint::recipe::{Architecture, MAX_WIDTH, Symmetry};
use crate::store::arrays::{MAX_COMPONENTS, MAX_SIDE};
use crate::store::{atomic, require_version};

pub const FORMAT_VERSION: u32 = 1;
const TYPES: [(Kind, Dtype); 3] =
    [(Kind::Float, Dtype::F32), (Kind::Half, Dtype::F16), (Kind::Bool, Dtype::BOOL)];
/// Data whose size differs from the training data's by more than this factor is another flow.
const MAX_SIZE_RATIO: f64 = 3.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Card {
    pub method: Architecture,
    pub width: usize,
    /// Of the training planes, as (x₂, x₁).
    pub size: Pixel,
    pub periodic: bool,
    pub symmetry: Symmetry,
    pub vorticity: bool,
    /// The network sees (v − mean) / scale.
    pub mean: Vec<f32>,
    pub scale: f32,
    pub masks: Vec<String>,
}

impl Card {
    pub fn components(&self) -> i64 {
        self.mean.len() as i64
    }

    pub(super) fn edge(&self) -> Edge {
        Edge::of(self.periodic)
    }

    pub(super) fn scaled(&self, planes: ArrayView4<f32>) -> Array4<f32> {
        (&planes - &Array1::from(self.mean.clone())) / self.scale
    }

    pub(super) fn unscaled(&self, planes: Array4<f32>) -> Array4<f32> {
        planes * self.scale + &Array1::from(self.mean.clone())
    }

    /// Refuses planes of a shape or a domain that the model does not know.
    pub fn check_shape(&self, size: Pixel, components: usize, periodic: bool) -> Result<()> {
        let Self { method, size: (height, width), .. } = self;
        let hint = if self.vorticity { "; it knows the vorticity, so add --vorticity" } else { "" };
        ensure!(
            components == self.mean.len(),
            "the model has {} components and the data {components}{hint}",
            self.mean.len()
        );
        if self.method != Architecture::Unet {
            ensure!(
                size == self.size,
                "this {method} model knows {width}×{height} planes, not {}×{}",
                size.1,
                size.0
            );
            ensure!(
                periodic || !self.periodic,
                "this {method} model knows periodic planes, and the data's domain is open"
            );
        }
        Ok(())
    }

    /// Refuses data whose root mean square about [`Self::mean`] is unlike the training data's.
    pub fn check_size(&self, size: f64) -> Result<()> {
        let ratio = size / f64::from(self.scale);
        ensure!(
            (1.0 / MAX_SIZE_RATIO..=MAX_SIZE_RATIO).contains(&ratio),
            "the model learnt from values of size {:.3}, and the data's are of size {size:.3}; \
             convert the data to the same units, or train on data like it",
            self.scale
        );
        Ok(())
    }
}

/// The tensors of a file, on the CPU.
pub struct Tensors(HashMap<String, Tensor>);

impl Tensors {
    pub(super) fn get(&self, name: &str) -> Result<&Tensor> {
        self.0.get(name).with_context(|| format!("the model lacks the tensor `{name}`"))
    }

    /// Overwrites each of `targets` with its namesake.
    pub(super) fn copy_into(&self, targets: &Named) -> Result<()> {
        for (name, target) in targets {
            let source = self.get(name)?;
            ensure!(
                source.size() == target.size(),
                "the model's tensor `{name}` has the wrong shape"
            );
            tch::no_grad(|| target.shallow_clone().copy_(source));
        }
        Ok(())
    }
}

pub struct Model {
    pub card: Card,
    pub(super) tensors: Tensors,
}

impl Model {
    pub fn load(path: &Path, method: Architecture) -> Result<Self> {
        let checked = read::<Card>(path, "model").and_then(|(card, tensors)| {
            ensure!(card.method == method, "it is a {} model, not {method}", card.method);
            let sound = (2..=MAX_WIDTH).contains(&card.width)
                && (1..=MAX_COMPONENTS).contains(&card.mean.len())
                && [card.size.0, card.size.1].iter().all(|side| (4..=MAX_SIDE).contains(side))
                && card.scale > 0.0;
            ensure!(sound, "its card is damaged");
            Ok(Self { card, tensors })
        });
        checked.with_context(|| format!("cannot use the model {}", path.display()))
    }
}

/// Writes `tensors`, with `header` as JSON under the metadata key `key`.
pub(super) fn write(
    path: &Path,
    key: &str,
    header: &impl Serialize,
    tensors: &Named,
) -> Result<()> {
    let bytes_of = |(_, tensor): &(String, Tensor)| {
        let mut bytes = vec![0; tensor.numel() * tensor.kind().elt_size_in_bytes()];
        tensor.to_device(Device::Cpu).contiguous().copy_data_u8(&mut bytes, tensor.numel());
        bytes
    };
    let bytes: Vec<Vec<u8>> = tensors.iter().map(bytes_of).collect();
    let mut views = Vec::new();
    for ((name, tensor), bytes) in tensors.iter().zip(&bytes) {
        let (_, dtype) =
            TYPES.iter().find(|(kind, _)| *kind == tensor.kind()).expect("a known type");
        let shape = tensor.size().iter().map(|&side| side as usize).collect();
        views.push((name.as_str(), TensorView::new(*dtype, shape, bytes)?));
    }
    // One key, because several would be written in a random order.
    let json = serde_json::json!({ "format_version": FORMAT_VERSION, key: header });
    let metadata = HashMap::from([("proudman".to_owned(), json.to_string())]);
    let views = views.iter().map(|(name, view)| (*name, view));
    atomic::write(path, safetensors::serialize(views, &Some(metadata))?)
}

pub(super) fn read<H: DeserializeOwned>(path: &Path, key: &str) -> Result<(H, Tensors)> {
    let bytes = std::fs::read(path)?;
    let file = SafeTensors::deserialize(&bytes).context("it is not an intact safetensors file")?;
    let (_, metadata) = SafeTensors::read_metadata(&bytes)?;
    let text = metadata.metadata().as_ref().and_then(|entries| entries.get("proudman"));
    let mut json: serde_json::Value =
        serde_json::from_str(text.context("it is not from proudman")?)?;
    let version = json["format_version"].as_u64().context("it has no format version")?;
    require_version(version, FORMAT_VERSION)?;
    let header =
        serde_json::from_value(json[key].take()).with_context(|| format!("it holds no {key}"))?;
    let mut tensors = HashMap::new();
    for (name, view) in file.tensors() {
        let Some((kind, _)) = TYPES.iter().find(|(_, dtype)| *dtype == view.dtype()) else {
            bail!("its tensor `{name}` has the unknown type {:?}", view.dtype());
        };
        let shape: Vec<i64> = view.shape().iter().map(|&side| side as i64).collect();
        let tensor = Tensor::f_from_data_size(view.data(), &shape, *kind)?;
        ensure!(tensor.isfinite().all().int64_value(&[]) == 1, "its tensor `{name}` is not finite");
        tensors.insert(name, tensor);
    }
    Ok((header, Tensors(tensors)))
}
