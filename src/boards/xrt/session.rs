//! An open card with an image on it. XRT takes no other image until this is dropped.
//!
//! No lock here is held during a register access or a transfer, so those can overlap.

use std::collections::BTreeMap;
use std::sync::Arc;

use bitstream_db::formats::xclbin::{Instance, Xclbin};
use parking_lot::Mutex;

use super::api::{Buffer, Device};
use crate::boards::BoardError;
use crate::boards::card::windows::check_access;

/// XRT allocates whole pages.
const PAGE: u64 = 4096;
/// The largest register window that every release of XRT can reach.
const PORTABLE_WINDOW: u64 = 64 << 10;

pub(super) struct Session {
    device: Arc<Device>,
    uuid: [u8; 16],
    instances: Vec<Instance>,
    /// For each instance, XRT's index of it once a context is open on it.
    contexts: Mutex<Vec<Option<u32>>>,
    memory: Mutex<Memory>,
}

struct Memory {
    /// By address.
    allocations: BTreeMap<u64, Allocation>,
    /// By bank.
    free_bytes: BTreeMap<usize, u64>,
}

struct Allocation {
    buffer: Arc<Buffer>,
    bank: usize,
    size: u64,
}

impl Session {
    pub(super) fn load(
        device: Arc<Device>,
        file: &[u8],
        image: Xclbin,
    ) -> Result<Self, BoardError> {
        if device.load(file, &image)? != image.uuid {
            return Err(BoardError::Failed("XRT reports another image after the load".to_owned()));
        }
        Ok(Self {
            device,
            uuid: image.uuid,
            contexts: Mutex::new(vec![None; image.instances.len()]),
            instances: image.instances,
            memory: Mutex::new(Memory { allocations: BTreeMap::new(), free_bytes: image.banks }),
        })
    }

    pub(super) fn read_registers(
        &self,
        instance: usize,
        offset: u32,
        words: &mut [u32],
    ) -> Result<(), BoardError> {
        let index = self.context(instance, offset, words.len())?;
        for (word, offset) in words.iter_mut().zip((offset..).step_by(4)) {
            *word =
                self.device.read(index, offset).map_err(|error| self.explain(instance, error))?;
        }
        Ok(())
    }

    pub(super) fn write_registers(
        &self,
        instance: usize,
        offset: u32,
        words: &[u32],
    ) -> Result<(), BoardError> {
        let index = self.context(instance, offset, words.len())?;
        for (&word, offset) in words.iter().zip((offset..).step_by(4)) {
            self.device
                .write(index, offset, word)
                .map_err(|error| self.explain(instance, error))?;
        }
        Ok(())
    }

    /// Checks an access of `count` words to an instance, and returns XRT's index of the instance.
    fn context(&self, instance: usize, offset: u32, count: usize) -> Result<u32, BoardError> {
        let described = self.instances.get(instance).ok_or(BoardError::Lost)?;
        check_access(described.window_size.min(1 << 31), offset.into(), count)?;
        let mut contexts = self.contexts.lock();
        let index = match contexts[instance] {
            Some(index) => index,
            None => self.device.open_context(&self.uuid, &described.name)?,
        };
        contexts[instance] = Some(index);
        Ok(index)
    }

    /// Adds the likely cause to the error of a register access.
    fn explain(&self, instance: usize, error: BoardError) -> BoardError {
        let size = self.instances[instance].window_size;
        if size <= PORTABLE_WINDOW {
            return error;
        }
        BoardError::Refused(format!(
            "the image: its register window has {} KiB, and XRT 2.14 to 2.17 take at most 64 KiB. \
             Build it again, or use another release of XRT ({error})",
            size >> 10
        ))
    }

    pub(super) fn reserve(&self, bank: usize, size: u64) -> Result<Option<u64>, BoardError> {
        let size = size.next_multiple_of(PAGE);
        let Memory { allocations, free_bytes } = &mut *self.memory.lock();
        // Asking for more than is free would make XRT print an error.
        let Some(free) = free_bytes.get_mut(&bank).filter(|free| **free >= size) else {
            return Ok(None);
        };
        let Some((buffer, address)) = self.device.allocate(bank, size) else { return Ok(None) };
        let before = allocations.range(..address.saturating_add(size)).next_back();
        if before.is_some_and(|(start, other)| start + other.size > address) {
            return Err(BoardError::Failed(format!(
                "XRT gave two buffers the address {address:#x}"
            )));
        }
        *free -= size;
        allocations.insert(address, Allocation { buffer: Arc::new(buffer), bank, size });
        Ok(Some(address))
    }

    pub(super) fn release(&self, address: u64) {
        let mut memory = self.memory.lock();
        if let Some(Allocation { bank, size, .. }) = memory.allocations.remove(&address) {
            *memory.free_bytes.entry(bank).or_default() += size;
        }
    }

    /// Finds the buffer that holds a range of addresses, and the range's offset in it.
    pub(super) fn buffer(
        &self,
        address: u64,
        length: usize,
    ) -> Result<(Arc<Buffer>, usize), BoardError> {
        match self.memory.lock().allocations.range(..=address).next_back() {
            Some((start, found)) if address - start + length as u64 <= found.size => {
                Ok((found.buffer.clone(), (address - start) as usize))
            }
            _ => Err(BoardError::Refused(format!("an access at {address:#x}, in no buffer"))),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.memory.get_mut().allocations.clear();
        for &index in self.contexts.get_mut().iter().flatten() {
            self.device.close_context(&self.uuid, index);
        }
    }
}
