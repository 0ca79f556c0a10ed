//! `proudman train`

use std::path::PathBuf;

use anyhow::Result;

use crate::inpaint::data::Reading;
use crate::inpaint::recipe::Recipe;
use crate::run::Outcome;

#[derive(clap::Args)]
pub struct Arguments {
    /// Intact planes: a plane set, a field file, FILE.h5:DATASET or a .npy array
    #[arg(long, value_name = "FILE")]
    data: PathBuf,
    /// The model file. An interrupted training resumes when its command is repeated
    #[arg(long, value_name = "MODEL")]
    out: PathBuf,
    #[command(flatten)]
    recipe: Recipe,
    #[command(flatten)]
    reading: Reading,
    /// Planes to validate on [default: the latest 5% of --data, which are then not trained on]
    #[arg(long, value_name = "FILE")]
    validation: Option<PathBuf>,
    /// Start from the weights of this model
    #[arg(long, value_name = "MODEL")]
    from: Option<PathBuf>,
    /// Replace a finished model at --out
    #[arg(long)]
    overwrite: bool,
}

#[cfg(not(feature = "torch"))]
pub fn run(arguments: &Arguments) -> Result<Outcome> {
    arguments.recipe.validate()?;
    anyhow::bail!(crate::inpaint::NO_TORCH)
}

#[cfg(feature = "torch")]
pub fn run(arguments: &Arguments) -> Result<Outcome> {
    use anyhow::ensure;

    use super::filling::{check_output, say};
    use super::progress::bar;
    use crate::inpaint::data::Data;
    use crate::inpaint::net::model::Model;
    use crate::inpaint::net::train::{Event, Training, state_path};

    let Arguments { recipe, reading, out, .. } = arguments;
    let stop = crate::run::signals::listen()?;
    recipe.validate()?;
    let inputs = [Some(&*arguments.data), arguments.validation.as_deref()];
    check_output(
        out,
        inputs.into_iter().flatten().chain(recipe.masks.iter().filter_map(|mask| mask.file())),
    )?;
    ensure!(
        !out.exists() || arguments.overwrite || state_path(out).exists(),
        "{} exists; choose another --out, or add --overwrite",
        out.display()
    );
    let start = arguments.from.as_ref().map(|path| Model::load(path, recipe.method)).transpose()?;
    let data = Data::intact(&arguments.data, *reading)?;
    let validation =
        arguments.validation.as_ref().map(|path| Data::intact(path, *reading)).transpose()?;

    let (validation, start) = (validation.as_ref(), start.as_ref());
    let training =
        Training { recipe, data: &data, vorticity: reading.vorticity, validation, start, out };
    let bar = bar(1000);
    let end = training.run(&stop, |event| match event {
        Event::Start { card, parameters, planes: [training, validation], resumed_at } => {
            let (device, symmetry) =
                (crate::inpaint::net::device_name(), format!("{:?}", card.symmetry));
            say!(
                "{} of width {} with {parameters} weights, on the {device}: {training} planes and \
                 {validation} for validation, domain {}, symmetry {}",
                card.method,
                card.width,
                data.domain,
                symmetry.to_lowercase()
            );
            resumed_at.inspect(|step| say!("resuming at step {step}"));
        }
        Event::Step(now) => {
            bar.set_position((1000.0 * now.spent) as u64);
            bar.set_message(format!("step {}, loss {:.4}", now.steps, now.loss));
        }
        Event::Validation(now) => bar.suspend(|| {
            say!(
                "step {:>6}  {:>6.0} s  loss {:.5}  validation gap error {:.5}{}",
                now.steps,
                now.seconds,
                now.loss,
                now.validation.unwrap_or(f64::NAN),
                if now.validation == now.best { "  saved" } else { "" }
            );
        }),
    })?;
    bar.finish_and_clear();
    if end.spent < 1.0 {
        say!("stopped at step {}; the same command resumes", end.steps);
        return Ok(Outcome::Stopped);
    }
    say!(
        "{} holds the best model, of validation gap error {:.5}",
        out.display(),
        end.best.unwrap_or(f64::NAN)
    );
    Ok(Outcome::Complete)
}
