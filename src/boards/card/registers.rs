//! Mapped registers, which take nothing but aligned 32-bit accesses.

#![expect(unsafe_code)]

use std::fs::File;
use std::io;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use memmap2::{MmapOptions, MmapRaw};

use crate::boards::BoardError;

/// How often a status is read before the card counts as lost. One read can time out on a healthy bus.
pub const STATUS_READS: usize = 3;

pub struct Registers {
    map: MmapRaw,
    /// Where offset 0 is in the mapping.
    start: usize,
}

impl Registers {
    /// Maps `file` from `file_offset`. The registers begin `start` bytes into the mapping.
    pub fn map(file: &File, file_offset: u64, start: u64, size: u64) -> io::Result<Self> {
        let length = usize::try_from(start.saturating_add(size)).map_err(io::Error::other)?;
        if !(file_offset | start).is_multiple_of(4) {
            return Err(io::Error::other("the registers are not aligned"));
        }
        let map = MmapOptions::new().offset(file_offset).len(length).map_raw(file)?;
        Ok(Self { map, start: start as usize })
    }

    pub fn read(&self, offset: u64, words: &mut [u32]) -> Result<(), BoardError> {
        let first = self.locate(offset, words.len())?;
        for (index, word) in words.iter_mut().enumerate() {
            // SAFETY: `locate` has checked that the word is aligned and inside the mapping.
            *word = u32::from_le(unsafe { first.add(index).read_volatile() });
        }
        // A register may announce results in shared memory, so later reads must not move before this one.
        fence(SeqCst);
        Ok(())
    }

    pub fn write(&self, offset: u64, words: &[u32]) -> Result<(), BoardError> {
        let first = self.locate(offset, words.len())?;
        fence(SeqCst);
        for (index, word) in words.iter().enumerate() {
            // SAFETY: as above.
            unsafe { first.add(index).write_volatile(word.to_le()) };
        }
        Ok(())
    }

    /// Reads a register that never holds all ones. A card that is gone reads as all ones, so that is an
    /// error.
    pub fn status(&self, offset: u64) -> Result<u32, BoardError> {
        for _ in 0..STATUS_READS {
            let mut word = [0];
            self.read(offset, &mut word)?;
            if word != [u32::MAX] {
                return Ok(word[0]);
            }
        }
        Err(BoardError::Lost)
    }

    fn locate(&self, offset: u64, count: usize) -> Result<*mut u32, BoardError> {
        super::windows::check_access((self.map.len() - self.start) as u64, offset, count)?;
        Ok(self.map.as_mut_ptr().wrapping_add(self.start + offset as usize).cast())
    }
}
