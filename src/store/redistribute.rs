//! Moving lines of modes from whoever has them to their owners.

use bytemuck::cast;

use crate::comm::{Comm, MpiResult};
use crate::grid::{Layout, Mode, Modes, Ranks};

/// (k₂, k₃), and the modes from k₁ = −reach to reach.
pub type LineOfModes<'a> = ([i32; 2], &'a [Mode]);

pub fn lines_of(modes: &Modes) -> impl Iterator<Item = LineOfModes<'_>> {
    modes.layout.lines().iter().map(|line| ([line.k2, line.k3], &modes.values[line.indices()]))
}

/// Sends each line to its owner in `layout`, whose truncation it must have. Lines that no rank
/// offers are zero.
pub fn redistribute<'a>(
    comm: &Comm,
    lines: impl Iterator<Item = LineOfModes<'a>>,
    layout: &Layout,
) -> MpiResult<Modes> {
    let mut modes = Modes::zeros(layout);
    let mut place = |[k2, k3]: [i32; 2], values: &[Mode]| {
        let line = layout.line(k2, k3).expect("a line goes to its owner");
        modes.values[line.indices()].copy_from_slice(values);
    };
    // A parcel is a series of lines, each after a header that is as large as one mode.
    let mut parcels = vec![Vec::<Mode>::new(); comm.size()];
    for ([k2, k3], values) in lines {
        let owner = layout.ranks.owner_of_line(k2, k3);
        if owner == comm.rank() {
            place([k2, k3], values);
        } else {
            parcels[owner].push(cast([k2.into(), k3.into(), values.len() as i64, 0, 0, 0]));
            parcels[owner].extend_from_slice(values);
        }
    }
    for parcel in comm.all_to_all(parcels)? {
        let mut rest = &parcel[..];
        while let Some((&header, tail)) = rest.split_first() {
            let [k2, k3, len, ..]: [i64; 6] = cast(header);
            place([k2 as i32, k3 as i32], &tail[..len as usize]);
            rest = &tail[len as usize..];
        }
    }
    Ok(modes)
}

/// Gives every rank all of a field that has few modes.
pub fn replicate(comm: &Comm, modes: &Modes) -> MpiResult<Modes> {
    let whole = Layout::new(modes.layout.n, modes.layout.kept, Ranks(1, 1), 0);
    let mut all = redistribute(comm, lines_of(modes), &whole)?;
    comm.broadcast(0, &mut all.values)?;
    Ok(all)
}
