//! What `train`, `inpaint` and `compare` share.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use ndarray::Array4;

use crate::inpaint::data::{Data, Reading};
use crate::inpaint::gpr::Gpr;
use crate::inpaint::kriging::Kriging;
use crate::inpaint::layout::Layout;
use crate::inpaint::recipe::Architecture;
use crate::inpaint::{Method, Zero};
use crate::run::nudging::method::{Filler, USUAL_RESOLUTION};
use crate::store::arrays::split_source;
use crate::store::atomic;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Name {
    /// Leave zeros
    Zero,
    /// Gaussian process on a band around the gap, with a fitted kernel
    Gpr,
    /// Conditional mean under the cross-spectrum of --train, or else of the data itself
    Kriging,
    /// Deep image prior: a small network fitted to the known pixels
    Dip,
    /// The deep image prior as published: minutes a plane on a CPU
    DipPublished,
    /// Context encoder; needs a model
    Ce1,
    /// Search of a GAN's latent vector; needs a model
    Ce2,
    /// U-Net that corrects kriging; needs a model
    Unet,
    /// Average of a rotating flow that is nudged toward the known pixels: a simulation a plane
    Nudging,
}

impl Name {
    pub fn text(self) -> String {
        self.to_possible_value().expect("no variant is hidden").get_name().to_owned()
    }

    fn architecture(self) -> Option<Architecture> {
        Architecture::from_str(&self.text(), false).ok()
    }
}

/// The data to fill, and the settings of the methods.
#[derive(clap::Args)]
pub struct Task {
    /// A plane set, a field file, FILE.h5:DATASET, a .npy array or a PNG image
    #[arg(long, value_name = "FILE")]
    pub data: PathBuf,
    /// squares:L, rect:X1,X2,WIDTH,HEIGHT, blocks:SIDE,FRACTION, pencil:P1xP2,RANK[,RANK]...,
    /// nan, or a PNG, HDF5 or .npy file
    #[arg(long)]
    pub mask: Layout,
    /// kriging: intact data to measure the spectrum on
    #[arg(long, value_name = "FILE")]
    pub train: Option<PathBuf>,
    /// Take only this many planes, evenly spaced
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(1..))]
    pub planes: Option<u32>,
    /// dip, dip-published and ce2: the length of the fit
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    pub iterations: Option<u32>,
    /// nudging: grid points a side of the simulation [default: 64]
    #[arg(long, value_name = "N")]
    pub resolution: Option<usize>,
    /// nudging: changes a key of input/nudging.toml, such as physics.omega or time.end
    #[arg(long = "set", value_name = "SECTION.KEY=VALUE")]
    pub settings: Vec<String>,
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    #[command(flatten)]
    pub reading: Reading,
}

impl Task {
    /// Refuses a setting that none of `methods` would use, and a model that is missing or needless.
    pub fn check(&self, methods: &[(Name, Option<&Path>)]) -> Result<()> {
        let uses = |names: &[Name]| methods.iter().any(|(name, _)| names.contains(name));
        ensure!(self.train.is_none() || uses(&[Name::Kriging]), "--train is for kriging only");
        ensure!(
            self.iterations.is_none() || uses(&[Name::Dip, Name::DipPublished, Name::Ce2]),
            "--iterations is for dip, dip-published and ce2 only"
        );
        ensure!(
            self.resolution.is_none() && self.settings.is_empty() || uses(&[Name::Nudging]),
            "--resolution and --set are for nudging only"
        );
        for (name, model) in methods {
            let (text, trained) = (name.text(), name.architecture().is_some());
            ensure!(trained || model.is_none(), "{text} takes no model");
            ensure!(
                !trained || model.is_some(),
                "{text} needs a model; `proudman train` makes one"
            );
        }
        Ok(())
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        [Some(&*self.data), self.train.as_deref(), self.mask.file()].into_iter().flatten()
    }

    pub fn read(&self) -> Result<Data> {
        let limit = self.planes.map(|count| count as usize);
        Data::damaged(&self.data, self.reading, limit, &self.mask, self.seed)
    }

    pub fn method(&self, name: Name, model: Option<&Path>, data: &Data) -> Result<Box<dyn Method>> {
        Ok(match (name, &self.train) {
            (Name::Zero, _) => Box::new(Zero),
            (Name::Gpr, _) => Box::new(Gpr),
            (Name::Kriging, None) => Box::new(Kriging::default()),
            (Name::Kriging, Some(path)) => {
                let training = Data::intact(path, self.reading)?;
                Box::new(Kriging::trained_on(training.planes.view(), training.domain))
            }
            (Name::Nudging, _) => {
                Box::new(Filler::new(self.resolution.unwrap_or(USUAL_RESOLUTION), &self.settings)?)
            }
            _ => self.network(name, model, data)?,
        })
    }

    #[cfg(not(feature = "torch"))]
    fn network(&self, _: Name, _: Option<&Path>, _: &Data) -> Result<Box<dyn Method>> {
        anyhow::bail!(crate::inpaint::NO_TORCH)
    }

    #[cfg(feature = "torch")]
    fn network(&self, name: Name, model: Option<&Path>, data: &Data) -> Result<Box<dyn Method>> {
        use crate::inpaint::net::{ce1, ce2, dip, model::Model, published, unet};

        let iterations = self.iterations.map(|count| count as usize);
        let Some((architecture, path)) = name.architecture().zip(model) else {
            return Ok(match name {
                Name::DipPublished => Box::new(published::PublishedDip { iterations }),
                _ => Box::new(dip::Dip { iterations }),
            });
        };
        let model = Model::load(path, architecture)?;
        let fitted = || -> Result<Box<dyn Method>> {
            let (_, height, width, components) = data.planes.dim();
            model.card.check_shape((height, width), components, data.domain.is_periodic())?;
            model.card.check_size(data.known_size(&model.card.mean))?;
            Ok(match architecture {
                Architecture::Ce1 => {
                    let network = ce1::Ce1::load(&model)?;
                    data.gaps
                        .iter()
                        .try_for_each(|(mask, _)| network.shift_onto(mask).map(drop))?;
                    Box::new(network)
                }
                Architecture::Ce2 => Box::new(ce2::Ce2::load(&model, iterations)?),
                Architecture::Unet => Box::new(unet::Unet::load(&model)?),
            })
        };
        fitted().with_context(|| format!("{} does not fit {}", path.display(), self.data.display()))
    }

    /// The filled planes, and the seconds that filling took.
    pub fn fill(&self, method: &dyn Method, data: &Data) -> Result<(Array4<f32>, f64)> {
        let (bar, clock) = (super::progress::bar(data.times.len() as u64), Instant::now());
        let filled = data.fill(method, self.seed, |planes| bar.inc(planes as u64));
        bar.finish_and_clear();
        Ok((filled?, clock.elapsed().as_secs_f64()))
    }
}

/// Refuses, before any work, an output that cannot be written or that would replace an input.
pub fn check_output<'a>(out: &Path, inputs: impl IntoIterator<Item = &'a Path>) -> Result<()> {
    ensure!(!out.is_dir(), "--out {} is a folder", out.display());
    if let Ok(place) = out.canonicalize() {
        let same = |input| split_source(input).0.canonicalize().is_ok_and(|input| input == place);
        ensure!(!inputs.into_iter().any(same), "--out {} is also an input", out.display());
    }
    out.parent().map_or(Ok(()), atomic::make_folder)?;
    let draft = atomic::draft_of(out);
    let tried = std::fs::write(&draft, "").and_then(|()| std::fs::remove_file(&draft));
    tried.with_context(|| format!("cannot write {}", out.display()))
}

/// Three digits or more; a dash for what is not defined.
pub fn figure(value: f64) -> String {
    match value.abs() {
        size if !size.is_finite() => "-".into(),
        size if size < 0.01 => format!("{value:.2e}"),
        size if size < 1.0 => format!("{value:.4}"),
        _ => format!("{value:.2}"),
    }
}

/// `println!`, except that a closed terminal or pipe does not end hours of work.
macro_rules! say {
    ($($text:tt)+) => {{
        super::print(&format!($($text)+)).ok();
    }};
}
pub(super) use say;
