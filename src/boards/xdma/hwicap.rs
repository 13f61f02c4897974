//! AXI HWICAP, the configuration port as registers.

use bitstream_db::formats::bit::Words;

use crate::boards::BoardError;
use crate::boards::card::registers::Registers;
use crate::boards::card::wait_until;

pub(super) const SIZE: u64 = 0x200;
const WRITE_FIFO: u64 = 0x100;
const CONTROL: u64 = 0x10C;
const STATUS: u64 = 0x110;
const VACANCY: u64 = 0x114;
const START_WRITE: u32 = 1 << 0;
const RESET: u32 = 1 << 3;
const DONE: u32 = 1 << 0;
const MAX_VACANCY: u32 = 1024;

pub(super) struct Hwicap<'a> {
    pub bar: &'a Registers,
    pub base: u64,
}

impl Hwicap<'_> {
    /// Sends a bitstream. Success means only that HWICAP has taken the words, not that the FPGA has accepted
    /// them.
    pub(super) fn send(&self, words: Words) -> Result<(), BoardError> {
        self.write(CONTROL, RESET)?;
        self.write(CONTROL, 0)?;
        self.await_done()?;
        let mut words = words.values();
        while words.len() > 0 {
            // A full FIFO drops words silently, so only as many are written as it has room for.
            let mut vacancy = 0;
            wait_until("HWICAP has room", || {
                vacancy = self.read(VACANCY)?;
                Ok((1..=MAX_VACANCY).contains(&vacancy))
            })?;
            words
                .by_ref()
                .take(vacancy as usize)
                .try_for_each(|word| self.write(WRITE_FIFO, word))?;
            self.write(CONTROL, START_WRITE)?;
            wait_until("HWICAP has emptied its FIFO", || {
                Ok(self.read(CONTROL)? & START_WRITE == 0)
            })?;
        }
        self.await_done()
    }

    pub(super) fn is_there(&self) -> bool {
        self.read(STATUS).is_ok()
    }

    fn await_done(&self) -> Result<(), BoardError> {
        wait_until("HWICAP is done", || Ok(self.read(STATUS)? & DONE != 0))
    }

    fn read(&self, register: u64) -> Result<u32, BoardError> {
        self.bar.status(self.base + register)
    }

    fn write(&self, register: u64, word: u32) -> Result<(), BoardError> {
        self.bar.write(self.base + register, &[word])
    }
}
