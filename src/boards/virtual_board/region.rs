//! A loaded region as the host sees it: a window with AlmaIF's registers and memories.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use almacl_host::SharedMemory;
use almacl_host::guest;
use almacl_host::sync::thread::JoinHandle;
use almaif::wire::register;

use super::bus::{Bus, load, store};
use super::card::{Card, violation};
use super::image::Contents;
use super::processor::Processor;
use crate::boards::BoardError;

pub(super) struct Region {
    processor: Arc<Processor>,
    /// `None` while the processor is in reset.
    thread: Option<JoinHandle<()>>,
}

impl Region {
    /// Makes a region that is in reset, with garbage in the memories that the driver must set up.
    pub(super) fn new(
        card: &Arc<Card>,
        index: usize,
        contents: Contents,
    ) -> Result<Self, BoardError> {
        let settings = &card.settings;
        let addresses = settings.window(index);
        let window = SharedMemory::zeroed(addresses.end - addresses.start)
            .map_err(|error| BoardError::Failed(format!("no memory for the region: {error}")))?;
        let garbage_end = settings.data().start + 2 * register::FIRMWARE_CONSTANTS_SIZE;
        let garbage = window.words(register::SPACE, (garbage_end - register::SPACE) as usize / 4);
        for cell in garbage.unwrap_or_default() {
            cell.store(0xDBDB_DBDB, Relaxed);
        }
        let identity: Vec<_> = settings.identity(index).encode().map(u32::to_le_bytes).concat();
        window.write(register::IDENTITY, identity[..].into());
        Ok(Self {
            processor: Arc::new(Processor::new(Bus::new(card.clone(), index, window), contents)),
            thread: None,
        })
    }

    pub(super) fn read(&self, offset: u64, words: &mut [u32]) -> Result<(), BoardError> {
        if offset == register::PROGRESS && self.processor.bus.is_in_compiled_code() {
            self.processor.bus.note_progress();
        }
        for (cell, word) in self.cells(offset, words.len())?.iter().zip(&mut *words) {
            *word = load(cell);
        }
        if let (register::STATUS, Some(status)) = (offset, words.first_mut()) {
            *status = match (&self.thread, self.processor.bus.is_paused()) {
                (None, _) => register::STATUS_STALLED | register::STATUS_IN_RESET,
                (_, true) => register::STATUS_STALLED | register::STATUS_PAUSED,
                (_, false) => 0,
            };
        }
        Ok(())
    }

    pub(super) fn write(&mut self, offset: u64, words: &[u32]) -> Result<(), BoardError> {
        let configuration = self.processor.bus.card.settings.configuration();
        match (offset, words) {
            (register::COMMAND, [register::COMMAND_RESET]) => self.reset(),
            (register::COMMAND, [register::COMMAND_PAUSE]) => self.processor.bus.set_paused(true),
            (register::COMMAND, [register::COMMAND_RUN]) => self.run()?,
            (..register::SPACE, _) => {
                return Err(refuse(format!("a bad write to register {offset:#x}")));
            }
            _ if self.thread.is_some() && configuration.contains(&offset) => {
                return Err(refuse("firmware written outside reset".to_owned()));
            }
            _ => {
                for (cell, word) in self.cells(offset, words.len())?.iter().zip(words) {
                    store(cell, *word);
                }
            }
        }
        Ok(())
    }

    pub(super) fn is_busy(&self) -> bool {
        self.thread.is_some() && self.processor.is_busy()
    }

    fn run(&mut self) -> Result<(), BoardError> {
        self.processor.bus.set_paused(false);
        if self.thread.is_none() {
            self.processor.bus.set_reset(false);
            let processor = self.processor.clone();
            let thread = guest::spawn("region", move || processor.run()).map_err(|error| {
                BoardError::Failed(format!("no thread for the region: {error}"))
            })?;
            self.thread = Some(thread);
        }
        Ok(())
    }

    /// Stops the processor. As with a hardware reset, no access follows once this returns.
    fn reset(&mut self) {
        self.processor.bus.set_reset(true);
        self.wake();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }

    /// Wakes the processor, which may otherwise not notice the host's writes.
    pub(super) fn wake(&self) {
        self.processor.bus.doorbell.ring_if_armed();
    }

    fn cells(&self, offset: u64, count: usize) -> Result<&[AtomicU32], BoardError> {
        (self.processor.bus.window.words(offset, count)).ok_or_else(|| {
            refuse(format!("an access to {count} words at {offset:#x}, which is not in the window"))
        })
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        self.reset();
    }
}

pub(super) fn refuse(what: String) -> BoardError {
    BoardError::Refused(violation(what))
}
