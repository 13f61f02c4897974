//! Copies a block of rows between endpoints, with as few accesses to the board as it can.

use almacl_device::{Extent, HostSpan, Placement, copy_block};
use almacl_host::VolatileSliceMut;
use almaif::BoardError;

use super::endpoint::{CHUNK, Endpoint};
use crate::boards::Board;

/// A DMA moves this many bytes in the time that it takes to start, so rows that are closer together are read
/// with the gaps between them. A write cannot do that, since another command may be writing the gaps.
const MAX_GAP: u64 = 4 << 10;

pub fn copy_rows(
    board: &dyn Board,
    (source, from): (&Endpoint, Placement),
    (target, to): (&Endpoint, Placement),
    extent @ [width, height, _]: Extent,
) -> Result<(), BoardError> {
    if width > 0
        && height > 1
        && let Some(target) = in_host_memory(target, board)
    {
        let target = (target.view_mut(0..target.size()), to);
        if let Some(source) = in_host_memory(source, board) {
            copy_block((source.view(0..source.size()), from), target, extent);
            return Ok(());
        }
        if source.is_on_board() && from.row_pitch - width <= MAX_GAP && from.row_pitch <= CHUNK / 2
        {
            return read_with_gaps(board, (source, from), target, extent);
        }
    }
    let mut bounce = Vec::new();
    for (row, place) in from.rows(extent).zip(to.rows(extent)) {
        source.copy_to(board, row, (target, place.start), &mut bounce)?;
    }
    Ok(())
}

/// An endpoint's bytes from its offset 0 on, if the host can simply copy them.
fn in_host_memory(endpoint: &Endpoint, board: &dyn Board) -> Option<HostSpan> {
    match endpoint {
        Endpoint::Host(span) => Some(span.clone()),
        Endpoint::Board(address) => {
            let memory = board.plain_memory()?;
            Some(memory.part(address - board.info().memory.start..memory.size()))
        }
        Endpoint::Pattern(_) | Endpoint::Split(_) => None,
    }
}

fn read_with_gaps(
    board: &dyn Board,
    (source, from): (&Endpoint, Placement),
    (target, to): (VolatileSliceMut, Placement),
    [width, height, depth]: Extent,
) -> Result<(), BoardError> {
    let group = CHUNK / from.row_pitch;
    let mut bounce = Vec::new();
    for z in 0..depth {
        for y in (0..height).step_by(group as usize) {
            let rows = group.min(height - y);
            let [start, offset] =
                [from, to].map(|it| it.offset + z * it.slice_pitch + y * it.row_pitch);
            bounce.resize(((rows - 1) * from.row_pitch + width) as usize, 0);
            source.read(board, start, bounce.as_mut_slice().into())?;
            let read = (bounce.as_slice().into(), Placement { offset: 0, ..from });
            copy_block(read, (target, Placement { offset, ..to }), [width, rows, 1]);
        }
    }
    Ok(())
}
