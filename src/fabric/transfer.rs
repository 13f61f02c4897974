//! Reads, writes, copies, fills and maps.

use std::time::Instant;

use super::memory::{Memory, chunks};
use crate::device::{Fault, Transfer};
use crate::guest;

pub(super) fn perform(memory: &mut Memory, transfer: &Transfer) -> Result<(), Fault> {
    let start = Instant::now();
    let (name, bytes, outcome) = match *transfer {
        Transfer::Write { from: (host, from), to: (id, to), extent } => {
            let mut rows = from.rows(extent).zip(to.rows(extent));
            let write = || {
                rows.try_for_each(|(from, to)| {
                    host.read(from, |bytes| memory.write(id, to.start, bytes))
                })
            };
            ("write", extent.iter().product(), guest::touch_application(write))
        }
        Transfer::Read { from: (id, from), to: (host, to), extent } => {
            let mut rows = from.rows(extent).zip(to.rows(extent));
            let read = || {
                rows.try_for_each(|(from, to)| {
                    host.write(to, |bytes| memory.read(id, from.start, bytes))
                })
            };
            ("read", extent.iter().product(), guest::touch_application(read))
        }
        Transfer::Copy { from: (source, from), to: (target, to), extent } => {
            let mut bounce = Vec::new();
            let outcome = from.rows(extent).zip(to.rows(extent)).try_for_each(|(from, to)| {
                chunks(0..extent[0]).try_for_each(|(offset, length)| {
                    bounce.resize(length, 0);
                    memory.read(source, from.start + offset, &mut bounce)?;
                    memory.write(target, to.start + offset, &bounce)
                })
            });
            ("copy", extent.iter().product(), outcome)
        }
        Transfer::Fill { memory: id, ref range, ref pattern } => {
            let longest = chunks(range.clone()).next().map_or(0, |(_, length)| length);
            let tile = pattern.repeat(longest / pattern.len());
            let outcome = chunks(range.clone())
                .try_for_each(|(offset, length)| memory.write(id, offset, &tile[..length]));
            ("fill", range.end - range.start, outcome)
        }
        Transfer::Map { memory: id, ref range, discards } => {
            ("map", range.end - range.start, memory.map(id, range, discards))
        }
        Transfer::Unmap { memory: id, ref written, .. } => {
            ("unmap", written.end - written.start, memory.unmap(id, written))
        }
    };
    memory.record(name, start, bytes);
    outcome.map_err(|fault| fault.during(format!("a {name} of {bytes} bytes failed")))
}
