//! A 1-D transform of one line per lane, which gathers its input and scatters its output.
//!
//! The caller gives the address of every input and output cell. That one device does all the
//! packing: a pruned input points at a shared zero, a pruned output at a waste cell, and cells of a
//! message at its buffer. It also gives the inverse transform, which is the forward one with input
//! j taken from wavenumber −j.

use std::f64::consts::TAU;

use anyhow::Result;

use super::buffer::Buffer;
use super::butterfly::{Middle, RADICES};
use super::cell::Cell;
use super::fftw::Fftw;
use super::pass::{self, Kernel};
use super::simd::{Real, Vector};

pub type Table<V> = Vec<*mut Cell<V>>;

/// The n cells at `table[j] + offset`, in the order of [`Fft::reading`] or [`Fft::writing`].
pub struct Cells<'a, V> {
    table: &'a [*mut Cell<V>],
    offset: usize,
}

impl<V> Clone for Cells<'_, V> {
    fn clone(&self) -> Self {
        *self
    }
}
impl<V> Copy for Cells<'_, V> {}

impl<'a, V> Cells<'a, V> {
    #[inline(always)]
    pub fn new(table: &'a [*mut Cell<V>], offset: usize) -> Self {
        Self { table, offset }
    }

    /// # Safety
    /// `j` must be within the table.
    #[inline(always)]
    pub unsafe fn at(self, j: usize) -> *mut Cell<V> {
        // SAFETY: the caller vouches for `j`.
        unsafe { self.table.get_unchecked(j) }.wrapping_add(self.offset)
    }
}

/// Cells that will be needed soon. They are fetched during the first pass and during the last,
/// so that memory works while the processor does.
pub type Ahead<'a, V> = [Option<Cells<'a, V>>; 2];

/// The real lines a·b, or a² − b², whose cells are stored at [`Fft::order`].
#[derive(Clone, Copy)]
pub struct Product<'a, V> {
    pub a: &'a [Cell<V>],
    pub b: &'a [Cell<V>],
    pub squares: bool,
}

impl<V: Vector> Product<'_, V> {
    /// (a − s·b)(s·a + b) is either, for s = 0 or 1, so one kernel serves both.
    #[inline(always)]
    pub fn of(a: Cell<V>, b: Cell<V>, s: V) -> Cell<V> {
        let (left, right) = (a.minus(s, b), b.plus(s, a));
        Cell { re: left.re * right.re, im: left.im * right.im }
    }
}

#[derive(Clone, Copy)]
pub enum Input<'a, V> {
    Cells(Cells<'a, V>),
    Product(Product<'a, V>),
}

/// One pass: butterfly g takes the R cells from g·R of `from` to the same of `to`.
#[derive(Clone, Copy)]
pub struct Sweep<'a, V: Vector> {
    pub from: Input<'a, V>,
    pub to: Cells<'a, V>,
    pub ahead: Option<Cells<'a, V>>,
    /// The cosine and sine for each output, in the order of the butterflies.
    pub twiddles: &'a [[V::Real; 2]],
    pub middles: *mut [Middle<V>; 2],
}

struct Pass<V: Vector> {
    radix: usize,
    /// For cells, and for a product.
    kernels: [Kernel<V>; 2],
    /// Where its cells are in the scratch line, butterfly by butterfly.
    slots: Table<V>,
    twiddles: Vec<[V::Real; 2]>,
}

/// Which code transforms the lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Engine {
    /// Our own butterflies where n = 2ᵃ3ᵇ5ᶜ, and FFTW elsewhere
    #[default]
    Auto,
    Fftw,
}

pub struct Fft<V: Vector> {
    n: usize,
    passes: Vec<Pass<V>>,
    fftw: Option<Fftw>,
    /// Where the passes work. A caller may fill it through `input` and read it through `output`.
    _scratch: Buffer<Cell<V>>,
    middles: *mut [Middle<V>; 2],
    pub input: Table<V>,
    pub output: Table<V>,
    /// The place of each input in the order of `reading`.
    pub order: Vec<usize>,
}

impl<V: Vector> Fft<V> {
    pub fn new(n: usize, engine: Engine) -> Result<Self> {
        // One cell of padding in sixteen keeps a butterfly's cells in different cache sets.
        let scratch =
            Buffer::zeros(n + n / 16 + size_of::<[Middle<V>; 2]>() / size_of::<Cell<V>>())?;
        let input: Table<V> = (0..n).map(|j| scratch.at(j + j / 16)).collect();
        let radices = fewest_radices(n, 16).filter(|_| engine == Engine::Auto).unwrap_or_default();
        let (mut passes, mut slots, mut stride) = (Vec::new(), input.clone(), 1);
        // Stockham's order: after the last pass, which has no twiddles, outputs are in order.
        for &radix in radices.iter().rev() {
            let (groups, mut next, mut twiddles) =
                (n / radix, slots.clone(), Vec::with_capacity(n));
            for (g, r) in (0..groups).flat_map(|g| (0..radix).map(move |r| (g, r))) {
                let (block, within) = (g / stride, g % stride);
                next[within + stride * (radix * block + r)] = slots[g + groups * r];
                let (sin, cos) = (-TAU * (block * r * stride) as f64 / n as f64).sin_cos();
                twiddles.push([Real::of(cos), Real::of(sin)]);
            }
            let slots = by_butterfly(&std::mem::replace(&mut slots, next), radix);
            passes.push(Pass {
                radix,
                kernels: pass::kernels(radix, stride * radix < n),
                slots,
                twiddles,
            });
            stride *= radix;
        }
        let fftw = passes.is_empty().then(|| Fftw::new(n, V::LANES)).transpose()?;
        let first = passes.first().map_or(1, |pass| pass.radix);
        let order = (0..n).map(|j| j % (n / first) * first + j / (n / first)).collect();
        let middles = scratch.at(n + n / 16).cast();
        Ok(Self { n, passes, fftw, _scratch: scratch, middles, input, output: slots, order })
    }

    /// Puts the n inputs in the order in which the transform reads them.
    pub fn reading<T: Copy>(&self, inputs: &[T]) -> Vec<T> {
        by_butterfly(inputs, self.passes.first().map_or(1, |pass| pass.radix))
    }

    /// Puts the n outputs in the order in which the transform writes them.
    pub fn writing<T: Copy>(&self, outputs: &[T]) -> Vec<T> {
        by_butterfly(outputs, self.passes.last().map_or(1, |pass| pass.radix))
    }

    /// to\[k\] = Σ from\[j\] exp(−2πi jk/n).
    ///
    /// # Safety
    /// All cells must be valid, and no reference to them alive. A cell of the scratch line may
    /// only appear in `from` as in `self.input`, and in `to` as in `self.output`.
    pub unsafe fn run(&self, from: Cells<V>, to: Cells<V>, ahead: Ahead<V>) {
        assert_eq!(from.table.len(), self.n);
        // SAFETY: the caller vouches for the cells.
        unsafe { self.run_passes(Input::Cells(from), to, ahead) }
    }

    /// Transforms `product` into the scratch line, to be read through `output`.
    pub fn run_product(&self, product: Product<V>, ahead: Ahead<V>) {
        assert!(product.a.len() == self.n && product.b.len() == self.n);
        let output = self.passes.last().map_or(&self.output, |pass| &pass.slots);
        // SAFETY: the output is our own.
        unsafe { self.run_passes(Input::Product(product), Cells::new(output, 0), ahead) }
    }

    #[inline(always)]
    unsafe fn run_passes(&self, from: Input<V>, to: Cells<V>, ahead: Ahead<V>) {
        ahead
            .into_iter()
            .flatten()
            .chain([to])
            .for_each(|cells| assert_eq!(cells.table.len(), self.n));
        if let Some(fftw) = &self.fftw {
            // SAFETY: the caller vouches for `from` and `to`.
            return unsafe { fftw.run(from, to) };
        }
        for (index, pass) in self.passes.iter().enumerate() {
            let (first, last) = (index == 0, index + 1 == self.passes.len());
            let own = Cells::new(&pass.slots, 0);
            let sweep = Sweep {
                from: if first { from } else { Input::Cells(own) },
                to: if last { to } else { own },
                ahead: if first { ahead[0] } else { ahead[1].filter(|_| last) },
                twiddles: &pass.twiddles,
                middles: self.middles,
            };
            // SAFETY: the caller vouches for `from` and `to`, and the other tables are our own.
            unsafe { pass.kernels[usize::from(matches!(sweep.from, Input::Product(_)))](&sweep) };
        }
    }
}

/// With G groups, butterfly g takes items g, g + G, ….
fn by_butterfly<T: Copy>(items: &[T], radix: usize) -> Vec<T> {
    let groups = items.len() / radix;
    (0..groups).flat_map(|g| (0..radix).map(move |r| items[g + groups * r])).collect()
}

/// The factors of `n`, none above `limit`, that make the fewest and the most even passes.
fn fewest_radices(n: usize, limit: usize) -> Option<Vec<usize>> {
    if n == 1 {
        return Some(Vec::new());
    }
    let usable = RADICES.into_iter().filter(|&radix| radix <= limit && n.is_multiple_of(radix));
    usable
        .filter_map(|radix| Some([vec![radix], fewest_radices(n / radix, radix)?].concat()))
        .min_by_key(|radices| (radices.len(), radices.iter().sum::<usize>()))
}

#[cfg(test)]
mod tests {
    use num_complex::Complex64;

    use super::*;
    use crate::backend::cpu::simd::{Isa, with_widest};

    /// The largest difference from the transform's definition, over all lanes.
    fn error<V: Vector>(n: usize, engine: Engine) -> f64 {
        let fft = Fft::<V>::new(n, engine).unwrap();
        let value = |j: usize, lane: usize| Complex64::cis((j * j + 7 * lane * j + lane) as f64);
        let mut cells = Buffer::<Cell<V>>::zeros(2 * n).unwrap();
        for (j, lane) in (0..n).flat_map(|j| (0..V::LANES).map(move |lane| (j, lane))) {
            cells[j].set_lane(lane, value(j, lane));
        }
        let table: Table<V> = (0..n).map(|j| cells.at(j)).collect();
        let (from, to) = (fft.reading(&table), fft.writing(&table));
        // SAFETY: both tables point into `cells`.
        unsafe { fft.run(Cells::new(&from, 0), Cells::new(&to, n), [None, None]) };
        let mut worst = 0.0f64;
        for (k, lane) in (0..n).flat_map(|k| [(k, 0), (k, V::LANES - 1)]) {
            let turn = |j: usize| Complex64::cis(-TAU * (j * k % n) as f64 / n as f64);
            let exact: Complex64 = (0..n).map(|j| value(j, lane) * turn(j)).sum();
            worst = worst.max((cells[n + k].lane(lane) - exact).norm());
        }
        worst / (n as f64).sqrt()
    }

    #[test]
    fn matches_the_definition() {
        for n in (2..=66).chain([100, 128, 192, 243, 250, 256, 320, 384]) {
            for isa in [Isa::Portable, Isa::Avx2, Isa::Avx512] {
                for engine in [Engine::Auto, Engine::Fftw] {
                    let double = with_widest!(isa, f64, |V| error::<V>(n, engine));
                    let single = with_widest!(isa, f32, |V| error::<V>(n, engine));
                    assert!(double < 1e-14 && single < 1e-6, "{n} {isa:?}: {double} {single}");
                }
            }
        }
    }
}
