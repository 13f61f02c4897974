//! Contiguous memory from u-dma-buf, mapped with the cache on.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;

use almacl_device::ALIGNMENT;
use almacl_host::{HostSpan, SharedMemory};
use almacl_host::{VolatileSlice, VolatileSliceMut};
use memmap2::MmapOptions;

use crate::boards::card::machine::{self, NodeError};
use crate::boards::{BoardError, Mappable};

const CLASSES: [&str; 2] = ["/sys/class/u-dma-buf", "/sys/class/udmabuf"];
/// The most of a pool that is used, because a cache sync gives its offset and its size in 32 bits each.
const MAX_SIZE: u64 = (1 << 32) - 4096;
const TO_DEVICE: u64 = 1;
const FROM_DEVICE: u64 = 2;

pub(super) struct Pool {
    pub addresses: Range<u64>,
    memory: SharedMemory,
    /// `None` if the hardware keeps the cache coherent.
    cache_control: Option<CacheControl>,
}

struct CacheControl {
    folder: PathBuf,
    for_device: File,
    for_cpu: File,
    /// A second mapping of the pool, which bypasses the cache.
    uncached: SharedMemory,
}

/// Each pool's sysfs folder.
pub(super) fn all() -> Vec<PathBuf> {
    CLASSES.iter().flat_map(|class| machine::list(&machine::path(class), "")).collect()
}

impl Pool {
    pub(super) fn open(folder: PathBuf) -> Result<Self, NodeError> {
        let number = |name| machine::read_number(&folder.join(name));
        let (start, size) =
            (number("phys_addr")?, number("size")?.min(MAX_SIZE) / ALIGNMENT * ALIGNMENT);
        let path = machine::path("/dev").join(machine::name_of(&folder));
        let map = |flags| {
            let map = MmapOptions::new().len(size as usize).map_raw(&machine::open(&path, flags)?);
            map.map(SharedMemory::from).map_err(NodeError::at(&path))
        };
        // Only in these modes does O_SYNC choose whether a mapping is cached. The main mapping must be
        // cached, because the C library's copies fault on uncached memory.
        if !(1..=3).contains(&number("sync_mode")?) {
            return Err(NodeError::at(&folder.join("sync_mode"))(io::Error::other(
                "it must be 1, 2 or 3",
            )));
        }
        let (memory, open) = (map(0)?, |name| machine::open(&folder.join(name), 0));
        let cache_control = match number("dma_coherent") {
            Ok(1) => None,
            _ => Some(CacheControl {
                for_device: open("sync_for_device")?,
                for_cpu: open("sync_for_cpu")?,
                uncached: map(libc::O_SYNC)?,
                folder,
            }),
        };
        Ok(Self { addresses: start..start.saturating_add(size), memory, cache_control })
    }

    pub(super) fn read(&self, address: u64, bytes: VolatileSliceMut) -> Result<(), BoardError> {
        self.give_to_host(address..address + bytes.len() as u64)?;
        self.memory.read(address - self.addresses.start, bytes).ok_or(BoardError::Lost)
    }

    pub(super) fn write(&self, address: u64, bytes: VolatileSlice) -> Result<(), BoardError> {
        let offset = self.locate(&(address..address + bytes.len() as u64))?.start;
        let (mut body, mut body_at) = (bytes, offset);
        // A partial cache line bypasses the cache, since an accelerator may be writing the rest of that line.
        if let Some(CacheControl { uncached, .. }) = &self.cache_control {
            let length = bytes.len() as u64;
            let head_end = (offset.wrapping_neg() % ALIGNMENT).min(length);
            let tail_start = length - (length - head_end) % ALIGNMENT;
            body = bytes.part(head_end..tail_start);
            body_at += head_end;
            let tail = bytes.part(tail_start..length).to_vec();
            uncached
                .write_bytes(offset, &bytes.part(0..head_end).to_vec())
                .and(uncached.write_bytes(offset + tail_start, &tail))
                .ok_or(BoardError::Lost)?;
        }
        self.memory.write(body_at, body).ok_or(BoardError::Lost)?;
        let start = self.addresses.start + body_at;
        self.give_to_board(start..start + body.len() as u64)
    }

    /// Converts board addresses to offsets in the pool.
    fn locate(&self, range: &Range<u64>) -> Result<Range<u64>, BoardError> {
        let Range { start, end } = self.addresses;
        if range.start < start || range.end > end {
            return Err(BoardError::Refused(format!(
                "an access to {range:x?}, outside its memory"
            )));
        }
        Ok(range.start - start..range.end - start)
    }

    /// Synchronizes the cache for a range. The whole command is one write, so that threads cannot mix their
    /// ranges.
    fn sync(&self, range: Range<u64>, direction: u64) -> Result<(), BoardError> {
        let range = self.locate(&range)?;
        fence(SeqCst);
        let Some(CacheControl { folder, for_device, for_cpu, .. }) =
            self.cache_control.as_ref().filter(|_| !range.is_empty())
        else {
            return Ok(());
        };
        let start = range.start / ALIGNMENT * ALIGNMENT;
        let size = range.end.next_multiple_of(ALIGNMENT) - start;
        let command = format!("{:#018x}", start << 32 | size | direction << 2 | 1);
        let file = if direction == TO_DEVICE { for_device } else { for_cpu };
        Ok(file.write_all_at(command.as_bytes(), 0).map_err(NodeError::at(folder))?)
    }
}

impl Mappable for Pool {
    fn mapping(&self) -> HostSpan {
        self.memory.mapping()
    }

    fn give_to_host(&self, range: Range<u64>) -> Result<(), BoardError> {
        self.sync(range, FROM_DEVICE)
    }

    fn give_to_board(&self, range: Range<u64>) -> Result<(), BoardError> {
        self.sync(range, TO_DEVICE)
    }
}
