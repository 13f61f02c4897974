//! The shell's guard in front of an accelerator. After a load it lets nothing through.

use std::borrow::Cow;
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
    let ranges = fit_table(ranges);
    let ranges = ranges.iter().filter(|(range, _)| !range.is_empty());
    for (index, (range, is_writable)) in ranges.enumerate() {
        table.extend([range.start, range.end - 1].map(wire::split).as_flattened());
        masks = [masks[0] | u32::from(*is_writable) << index, masks[1] | 1 << index];
    }
    if !table.is_empty() {
        port.write(guard::RANGES, &table)?;
    }
    port.write(guard::WRITABLE, &masks)
}

/// Joins the closest ranges, with the gaps between them, until the guard has room for all. Only a compiled
/// kernel has that many buffers, and it checks each access itself.
fn fit_table(ranges: &[(Range<u64>, bool)]) -> Cow<'_, [(Range<u64>, bool)]> {
    if ranges.len() <= guard::RANGE_COUNT {
        return ranges.into();
    }
    let mut ranges = ranges.to_vec();
    ranges.retain(|(range, _)| !range.is_empty());
    ranges.sort_by_key(|(range, _)| range.start);
    while ranges.len() > guard::RANGE_COUNT {
        let gap_before =
            |&index: &usize| ranges[index].0.start.saturating_sub(ranges[index - 1].0.end);
        let Some(index) = (1..ranges.len()).min_by_key(gap_before) else { break };
        let (later, is_writable) = ranges.remove(index);
        let earlier = &mut ranges[index - 1];
        earlier.0.end = earlier.0.end.max(later.end);
        earlier.1 |= is_writable;
    }
    ranges.into()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_beyond_the_tables_size_are_joined_across_the_smallest_gaps() {
        let apart = Vec::from_iter((1..=11).map(|index| (1000 * index..1000 * index + 100, false)));
        let close = [(50_200..50_300, true), (50_000..50_100, false), (3010..3020, false)];
        let mut expected = apart.clone();
        expected.push((50_000..50_300, true));
        assert_eq!(*fit_table(&[&close[..], &apart].concat()), expected);
    }
}
