//! The separate holes of a mask, each with the band of known pixels around it.

use std::collections::HashSet;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Mask;
use super::mask::Pixel;

/// The width of a band, in pixels.
const DEPTH: usize = 10;
/// Regression costs the cube of a band's size, so larger bands are thinned.
const MAX_BAND: usize = 2500;
/// A hole with a longer rim is cut in two, so that thinning spares the rim.
const MAX_RIM: usize = 1000;

pub struct Hole {
    pub gap: Vec<Pixel>,
    /// In an order whose every beginning is a fair sample, denser towards the gap.
    pub band: Vec<Pixel>,
}

struct Plane<'a> {
    mask: &'a Mask,
    periodic: bool,
}

impl Plane<'_> {
    /// The pixels next to `front` that `admit` and are not yet in `seen`, which gains them.
    fn advance(
        &self,
        front: &[Pixel],
        seen: &mut HashSet<Pixel>,
        admit: impl Fn(Pixel) -> bool,
    ) -> Vec<Pixel> {
        let (height, width) = self.mask.size();
        let around = |x: usize, side: usize| {
            let steps = [(x + side - 1) % side, x, (x + 1) % side].into_iter();
            steps.filter(move |&y| self.periodic || y.abs_diff(x) <= 1)
        };
        let neighbours = front.iter().flat_map(|&(x2, x1)| {
            around(x2, height).flat_map(move |y2| around(x1, width).map(move |y1| (y2, y1)))
        });
        neighbours.filter(|&pixel| admit(pixel) && seen.insert(pixel)).collect()
    }

    /// The known pixels nearest to `gap`, in rings of growing distance.
    fn rings(&self, gap: &[Pixel]) -> Vec<Vec<Pixel>> {
        let (mut front, mut seen) = (gap.to_vec(), gap.iter().copied().collect());
        let mut rings = Vec::new();
        while rings.len() < DEPTH && !front.is_empty() {
            front = self.advance(&front, &mut seen, |_| true);
            let known = front.iter().copied().filter(|&pixel| !self.mask.is_missing(pixel));
            rings.extend(Some(known.collect::<Vec<_>>()).filter(|ring| !ring.is_empty()));
        }
        rings
    }

    fn add_hole(&self, mut gap: Vec<Pixel>, holes: &mut Vec<Hole>) {
        let rings = self.rings(&gap);
        if rings[0].len() > MAX_RIM && gap.len() > 1 {
            let extent = |of: fn(&Pixel) -> usize| {
                gap.iter().map(of).max().unwrap_or(0) - gap.iter().map(of).min().unwrap_or(0)
            };
            let tall = extent(|pixel| pixel.0) > extent(|pixel| pixel.1);
            gap.sort_by_key(|&(x2, x1)| if tall { x2 } else { x1 });
            let second = gap.split_off(gap.len() / 2);
            return [gap, second].into_iter().for_each(|half| self.add_hole(half, holes));
        }
        let (mut rng, mut ranked) = (ChaCha8Rng::seed_from_u64(0), Vec::new());
        for (ring, distance) in rings.into_iter().zip(1_u64..) {
            let rank = |pixel| (u64::from(rng.random::<u32>()) * distance * distance, pixel);
            ranked.extend(ring.into_iter().map(rank));
        }
        ranked.sort_unstable();
        let band = ranked.into_iter().take(MAX_BAND).map(|(_, pixel)| pixel).collect();
        holes.push(Hole { gap, band });
    }
}

/// The connected parts of the gap.
pub fn parts(mask: &Mask, periodic: bool) -> Vec<Vec<Pixel>> {
    let (plane, mut seen, mut parts) = (Plane { mask, periodic }, HashSet::new(), Vec::new());
    for start in mask.gap() {
        if seen.insert(start) {
            let (mut gap, mut front) = (Vec::new(), vec![start]);
            while !front.is_empty() {
                gap.extend(&front);
                front = plane.advance(&front, &mut seen, |pixel| mask.is_missing(pixel));
            }
            parts.push(gap);
        }
    }
    parts
}

/// `mask` must leave some pixel known.
pub fn holes(mask: &Mask, periodic: bool) -> Vec<Hole> {
    let (plane, mut holes) = (Plane { mask, periodic }, Vec::new());
    parts(mask, periodic).into_iter().for_each(|gap| plane.add_hole(gap, &mut holes));
    holes
}

/// The gap with up to `depth` rings of pixels around it, while half of the known ones remain. Of
/// many holes only a sample is widened, as rings around all would merge them into large ones.
#[cfg(feature = "torch")]
pub fn widened(mask: &Mask, periodic: bool, depth: usize) -> Mask {
    const SAMPLE: usize = 2048;
    let (plane, mut front) = (Plane { mask, periodic }, Vec::new());
    for part in parts(mask, periodic) {
        if front.len() < SAMPLE {
            front.extend(part);
        }
    }
    let (mut seen, mut wider) = (front.iter().copied().collect(), mask.view().to_owned());
    let mut hidden = 0;
    for _ in 0..depth {
        front = plane.advance(&front, &mut seen, |_| true);
        hidden += front.iter().filter(|&&pixel| !mask.is_missing(pixel)).count();
        if 2 * hidden <= wider.len() - mask.count() {
            front.iter().for_each(|&pixel| wider[pixel] = true);
        }
    }
    wider.into()
}
