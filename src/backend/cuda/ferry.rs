//! Carries modes between the device's columns and the host's lines, some lines at a time. Only
//! the modes asked for cross the bus.

use std::ops::Range;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::driver::{Buffer, Gpu, Kernel, Module};
use super::geometry::Geometry;
use super::records::{CopyArguments, Stretch};
use super::shape::PLAIN_THREADS;
use crate::grid::{Layout, Line, Mode, Modes};

/// The most bytes of modes in one trip.
pub const LOAD_BYTES: usize = 32 << 20;

pub struct Ferry {
    gpu: Rc<Gpu>,
    geometry: Rc<Geometry>,
    kernel: Kernel<CopyArguments>,
    /// The most lines in one trip.
    capacity: usize,
    stretches: Buffer,
    modes: Buffer,
}

impl Ferry {
    pub fn new(gpu: &Rc<Gpu>, module: &Module, geometry: &Rc<Geometry>) -> Result<Self> {
        let line_bytes = (2 * geometry.layout.kept.reach[0] as usize + 1) * size_of::<Mode>();
        // Small grids take two trips as well, so that tests go the way that large grids do.
        let capacity = (LOAD_BYTES / line_bytes).min(geometry.layout.lines().len() / 2 + 1);
        Ok(Self {
            gpu: gpu.clone(),
            geometry: geometry.clone(),
            kernel: module.kernel(c"copy_modes", PLAIN_THREADS, 0)?,
            capacity,
            stretches: gpu.allocate(capacity * size_of::<Stretch>())?,
            modes: gpu.allocate(capacity * line_bytes)?,
        })
    }

    /// Sets the modes that `modes` keeps, in the first three arrays of `cells`.
    pub fn upload(&self, modes: &Modes, cells: &Buffer) -> Result<()> {
        for lines in modes.layout.lines().chunks(self.capacity) {
            self.modes.write(0, &modes.values[indices(lines)]);
            self.copy(lines, cells, false)?;
        }
        self.gpu.finish()
    }

    pub fn download(&self, layout: &Layout, cells: &Buffer) -> Result<Modes> {
        let mut modes = Modes::zeros(layout);
        for lines in layout.lines().chunks(self.capacity) {
            self.copy(lines, cells, true)?;
            self.modes.read(0, &mut modes.values[indices(lines)]);
        }
        self.gpu.finish().map(|()| modes)
    }

    fn copy(&self, lines: &[Line], cells: &Buffer, to_host: bool) -> Result<()> {
        let stretch = |line: &Line| {
            let cell = self.geometry.cell_of([-line.reach, line.k2, line.k3])? as u64;
            let (start, count) = (line.start - lines[0].start, line.indices().len());
            Some(Stretch { cell, start: start as u32, count: count as u32 })
        };
        let stretches: Option<Vec<Stretch>> = lines.iter().map(stretch).collect();
        self.stretches.write(0, &stretches.context("a mode is not one of this rank's")?);
        let arguments = CopyArguments {
            stretches: self.stretches.start(),
            cells: cells.start(),
            state_cells: self.geometry.state_cells as u64,
            modes: self.modes.start(),
            to_host: to_host.into(),
        };
        self.gpu.launch(self.kernel, [lines.len(), 1, 1], arguments);
        Ok(())
    }
}

fn indices(lines: &[Line]) -> Range<usize> {
    lines[0].start..lines[lines.len() - 1].indices().end
}
