//! An open card with an image on it, and all that must be let go before the next.

use std::collections::BTreeMap;

use bitstream_db::formats::xclbin::Xclbin;

use super::api::{Buffer, Device};
use crate::boards::BoardError;
use crate::boards::card::windows::check_access;

/// XRT hands out whole pages.
const PAGE: u64 = 4096;

pub(super) struct Session {
    /// By address. Before `device`, since they must be dropped first.
    buffers: BTreeMap<u64, Held>,
    device: Device,
    /// Its banks' sizes are what is left of them.
    image: Xclbin,
    /// For each instance: XRT's index, once it has a context.
    contexts: Vec<Option<u32>>,
}

struct Held {
    buffer: Buffer,
    bank: usize,
    size: u64,
}

impl Session {
    pub(super) fn load(device: Device, file: &[u8], image: Xclbin) -> Result<Self, BoardError> {
        if device.load(file, &image)? != image.uuid {
            return Err(BoardError::Failed("XRT reports another image after the load".to_owned()));
        }
        Ok(Self {
            buffers: BTreeMap::new(),
            contexts: vec![None; image.instances.len()],
            device,
            image,
        })
    }

    pub(super) fn device(&self) -> &Device {
        &self.device
    }

    /// XRT's index for `count` words of an instance's window.
    pub(super) fn context(
        &mut self,
        instance: usize,
        offset: u32,
        count: usize,
    ) -> Result<u32, BoardError> {
        let described = self.image.instances.get(instance).ok_or(BoardError::Lost)?;
        check_access(described.window_size.min(u32::MAX.into()), offset.into(), count)?;
        let index = match self.contexts[instance] {
            Some(index) => index,
            None => self.device.open_context(&self.image.uuid, &described.name)?,
        };
        Ok(*self.contexts[instance].insert(index))
    }

    pub(super) fn reserve(&mut self, bank: usize, size: u64) -> Result<Option<u64>, BoardError> {
        let size = size.next_multiple_of(PAGE);
        // Asking for what cannot be had would make XRT print an error.
        let Some(left) = self.image.banks.get_mut(&bank).filter(|left| **left >= size) else {
            return Ok(None);
        };
        let Some((buffer, address)) = self.device.allocate(bank, size) else { return Ok(None) };
        let before = self.buffers.range(..address.saturating_add(size)).next_back();
        if before.is_some_and(|(start, held)| start + held.size > address) {
            return Err(BoardError::Failed(format!(
                "XRT gave two buffers the address {address:#x}"
            )));
        }
        *left -= size;
        self.buffers.insert(address, Held { buffer, bank, size });
        Ok(Some(address))
    }

    pub(super) fn release(&mut self, address: u64) {
        if let Some(Held { bank, size, .. }) = self.buffers.remove(&address) {
            *self.image.banks.entry(bank).or_default() += size;
        }
    }

    /// The buffer that holds a range of addresses, and the range's offset in it.
    pub(super) fn buffer(
        &self,
        address: u64,
        length: usize,
    ) -> Result<(&Buffer, usize), BoardError> {
        match self.buffers.range(..=address).next_back() {
            Some((start, held)) if address - start + length as u64 <= held.size => {
                Ok((&held.buffer, (address - start) as usize))
            }
            _ => Err(BoardError::Refused(format!("an access at {address:#x}, in no buffer"))),
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        for &index in self.contexts.iter().flatten() {
            self.device.close_context(&self.image.uuid, index);
        }
    }
}
