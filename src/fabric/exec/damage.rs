//! Works out which interrupted slices can run again, from the bytes that they may have half written.

use std::ops::Range;

use almacl_device::MemoryId;
use rangemap::RangeSet;

use crate::fabric::kernel::plan::{BufferUse, LaunchShape, Writes};

/// What an interruption has cost a slice, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Damage {
    /// Nothing that running the slice again would not repair.
    Repairable,
    /// The state that earlier slices left is gone, so the launch must start from its first unit.
    State,
    /// Bytes that the launch needs have been overwritten.
    Inputs,
}

#[derive(Clone)]
pub struct InterruptedSlice<'a> {
    pub shape: &'a LaunchShape,
    pub units: Range<u32>,
    /// Whether it may have changed the only copy of its outputs.
    pub may_have_written: bool,
}

/// Bytes that an interrupted slice may have written.
struct SuspectBytes {
    writer: usize,
    memory: MemoryId,
    ranges: RangeSet<u64>,
}

/// The damage to each of `slices`, which are in the order in which they ran and will run again.
///
/// An accelerator goes on to the next packet after one has failed. So a slice can find its inputs
/// overwritten by a later one, or half written by an earlier one, which repairs them when it runs again.
pub fn assess(slices: &[InterruptedSlice]) -> Vec<Damage> {
    let at_first = suspect_bytes(slices);
    let mut unrepaired = suspect_bytes(slices);
    let mut damages = Vec::new();
    for (index, slice) in slices.iter().enumerate() {
        let buffers = &slice.shape.buffers;
        let has_written =
            |writes| slice.may_have_written && buffers.iter().any(|it| it.writes == writes);
        // A scattering kernel that ran on wrong inputs may have written bytes that a correct run skips.
        let suspects = if has_written(Writes::Scattered) { &at_first } else { &unrepaired };
        if buffers.iter().any(|buffer| buffer.is_input && is_suspect(buffer, suspects)) {
            damages.push(Damage::Inputs);
            continue;
        }
        let has_lost_state = has_written(Writes::State) && slice.units.start > 0;
        damages.push(if has_lost_state { Damage::State } else { Damage::Repairable });
        repair(&mut unrepaired, index, slice);
    }
    damages
}

fn suspect_bytes(slices: &[InterruptedSlice]) -> Vec<SuspectBytes> {
    let mut suspects = Vec::new();
    for (writer, slice) in slices.iter().enumerate().filter(|(_, slice)| slice.may_have_written) {
        for (memory, range) in slice.shape.written_by(&slice.units) {
            if !range.is_empty() {
                suspects.push(SuspectBytes { writer, memory, ranges: RangeSet::from([range]) });
            }
        }
    }
    suspects
}

fn is_suspect(buffer: &BufferUse, suspects: &[SuspectBytes]) -> bool {
    suspects.iter().any(|it| it.memory == buffer.memory && it.ranges.overlaps(&buffer.range))
}

/// Clears the suspicion from the bytes that will be right once slice number `index` has run again.
fn repair(suspects: &mut Vec<SuspectBytes>, index: usize, slice: &InterruptedSlice) {
    suspects.retain(|suspect| suspect.writer != index);
    for buffer in slice.shape.buffers.iter().filter(|buffer| buffer.writes != Writes::Scattered) {
        let Some(range) = buffer.written_by(&slice.units).find(|it| !it.is_empty()) else {
            continue;
        };
        for suspect in suspects.iter_mut().filter(|suspect| suspect.memory == buffer.memory) {
            suspect.ranges.remove(range.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Damage::{Inputs, Repairable, State};
    use super::*;

    /// `x>y` writes each byte of `y` from `x`, `x+y` reduces `x` into `y`, and `x~y` scatters into `y`.
    fn shape(text: &str) -> LaunchShape {
        let &[input, operator, output, ..] = text.as_bytes() else { panic!("{text}") };
        let writes = match operator {
            b'>' => Writes::PerUnit { bytes: 1 },
            b'+' => Writes::State,
            _ => Writes::Scattered,
        };
        let buffer = |name: u8, is_input, writes| {
            BufferUse::new(MemoryId(name.into()), 0..10, is_input, writes)
        };
        let buffers = [buffer(input, true, Writes::Nothing), buffer(output, false, writes)];
        LaunchShape {
            unit_count: 10,
            items_per_unit: 1,
            is_sequential: writes == Writes::State,
            buffers: buffers.into_iter().collect(),
        }
    }

    /// A launch that ends in `?` had not begun, and one that ends in `/` was in its second half.
    #[test]
    fn a_slice_runs_again_unless_what_it_needs_is_beyond_repair() {
        let cases: &[(&str, &[Damage])] = &[
            ("x>y", &[Repairable]),
            ("x>x", &[Inputs]),
            ("x>x?", &[Repairable]),
            ("x>y y>z z>w", &[Repairable; 3]),
            ("x>y y>y", &[Repairable; 2]),
            ("x>y y>x", &[Inputs; 2]),
            ("x>y y>x?", &[Repairable; 2]),
            ("x>x a>b", &[Inputs, Repairable]),
            ("x+y", &[Repairable]),
            ("x+y/", &[State]),
            ("x~y y>z", &[Repairable; 2]),
            ("x~x", &[Inputs]),
            ("x>y y~z", &[Repairable, Inputs]),
            ("x>y y~z?", &[Repairable; 2]),
            ("x~y y>z a>y", &[Repairable, Inputs, Repairable]),
        ];
        for &(ring, expected) in cases {
            let shapes = Vec::from_iter(ring.split(' ').map(|text| (text, shape(text))));
            let slices = shapes.iter().map(|(text, shape)| InterruptedSlice {
                shape,
                units: if text.ends_with('/') { 5..10 } else { 0..10 },
                may_have_written: !text.ends_with('?'),
            });
            assert_eq!(assess(&Vec::from_iter(slices)), expected, "{ring}");
        }
    }
}
