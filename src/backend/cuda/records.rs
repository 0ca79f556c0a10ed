//! The structs that kernels read. Each is declared once, here, and its CUDA declaration is derived.

use std::marker::PhantomData;

use bytemuck::{Pod, Zeroable};

/// A type that kernels know too.
pub trait Named {
    fn name() -> String;
}

macro_rules! named {
    ($($type:ty: $name:literal),*) => {
        $(impl Named for $type {
            fn name() -> String {
                $name.into()
            }
        })*
    };
}

/// A number of the run's precision. It exists on the device only.
#[derive(Clone, Copy)]
pub enum Real {}

/// A complex number of the run's precision. It exists on the device only.
#[derive(Clone, Copy)]
pub enum Cell {}

named!(i32: "int", u32: "unsigned", u64: "Index", f64: "double", Real: "Real", Cell: "Cell");

impl<T: Named, const N: usize> Named for [T; N] {
    fn name() -> String {
        format!("Array<{}, {N}>", T::name())
    }
}

/// A device address.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Pointer<T>(pub u64, PhantomData<T>);

impl<T> Pointer<T> {
    pub fn new(address: u64) -> Self {
        Self(address, PhantomData)
    }
}

// SAFETY: it is a u64 and nothing more.
unsafe impl<T> Zeroable for Pointer<T> {}
// SAFETY: as above.
unsafe impl<T: Copy + 'static> Pod for Pointer<T> {}

impl<T: Named> Named for Pointer<T> {
    fn name() -> String {
        format!("{} *", T::name())
    }
}

/// `Pod` forbids padding, so equal sizes on both sides mean equal offsets.
macro_rules! records {
    ($($(#[$about:meta])* $name:ident { $($(#[$note:meta])* $field:ident: $type:ty,)* })*) => {
        $(
            $(#[$about])*
            #[derive(Clone, Copy, Pod, Zeroable)]
            #[repr(C)]
            pub struct $name {
                $($(#[$note])* pub $field: $type,)*
            }

            impl Named for $name {
                fn name() -> String {
                    stringify!($name).into()
                }
            }
        )*

        pub fn declarations() -> String {
            let mut text = String::new();
            $(
                let (name, size) = ($name::name(), size_of::<$name>());
                // Aligned to its size, a small record is read with one instruction.
                let alignment = if size <= 16 { size } else { 8 };
                text += &format!("struct alignas({alignment}) {name} {{\n");
                $(text += &format!("    {} {};\n", <$type>::name(), stringify!($field));)*
                text += &format!("}};\nstatic_assert(sizeof({name}) == {size});\n");
            )*
            text
        }
    };
}

records! {
    /// One tile of k₃ at one k₂.
    Column {
        k2: i32,
        /// That of lane 0. Lane l has k₃ + l·p₂.
        k3: i32,
        /// The largest kept |k₁| of any lane.
        reach: i32,
        /// The number of tiles that earlier columns take in the state.
        start: u32,
    }

    /// Where the work array keeps one k₂ of this rank's planes, counted in tiles.
    Row {
        start: u32,
        /// From one plane to the next.
        pitch: u32,
    }

    Kick {
        cell: u64,
        change: [f64; 6],
    }

    /// The modes of one line: the first one's cell in the state, and its index on the host.
    Stretch {
        cell: u64,
        start: u32,
        count: u32,
    }

    /// For the pass along x₁.
    ColumnArguments {
        columns: Pointer<Column>,
        twiddles: Pointer<Cell>,
        work: Pointer<Cell>,
        field_cells: u64,
        state: Pointer<Cell>,
        state_cells: u64,
        decay: Pointer<Real>,
        kicks: Pointer<Kick>,
        references: [Pointer<Cell>; 2],
        budgets: Pointer<f64>,
        /// What the transformed fields are multiplied by.
        scale: f64,
        /// 2Ω·dt.
        coriolis: f64,
        strength: [f64; 3],
        blend: [f64; 2],
        plane_cells: u32,
        stage: u32,
        kick_count: u32,
        /// The largest |k|² that has a kick, and that is observed.
        kicked_squared: i32,
        observed_squared: i32,
        unused: u32,
    }

    /// For the passes along x₂ and x₃, on one band of planes.
    PlaneArguments {
        rows: Pointer<Row>,
        twiddles: Pointer<Cell>,
        work: Pointer<Cell>,
        field_cells: u64,
        band: Pointer<Cell>,
        /// Of one field, as is `line_cells`.
        band_cells: u64,
        lines: Pointer<Cell>,
        line_cells: u64,
        observed: Pointer<Cell>,
        speed: Pointer<u64>,
        /// A survey's three largest magnitudes or, if there are `bins`, its three histograms.
        tallies: Pointer<u64>,
        extents: [f64; 3],
        /// One over the width of a bin.
        per_width: [f64; 3],
        plane_stride: u32,
        x2_stride: u32,
        /// Within the pencil.
        first_plane: u32,
        /// Among the p₂ ranks that share our x₁.
        place: u32,
        /// The pencil's first x₂, and its number of them.
        first_x2: u32,
        width: u32,
        /// Whether the band should stay in the L2 cache.
        streaming: u32,
        bins: u32,
    }

    SumArguments {
        columns: Pointer<Column>,
        state: Pointer<Cell>,
        state_cells: u64,
        budgets: Pointer<f64>,
        sums: Pointer<f64>,
        column_count: u64,
    }

    CopyArguments {
        stretches: Pointer<Stretch>,
        cells: Pointer<Cell>,
        state_cells: u64,
        modes: Pointer<f64>,
        to_host: u64,
    }
}
