//! Gap layouts: the masks that a user can name.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use ndarray::{Array2, Axis, s};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Mask;
use super::mask::Pixel;
use crate::grid::{Ranks, split};
use crate::store::arrays::PlaneSource;

const FORMS: &str = "squares:L, rect:X1,X2,WIDTH,HEIGHT, blocks:SIDE,FRACTION, \
                     pencil:P1xP2,RANK[,RANK]..., nan, or a PNG, HDF5 or .npy file";

#[derive(Clone, Debug)]
enum Shape {
    Squares(usize),
    /// The first x₁ and x₂, then the extent along each.
    Rectangle([usize; 4]),
    Blocks {
        side: usize,
        fraction: f64,
    },
    Pencils {
        grid: [usize; 2],
        ranks: Vec<usize>,
    },
    Nan,
    File(PathBuf),
}

/// A description of a gap, which becomes a [`Mask`] once the size of the planes is known.
#[derive(Clone, Debug)]
pub struct Layout {
    text: String,
    shape: Shape,
}

fn numbers(text: &str, separator: char) -> Option<Vec<usize>> {
    text.split(separator).map(|part| part.trim().parse().ok()).collect()
}

impl FromStr for Layout {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || match text.split_once(':').unwrap_or((text, "")) {
            ("squares", side) => side.parse().ok().map(Shape::Squares),
            ("rect", rest) => numbers(rest, ',')?.try_into().ok().map(Shape::Rectangle),
            ("blocks", rest) => {
                let (side, fraction) = rest.split_once(',')?;
                Some(Shape::Blocks { side: side.parse().ok()?, fraction: fraction.parse().ok()? })
            }
            ("pencil", rest) => {
                let (grid, ranks) = rest.split_once(',')?;
                let grid = numbers(grid, 'x')?.try_into().ok()?;
                Some(Shape::Pencils { grid, ranks: numbers(ranks, ',')? })
            }
            ("nan", "") => Some(Shape::Nan),
            (file, _) => {
                (file.contains('.') || Path::new(file).exists()).then(|| Shape::File(text.into()))
            }
        };
        let Some(shape) = parse() else { bail!("a mask is one of {FORMS}") };
        Ok(Self { text: text.to_owned(), shape })
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.text)
    }
}

impl Layout {
    /// Whether each plane has its own gap, wherever it is NaN.
    pub fn is_nan(&self) -> bool {
        matches!(self.shape, Shape::Nan)
    }

    /// The file that holds the mask, if one does.
    pub fn file(&self) -> Option<&Path> {
        if let Shape::File(path) = &self.shape { Some(path) } else { None }
    }

    /// A mask with both missing and known pixels. `seed` places random blocks.
    pub fn mask(&self, size: Pixel, seed: u64) -> Result<Mask> {
        let (height, width) = size;
        let checked = self.draw(size, seed).and_then(|mask| {
            ensure!(mask.count() > 0, "it removes nothing");
            ensure!(mask.count() < height * width, "it removes everything");
            Ok(mask)
        });
        checked.with_context(|| format!("mask {self} does not suit {width}×{height} planes"))
    }

    fn draw(&self, size: Pixel, seed: u64) -> Result<Mask> {
        let (height, width) = size;
        Ok(match &self.shape {
            &Shape::Squares(side) => {
                let most = height.min(width) / 2;
                ensure!((1..=most).contains(&side), "L must be from 1 to {most}");
                squares(size, side)
            }
            &Shape::Rectangle([x1, x2, along1, along2]) => {
                ensure!(
                    x1.saturating_add(along1) <= width && x2.saturating_add(along2) <= height,
                    "it reaches past the edge"
                );
                let inside = |x, start, extent| (start..start + extent).contains(&x);
                Mask::from_fn(size, |(y2, y1)| inside(y1, x1, along1) && inside(y2, x2, along2))
            }
            &Shape::Blocks { side, fraction } => {
                let most = height.min(width);
                ensure!((1..=most).contains(&side), "the side must be from 1 to {most}");
                ensure!(fraction > 0.0 && fraction <= 0.95, "the fraction must be in (0, 0.95]");
                blocks(size, side, fraction, &mut ChaCha8Rng::seed_from_u64(seed))
            }
            Shape::Pencils { grid, ranks } => pencils(size, *grid, ranks)?,
            Shape::Nan => bail!("training needs intact planes and a mask of its own"),
            Shape::File(path) => read(path, size)?,
        })
    }
}

/// Removes index i where L/2 ≤ i mod 2L < 3L/2, in both directions.
pub fn squares(size: Pixel, side: usize) -> Mask {
    let removed = |i: usize| (side..3 * side).contains(&(2 * (i % (2 * side))));
    Mask::from_fn(size, |(x2, x1)| removed(x2) && removed(x1))
}

/// Drops squares at random, where they may overlap, until `fraction` of the plane is gone.
pub fn blocks(size: Pixel, side: usize, fraction: f64, rng: &mut impl Rng) -> Mask {
    let (mut missing, mut count) = (Array2::from_elem(size, false), 0);
    while (count as f64) < fraction * missing.len() as f64 {
        // Clamping gives the edges their share, which a uniform corner would not.
        let [x2, x1] = [size.0, size.1].map(|extent| {
            rng.random_range(0..extent + side - 1).saturating_sub(side - 1).min(extent - side)
        });
        for pixel in missing.slice_mut(s![x2..x2 + side, x1..x1 + side]) {
            count += usize::from(!std::mem::replace(pixel, true));
        }
    }
    missing.into()
}

fn pencils((height, width): Pixel, [p1, p2]: [usize; 2], ranks: &[usize]) -> Result<Mask> {
    ensure!(
        (1..=width).contains(&p1) && (1..=height).contains(&p2),
        "each side of the process grid must be from 1 to the side of a plane"
    );
    let mut missing = Array2::from_elem((height, width), false);
    for &rank in ranks {
        ensure!(rank < p1 * p2, "{p1}×{p2} ranks have no rank {rank}");
        let (i1, i2) = Ranks(p1, p2).place_of(rank);
        missing.slice_mut(s![split(height, p2, i2), split(width, p1, i1)]).fill(true);
    }
    Ok(missing.into())
}

/// Dark pixels of a PNG image are missing, as are non-zero entries of an array.
fn read(path: &Path, size: Pixel) -> Result<Mask> {
    let source = PlaneSource::open(path)?;
    let [count, height, width, _] = source.shape();
    ensure!(count == 1, "it holds {count} planes, not one");
    ensure!((height, width) == size, "it is {width}×{height}");
    let levels = source.read(0..1)?.remove_axis(Axis(0)).mean_axis(Axis(2)).expect("a component");
    Ok(levels.mapv(|level| if source.is_image() { level < 0.5 } else { level != 0.0 }).into())
}
