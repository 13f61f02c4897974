//! The source or target of a copy, in a form that any thread can use without the engine's lock.

use std::ops::Range;

use almacl_device::{Fault, HostSpan};
use almacl_host::{OutOfHostMemory, VolatileSlice, VolatileSliceMut};
use almaif::{BoardError, retry_transient};

use super::byte_set::{ByteSet, Ranges};
use crate::boards::Board;

/// The most bytes that pass through a temporary buffer at once. Every fill pattern's size divides it.
pub const CHUNK: u64 = 256 << 10;

pub enum Endpoint {
    /// Board memory, from this address on.
    Board(u64),
    Host(HostSpan),
    /// These bytes, repeated without end. It can only be read.
    Pattern(Vec<u8>),
    Split(Box<Split>),
}

/// A buffer of which some bytes are on the board.
pub struct Split {
    address: u64,
    on_board: ByteSet,
    /// Where the other bytes are.
    rest: Endpoint,
}

impl Split {
    /// Calls `access` for each part of the `length` bytes at `offset`, with the place of that part.
    fn try_for_each_part(
        &self,
        offset: u64,
        length: usize,
        access: impl Fn(&Endpoint, Range<u64>) -> Result<(), BoardError>,
    ) -> Result<(), BoardError> {
        let range = offset..offset + length as u64;
        for part in self.on_board.parts_in(&range) {
            access(&Endpoint::Board(self.address), part)?;
        }
        self.on_board.gaps_in(&range).into_iter().try_for_each(|gap| access(&self.rest, gap))
    }
}

impl Endpoint {
    pub fn split(address: u64, on_board: Ranges, rest: Self) -> Self {
        Self::Split(Box::new(Split { address, on_board: on_board.into_iter().collect(), rest }))
    }

    /// Whether any of its bytes are in board memory.
    pub fn is_on_board(&self) -> bool {
        matches!(self, Self::Board(_) | Self::Split(_))
    }

    /// Whether any of its bytes are in host memory.
    pub fn is_on_host(&self) -> bool {
        match self {
            Self::Host(_) => true,
            Self::Split(split) => split.rest.is_on_host(),
            Self::Board(_) | Self::Pattern(_) => false,
        }
    }

    /// Fills `target` from `offset` on. A pattern always starts with its first byte.
    pub fn read(
        &self,
        board: &dyn Board,
        offset: u64,
        target: VolatileSliceMut,
    ) -> Result<(), BoardError> {
        let length = target.len() as u64;
        match self {
            Self::Board(address) => {
                retry_transient(|| board.read_memory(address + offset, target))?
            }
            Self::Host(span) => target.copy_from(span.view(offset..offset + length)),
            Self::Pattern(pattern) => repeat(pattern, target),
            Self::Split(split) => {
                split.try_for_each_part(offset, target.len(), |place, part| {
                    place.read(
                        board,
                        part.start,
                        target.part(part.start - offset..part.end - offset),
                    )
                })?
            }
        }
        Ok(())
    }

    pub fn write(
        &self,
        board: &dyn Board,
        offset: u64,
        source: VolatileSlice,
    ) -> Result<(), BoardError> {
        match self {
            Self::Board(address) => {
                retry_transient(|| board.write_memory(address + offset, source))?
            }
            Self::Host(span) => {
                span.view_mut(offset..offset + source.len() as u64).copy_from(source)
            }
            Self::Pattern(_) => unreachable!("a pattern is never a target"),
            Self::Split(split) => {
                split.try_for_each_part(offset, source.len(), |place, part| {
                    place.write(
                        board,
                        part.start,
                        source.part(part.start - offset..part.end - offset),
                    )
                })?
            }
        }
        Ok(())
    }

    /// Copies `range` to `offset` in `target`. `bounce` is a temporary buffer, which starts empty and may
    /// be passed again for the same source.
    pub fn copy_to(
        &self,
        board: &dyn Board,
        range: Range<u64>,
        (target, offset): (&Self, u64),
        bounce: &mut Vec<u8>,
    ) -> Result<(), BoardError> {
        let length = range.end - range.start;
        if let Self::Host(span) = self {
            return target.write(board, offset, span.view(range));
        }
        if let Self::Host(span) = target {
            return self.read(board, range.start, span.view_mut(offset..offset + length));
        }
        for chunk in chunks(0..length) {
            let size = (chunk.end - chunk.start) as usize;
            let has_pattern_already = matches!(self, Self::Pattern(_)) && bounce.len() >= size;
            if !has_pattern_already {
                bounce.resize(size, 0);
                self.read(board, range.start + chunk.start, bounce.as_mut_slice().into())?;
            }
            target.write(board, offset + chunk.start, bounce[..size].into())?;
        }
        Ok(())
    }
}

/// Fills `target`, whose length is a multiple of the pattern's.
fn repeat(pattern: &[u8], target: VolatileSliceMut) {
    if let [byte] = pattern {
        return target.fill(*byte);
    }
    let block = pattern.repeat(target.len().min(CHUNK as usize) / pattern.len());
    for chunk in chunks(0..target.len() as u64) {
        let part = target.part(chunk);
        part.copy_from(&block[..part.len()]);
    }
}

/// Cuts a range into pieces that suit a temporary buffer.
pub fn chunks(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let end = range.end;
    range.step_by(CHUNK as usize).map(move |start| start..end.min(start + CHUNK))
}

/// A vector of zeros, or an error where `vec!` would abort the process.
pub fn zeroed_vec(size: u64) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size as usize).map_err(|_| OutOfHostMemory(size))?;
    bytes.resize(size as usize, 0);
    Ok(bytes)
}
