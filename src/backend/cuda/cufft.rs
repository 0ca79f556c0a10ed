//! Batches of complex transforms in place, by cuFFT.

use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use cudarc::cufft::sys::{self, cufftType};

use super::driver::Gpu;
use super::records::{Cell, Pointer};
use super::shape::Shape;
use crate::backend::Precision;

/// Calls cuFFT and checks its code.
macro_rules! call {
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: the plan is live, and callers pass arrays of the size that they planned for.
        unsafe { sys::$function($($argument),*) }
            .result()
            .context(concat!(stringify!($function), " failed"))
    };
}

/// The sign of the exponent, which is also cuFFT's name for the direction.
#[derive(Clone, Copy)]
pub enum Direction {
    Forward = -1,
    Inverse = 1,
}

pub struct Plan {
    gpu: Rc<Gpu>,
    raw: sys::cufftHandle,
    precision: Precision,
}

impl Plan {
    /// `count` lines side by side, stored `[point][line]`. None if there is no line.
    pub fn across(gpu: &Rc<Gpu>, shape: &Shape, count: usize) -> Result<Option<Self>> {
        Self::new(gpu, shape, count, (count, 1))
    }

    /// `count` lines stored `[line][point]`.
    pub fn along(gpu: &Rc<Gpu>, shape: &Shape, count: usize) -> Result<Option<Self>> {
        Self::new(gpu, shape, count, (1, shape.n))
    }

    fn new(
        gpu: &Rc<Gpu>,
        shape: &Shape,
        count: usize,
        steps: (usize, usize),
    ) -> Result<Option<Self>> {
        // SAFETY: it only tries to load the library.
        let present = unsafe { sys::is_culib_present() };
        ensure!(
            present,
            "grid.n = {} needs cuFFT, and libcufft.so was not found; add its folder to \
             LD_LIBRARY_PATH",
            shape.n
        );
        if count == 0 {
            return Ok(None);
        }
        let mut raw = 0;
        gpu.bind()?;
        call!(cufftCreate(&mut raw))?;
        let plan = Self { gpu: gpu.clone(), raw, precision: shape.precision };
        let kind = match shape.precision {
            Precision::F32 => cufftType::CUFFT_C2C,
            Precision::F64 => cufftType::CUFFT_Z2Z,
        };
        // Strides count only if both embeddings are given, though one dimension needs none.
        let mut length = shape.n as i64;
        let (n, stride, distance) = (&raw mut length, steps.0 as i64, steps.1 as i64);
        call!(cufftMakePlanMany64(
            raw,
            1,
            n,
            n,
            stride,
            distance,
            n,
            stride,
            distance,
            kind,
            count as i64,
            &mut 0
        ))?;
        call!(cufftSetStream(raw, gpu.stream.cast()))?;
        Ok(Some(plan))
    }

    /// Queues the transforms. They do not divide by n.
    pub fn run(&self, cells: Pointer<Cell>, direction: Direction) {
        let (cells, sign) = (cells.0 as *mut u8, direction as i32);
        self.gpu.attempt(|| match self.precision {
            Precision::F32 => call!(cufftExecC2C(self.raw, cells.cast(), cells.cast(), sign)),
            Precision::F64 => call!(cufftExecZ2Z(self.raw, cells.cast(), cells.cast(), sign)),
        });
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        self.gpu.release(|| call!(cufftDestroy(self.raw)));
    }
}
