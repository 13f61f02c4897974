//! Which copies of a buffer hold each of its bytes, and the moves that bring them where they are needed.

use std::ops::Range;

use almacl_device::{Fault, FaultKind};
use rangemap::RangeSet;
use smallvec::{SmallVec, smallvec};

use super::holder_map::{HolderMap, Holders, clip};
use super::region::Region;

/// A place that has a copy of a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Host,
    /// A device, by the index of its copy. That is the device's index in the context, unless the storage has grown.
    Device(usize),
}

/// No copy of the bytes is current.
const LOST: Holders = 0;
/// The bytes have never been written. They are zeros in every copy, even one that is made later.
const NEVER_WRITTEN: Holders = Holders::MAX;

impl Holder {
    pub(super) fn bit(self) -> Holders {
        match self {
            Self::Host => 1,
            Self::Device(index) => 2 << index,
        }
    }
}

/// A copy between the host and a device. Between two devices, bytes take two moves.
#[derive(Debug, PartialEq, Eq)]
pub struct Move {
    pub region: Region,
    pub device: usize,
    pub is_upload: bool,
}

pub struct Residency {
    size: u64,
    /// The holders whose copy of each byte is current. It changes only when a command has ended.
    holders: HolderMap,
    /// For the host and then each device: the number of bytes for which it is current.
    current_bytes: SmallVec<[u64; 3]>,
    moves_in_flight: usize,
    /// What those moves are copying, less what has been written since they began.
    moving: RangeSet<u64>,
    /// Why bytes were last lost.
    loss_cause: String,
}

impl Residency {
    pub(super) fn new(size: u64, devices: usize, host_has_contents: bool) -> Self {
        let holders = if host_has_contents { Holder::Host.bit() } else { NEVER_WRITTEN };
        let mut current_bytes = smallvec![if host_has_contents { 0 } else { size }; 1 + devices];
        current_bytes[0] = size;
        Self {
            size,
            holders: HolderMap::new(size, holders),
            current_bytes,
            moves_in_flight: 0,
            moving: RangeSet::new(),
            loss_cause: String::new(),
        }
    }

    pub fn is_moving(&self) -> bool {
        self.moves_in_flight > 0
    }

    pub fn is_moving_any_of(&self, region: &Region) -> bool {
        self.is_moving() && region.rows().any(|row| self.moving.overlaps(&row))
    }

    pub fn is_current(&self, holder: Holder, region: &Region) -> bool {
        self.parts_of(region).all(|(_, holders)| holders & holder.bit() != 0)
    }

    /// The next moves that bring a region closer to `holder`. There are none if it is there. It is an
    /// error if any of its bytes are lost.
    pub fn moves_towards(&self, holder: Holder, region: &Region) -> Result<Vec<Move>, Fault> {
        let mut moves = Vec::<Move>::new();
        for (range, holders) in self.parts_of(region) {
            if holders == LOST {
                return Err(self.loss_of(&range));
            } else if holders & holder.bit() != 0 {
                continue;
            }
            let (device, is_upload) = match holder {
                Holder::Device(device) if holders & Holder::Host.bit() != 0 => (device, true),
                _ => (holders.trailing_zeros() as usize - 1, false),
            };
            // The rows that a rectangle has left behind move as one rectangle again.
            let is_appended = moves.last_mut().is_some_and(|last| {
                (last.device, last.is_upload) == (device, is_upload)
                    && last.region.try_append(&range)
            });
            if !is_appended {
                moves.push(Move { region: range.into(), device, is_upload });
            }
        }
        Ok(moves)
    }

    pub fn begin_move(&mut self, step: &Move) {
        self.moves_in_flight += 1;
        self.moving.extend(step.region.rows());
    }

    pub fn end_move(&mut self, step: &Move, has_succeeded: bool) {
        let target = if step.is_upload { Holder::Device(step.device) } else { Holder::Host };
        for row in step.region.rows() {
            if has_succeeded {
                let unchanged = self.moving.overlapping(&row).map(|part| clip(part, &row));
                for part in unchanged.collect::<Vec<_>>() {
                    self.update(&part, |holders| holders | target.bit());
                }
            }
            self.moving.remove(row);
        }
        self.moves_in_flight -= 1;
    }

    /// Notes that a region has been written in `holder`'s copy, which is now its only current one.
    pub fn mark_written(&mut self, holder: Holder, region: &Region) {
        self.change(region, |_| holder.bit());
    }

    /// Notes that a region may have been written in `holder`'s copy wherever that was current.
    pub fn mark_maybe_written(&mut self, holder: Holder, region: &Region) {
        self.change(
            region,
            |holders| {
                if holders & holder.bit() != 0 { holder.bit() } else { holders }
            },
        );
    }

    /// Notes that `holder`'s copy of a region holds garbage. Bytes that no other copy has are lost.
    pub fn mark_damaged(&mut self, holder: Holder, region: &Region, cause: &str) {
        cause.clone_into(&mut self.loss_cause);
        let others = ((1 << self.current_bytes.len()) - 1) & !holder.bit();
        self.change(region, |holders| holders & others);
    }

    /// Notes that a region cannot be read until it has been written again.
    pub fn mark_lost(&mut self, region: &Region, cause: &str) {
        cause.clone_into(&mut self.loss_cause);
        self.change(region, |_| LOST);
    }

    /// Notes that a device's copy has been made from the host's, which has every byte.
    pub(super) fn mark_copied_from_host(&mut self, device: usize) {
        self.update(&(0..self.size), |holders| holders | Holder::Device(device).bit());
    }

    /// Notes that a device's copy has been replaced by one of zeros.
    pub(super) fn mark_replaced(&mut self, device: usize, cause: &str) {
        cause.clone_into(&mut self.loss_cause);
        self.update(&(0..self.size), |holders| match holders {
            NEVER_WRITTEN => NEVER_WRITTEN,
            _ => holders & !Holder::Device(device).bit(),
        });
    }

    /// The holders that have all of the buffer, and those that have any of it.
    pub(super) fn holders_of_all_and_any(&self) -> (Holders, Holders) {
        let (mut all, mut any) = (0, 0);
        for (index, &bytes) in self.current_bytes.iter().enumerate() {
            all |= Holders::from(bytes == self.size) << index;
            any |= Holders::from(bytes > 0) << index;
        }
        (all, any)
    }

    fn loss_of(&self, range: &Range<u64>) -> Fault {
        let message = format!(
            "bytes {} to {} of a buffer were lost in an earlier failure and have not been written \
             since ({})",
            range.start, range.end, self.loss_cause
        );
        Fault::new(FaultKind::Failed, message)
    }

    /// The runs of a region's bytes that have the same holders, in rising order.
    fn parts_of(&self, region: &Region) -> impl Iterator<Item = (Range<u64>, Holders)> {
        region.rows().flat_map(|row| self.holders.runs(row))
    }

    /// Changes a region's holders. A move that is copying those bytes no longer makes them current.
    fn change(&mut self, region: &Region, change: impl Fn(Holders) -> Holders) {
        for row in region.rows() {
            self.update(&row, &change);
            self.moving.remove(row);
        }
    }

    fn update(&mut self, range: &Range<u64>, change: impl Fn(Holders) -> Holders) {
        let parts: SmallVec<[_; 2]> = self.holders.runs(range.clone()).collect();
        for (part, before) in parts {
            let after = change(before);
            if after == before {
                continue;
            }
            let length = part.end - part.start;
            for (index, bytes) in self.current_bytes.iter_mut().enumerate() {
                *bytes = *bytes + length * (after >> index & 1) - length * (before >> index & 1);
            }
            self.holders.set(part, after);
        }
    }
}

#[cfg(test)]
mod tests {
    use almacl_device::Placement;

    use super::*;

    const FIRST: Holder = Holder::Device(0);
    const SECOND: Holder = Holder::Device(1);

    /// Four rows of a picture that is 8 bytes wide, from column `x`.
    fn columns(x: u64, width: u64) -> Region {
        Region::of_block(Placement { offset: x, row_pitch: 8, slice_pitch: 32 }, [width, 4, 1])
    }

    #[test]
    fn each_half_of_a_picture_moves_as_one_rectangle_from_the_device_that_wrote_it() {
        let mut residency = Residency::new(32, 2, true);
        residency.mark_written(FIRST, &columns(0, 4));
        residency.mark_written(SECOND, &columns(4, 4));
        let moves = residency.moves_towards(FIRST, &(0..32).into()).unwrap();
        assert_eq!(moves, [Move { region: columns(4, 4), device: 1, is_upload: false }]);
        assert_eq!(residency.holders_of_all_and_any(), (0, 0b110));
    }

    #[test]
    fn a_replaced_copy_loses_only_what_was_nowhere_else() {
        let mut residency = Residency::new(30, 1, false);
        residency.mark_written(FIRST, &(0..20).into());
        let download = Move { region: (10..20).into(), device: 0, is_upload: false };
        residency.begin_move(&download);
        residency.end_move(&download, true);
        residency.mark_replaced(0, "the board is gone");

        let lost = residency.moves_towards(FIRST, &(5..30).into()).unwrap_err().message;
        assert!(lost.contains("bytes 5 to 10") && lost.contains("the board is gone"), "{lost}");
        let moves = residency.moves_towards(FIRST, &(10..30).into()).unwrap();
        assert_eq!(moves, [Move { is_upload: true, ..download }]);
    }

    #[test]
    fn a_move_does_not_bring_back_bytes_that_were_lost_meanwhile() {
        let mut residency = Residency::new(8, 1, true);
        let upload = Move { region: (0..8).into(), device: 0, is_upload: true };
        residency.begin_move(&upload);
        residency.mark_lost(&(0..4).into(), "a launch failed");
        residency.end_move(&upload, true);
        assert!(residency.moves_towards(FIRST, &(0..4).into()).is_err());
        assert!(residency.is_current(FIRST, &(4..8).into()));
    }
}
