//! The shell's guard in front of an accelerator. After a load it lets nothing through.

use std::ops::Range;

use super::{AlmaifError, Port};
use crate::bus::{BoardError, Window};
use crate::wire::{self, guard};

pub(super) fn is_present(port: &Port, window: &Window) -> Result<bool, BoardError> {
    let mut word = [0];
    if window.size >= guard::START + guard::SIZE {
        port.read(guard::START, &mut word)?;
    }
    Ok(word == [guard::MAGIC])
}

pub(super) fn open(port: &Port) -> Result<(), BoardError> {
    port.write(guard::ALLOWED, &[guard::OPEN])
}

/// Makes the guard allow only these address ranges. The flag says whether a range may be written.
pub(super) fn confine(port: &Port, ranges: &[(Range<u64>, bool)]) -> Result<(), BoardError> {
    let (mut table, mut masks) = (Vec::new(), [0; 2]);
    let ranges = ranges.iter().filter(|(range, _)| !range.is_empty());
    for (index, (range, is_writable)) in ranges.take(guard::RANGE_COUNT).enumerate() {
        table.extend([range.start, range.end - 1].map(wire::split).as_flattened());
        masks = [masks[0] | u32::from(*is_writable) << index, masks[1] | 1 << index];
    }
    if !table.is_empty() {
        port.write(guard::RANGES, &table)?;
    }
    port.write(guard::WRITABLE, &masks)
}

/// Fails if the guard has stopped the region, whose window then reads as all ones.
pub(super) fn check(port: &Port) -> Result<(), AlmaifError> {
    let mut cause = [0];
    port.read(guard::CAUSE, &mut cause)?;
    match guard::CAUSES.get(cause[0].wrapping_sub(1) as usize) {
        Some(cause) => Err(AlmaifError::Stopped(cause)),
        None => Ok(()),
    }
}
