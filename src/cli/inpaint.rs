//! `proudman inpaint`

use std::path::PathBuf;

use anyhow::Result;
use ndarray::{Array2, Array3, Axis};

use super::filling::{Name, Task, check_output, say};
use crate::inpaint::data::Data;
use crate::inpaint::score::{Summary, Truth};
use crate::store::planes::PlaneWriter;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(long)]
    method: Name,
    /// ce1, ce2 and unet: a model from `proudman train`
    #[arg(long)]
    model: Option<PathBuf>,
    /// The filled planes, as a plane set
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    #[command(flatten)]
    task: Task,
}

pub fn run(Arguments { method: name, model, out, task }: &Arguments) -> Result<()> {
    task.check(&[(*name, model.as_deref())])?;
    check_output(out, task.inputs().chain(model.as_deref()))?;
    let data = task.read()?;
    let method = task.method(*name, model.as_deref(), &data)?;
    let (filled, seconds) = task.fill(&*method, &data)?;

    let (count, height, width, components) = filled.dim();
    let mut writer = PlaneWriter::create(out, [height, width, components])?;
    writer.append(filled.view(), &data.times)?;
    let dataset = writer.file().new_dataset_builder().deflate(1);
    drop(dataset.with_data(&filled_pixels(&data)).create("filled")?);
    writer.finish()?;
    say!(
        "{} filled {count} planes of {width}×{height} pixels, domain {}, in {seconds:.2} s: {}",
        name.text(),
        data.domain,
        out.display()
    );
    match data.gap_with_truth() {
        Some(mask) => {
            print(&Truth::new(data.planes.view(), mask, data.domain).score(filled.view()).summary)
        }
        None => say!("no scores: the file does not hold the truth in the gap"),
    }
    Ok(())
}

/// 1 where a value is filled and not measured, `[count, x₂, x₁]`.
fn filled_pixels(data: &Data) -> Array3<u8> {
    let (count, height, width, _) = data.planes.dim();
    let mut pixels = Array3::zeros((count, height, width));
    for (mask, planes) in &data.gaps {
        let gap: Array2<u8> = mask.view().mapv(u8::from);
        planes.iter().for_each(|&index| pixels.index_axis_mut(Axis(0), index).assign(&gap));
    }
    pixels
}

fn print(summary: &Summary) {
    let lines = [
        ("gap error", Some(summary.gap_error)),
        ("peak of its column profile", Some(summary.profile_peak)),
        ("gap MSE over variance", Some(summary.error_over_variance)),
        ("vorticity error in the gap", summary.vorticity_gap_error),
        ("peak of its column profile", summary.vorticity_profile_peak),
        ("error in u′", Some(summary.u_prime_error)),
        ("error in the Taylor microscale", Some(summary.microscale_error)),
        ("error in the spectrum", Some(summary.spectrum_error)),
    ];
    for (name, value) in lines {
        value.inspect(|value| say!("{name:<32}{}", super::filling::figure(*value)));
    }
}
