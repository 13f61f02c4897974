//! Host memory of the driver's own.

use crate::span::{HostSpan, OutOfHostMemory};

pub struct HostMemory(HostSpan);

impl HostMemory {
    pub fn zeroed(size: u64) -> Result<Self, OutOfHostMemory> {
        HostSpan::zeroed(size).map(Self)
    }

    pub fn bytes(&self) -> &[u8] {
        self.0.bytes(0..self.0.size())
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.0.bytes_mut(0..self.0.size())
    }

    pub fn span(&self) -> HostSpan {
        self.0.clone()
    }
}
