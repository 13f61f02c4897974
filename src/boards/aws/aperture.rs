//! Board memory through BAR4, for F2, which has no DMA engine.
//!
//! After an access times out, the shell answers reads with all ones and drops writes, for 4 ms or for
//! good. Either looks like data, so each piece is followed by a read of a word that is known.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;
use std::thread;
use std::time::{Duration, Instant};

use almaif::wire;

use super::api::Bar;
use crate::boards::BoardError;

/// The bytes at the start of board memory that are reserved for the known word.
pub(super) const RESERVED: u64 = 4096;
const KNOWN: u64 = 0x616C_6D61_636C_5A0F;
/// The sizes of the pieces, which are chosen so that each takes far less time than the shortest outage.
const READ_PIECE: usize = 1 << 10;
const WRITE_PIECE: usize = 16 << 10;
const OUTAGE: Duration = Duration::from_millis(4);
const MOST_OUTAGES: usize = 3;
const MOST_ATTEMPTS: usize = 50;

pub(super) struct Aperture {
    bar: Bar,
    known_at: u64,
}

impl Aperture {
    pub(super) fn new(bar: Bar, known_at: u64) -> Result<Self, BoardError> {
        let aperture = Self { bar, known_at };
        aperture.write(known_at, &KNOWN.to_le_bytes())?;
        Ok(aperture)
    }

    pub(super) fn write(&self, address: u64, bytes: &[u8]) -> Result<(), BoardError> {
        let mut pieces = bytes.chunks(WRITE_PIECE).zip((address..).step_by(WRITE_PIECE));
        pieces.try_for_each(|(piece, address)| {
            let (head, rest) =
                piece.split_at((address.wrapping_neg() as usize % 4).min(piece.len()));
            let (body, tail) = rest.split_at(rest.len() / 4 * 4);
            let (body_at, mut words) = (address + head.len() as u64, wire::words_of(body));
            self.confirmed(|| {
                let mut odd = head
                    .iter()
                    .zip(address..)
                    .chain(tail.iter().zip(body_at + body.len() as u64..));
                odd.try_for_each(|(&byte, address)| self.bar.write_byte(address, byte))?;
                if words.is_empty() { Ok(()) } else { self.bar.write_burst(body_at, &mut words) }
            })
        })
    }

    pub(super) fn read(&self, address: u64, bytes: &mut [u8]) -> Result<(), BoardError> {
        let mut words = [[0; 8]; READ_PIECE / 8 + 1];
        for (piece, address) in bytes.chunks_mut(READ_PIECE).zip((address..).step_by(READ_PIECE)) {
            let skip = address as usize % 8;
            let words = &mut words[..(skip + piece.len()).div_ceil(8)];
            self.confirmed(|| {
                for (word, at) in words.iter_mut().zip((address - skip as u64..).step_by(8)) {
                    *word = self.bar.read_wide(at)?.to_le_bytes();
                }
                Ok(())
            })?;
            piece.copy_from_slice(&words.as_flattened()[skip..][..piece.len()]);
        }
        Ok(())
    }

    fn confirmed(
        &self,
        mut access: impl FnMut() -> Result<(), BoardError>,
    ) -> Result<(), BoardError> {
        let mut outages = 0;
        for _ in 0..MOST_ATTEMPTS {
            let start = Instant::now();
            access()?;
            // Combined writes leave the processor only after a fence.
            fence(SeqCst);
            match self.bar.read_wide(self.known_at)? {
                // If the piece took longer, a whole outage could have passed while this thread was not
                // running.
                KNOWN if start.elapsed() < OUTAGE => return Ok(()),
                KNOWN => {}
                _ if outages == MOST_OUTAGES => return Err(BoardError::Lost),
                _ => {
                    outages += 1;
                    thread::sleep(2 * OUTAGE);
                }
            }
        }
        Err(BoardError::Failed("BAR4 is too slow to tell its timeouts from data".to_owned()))
    }
}
