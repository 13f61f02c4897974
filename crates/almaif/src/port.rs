//! One accelerator's window on its board.

use std::sync::Arc;

use crate::bus::{BoardError, RegisterBus, Window, retry_transient};
use crate::wire::register;

/// How often a read of all ones is repeated. A read that times out gives all ones, even on a healthy bus.
const REREADS: usize = 2;

pub struct Port {
    board: Arc<dyn RegisterBus>,
    region: usize,
    start: u64,
}

impl Port {
    pub fn new(board: Arc<dyn RegisterBus>, region: usize, window: &Window) -> Self {
        Self { board, region, start: window.offset }
    }

    /// A word of all ones is read again, and believed only if it stays so.
    pub fn read(&self, offset: u64, words: &mut [u32]) -> Result<(), BoardError> {
        retry_transient(|| self.board.read_window(self.region, self.start + offset, words))?;
        for (word, offset) in words.chunks_mut(1).zip((self.start + offset..).step_by(4)) {
            for _ in 0..REREADS {
                if *word == [u32::MAX] {
                    retry_transient(|| self.board.read_window(self.region, offset, word))?;
                }
            }
        }
        Ok(())
    }

    pub fn write(&self, offset: u64, words: &[u32]) -> Result<(), BoardError> {
        retry_transient(|| self.board.write_window(self.region, self.start + offset, words))
    }

    /// Unlike the other accesses, this is not repeated after an error, which could run a packet twice.
    pub fn write_runs(&self, runs: &[(u64, &[u32])]) -> Result<(), BoardError> {
        self.board.write_runs(self.region, self.start, runs)
    }

    /// Stops the accelerator, whatever it is doing.
    pub fn reset(&self) -> Result<(), BoardError> {
        self.write(register::COMMAND, &[register::COMMAND_RESET])?;
        // Over PCIe, only a read shows that a write has arrived.
        self.read(register::STATUS, &mut [0])
    }

    /// Like `reset`, but first checks that the logic is an AlmaIF accelerator.
    pub fn reset_if_almaif(&self) -> Result<(), BoardError> {
        let mut version = [0];
        self.read(register::at::VERSION, &mut version)?;
        if version == [register::VERSION] { self.reset() } else { Ok(()) }
    }
}
