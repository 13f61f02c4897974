//! Cuts a transfer into pieces, which fit in the arena and take turns with other clients' pieces.

use almacl_device::{Extent, HostSpan, Placement, copy_block};
use almacl_host::{VolatileSlice, VolatileSliceMut};
use almacl_protocol::MAX_ROWS;

/// The size of the pieces at the two ends of a long read or write.
const END_PIECE: u64 = 128 << 10;

/// A part of a block of bytes: either a part of one row, or whole rows of one slice.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    /// Its first byte's column, row and slice within the block.
    origin: [u64; 3],
    pub extent: Extent,
}

impl Piece {
    /// The piece of at most `max_size` bytes that comes after the first `done` bytes of a block.
    pub(super) fn after(done: u64, [width, height, _]: Extent, max_size: u64) -> Self {
        let [x, y, z] = [done % width, done / width % height, done / width / height];
        let extent = if width > max_size || x > 0 {
            [max_size.min(width - x), 1, 1]
        } else {
            [width, (max_size / width).min(height - y).min(MAX_ROWS), 1]
        };
        Self { origin: [x, y, z], extent }
    }

    /// Like `after`, for bytes that pass through the arena. The daemon waits while the first piece is copied
    /// there, and the client while the last is, so the pieces are small at both ends.
    pub(super) fn tapered_after(done: u64, extent: Extent, max_size: u64) -> Self {
        let left = extent.iter().product::<u64>() - done;
        let size = 1 << done.min(left / 2).max(END_PIECE).ilog2();
        Self::after(done, extent, max_size.min(size))
    }

    pub(super) fn size(self) -> u64 {
        self.extent.iter().product()
    }

    /// Where the piece lies, if its block lies at `block`.
    pub(super) fn within(self, block: Placement) -> Placement {
        let [x, y, z] = self.origin;
        let offset = block.offset + x + y * block.row_pitch + z * block.slice_pitch;
        Placement { offset, ..block }
    }

    /// Copies the piece out of a block in host memory, and lays its rows end to end in `packed`.
    pub(super) fn pack(self, host: &HostSpan, block: Placement, packed: VolatileSliceMut) {
        let from = (host.view(0..host.size()), self.within(block));
        copy_block(from, (packed, Placement::packed(self.extent)), self.extent);
    }

    /// The reverse of `pack`.
    pub(super) fn unpack(self, packed: VolatileSlice, host: &HostSpan, block: Placement) {
        let to = (host.view_mut(0..host.size()), self.within(block));
        copy_block((packed, Placement::packed(self.extent)), to, self.extent);
    }
}
