//! Memory that the host shares with accelerators, or with another process.
//!
//! Control words are atomics. Bulk bytes are plain, as in a real board's DRAM: whoever hands a range
//! to the other side does so through a control word, and leaves it alone until it is handed back.
//! An application that races two commands on the same bytes breaks that rule, and OpenCL's too.

#![expect(unsafe_code)]

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::{io, slice};

use memmap2::{MmapOptions, MmapRaw};

use crate::pool;
use crate::span::{HostSpan, SMALL_PAGES_SIZE, use_large_pages};
use crate::volatile::{VolatileSlice, VolatileSliceMut};

pub struct SharedMemory {
    map: Arc<MmapRaw>,
    /// Pages past this were never viewed, and cost nothing.
    written_end: AtomicUsize,
}

impl From<MmapRaw> for SharedMemory {
    fn from(map: MmapRaw) -> Self {
        Self { map: Arc::new(map), written_end: AtomicUsize::new(0) }
    }
}

impl SharedMemory {
    pub fn zeroed(size: u64) -> io::Result<Self> {
        let size = usize::try_from(size).map_err(io::Error::other)?;
        let map = MmapRaw::from(MmapOptions::new().len(size).no_reserve_swap().map_anon()?);
        // Large pages make streaming faster.
        use_large_pages(&map, SMALL_PAGES_SIZE);
        Ok(map.into())
    }

    /// Maps all of a file, which another process may map too.
    pub fn of_file(file: &File) -> io::Result<Self> {
        Ok(MmapRaw::map_raw(file)?.into())
    }

    pub fn mapping(&self) -> HostSpan {
        HostSpan::of_mapping(self.map.clone())
    }

    #[inline]
    pub fn words(&self, offset: u64, count: usize) -> Option<&[AtomicU32]> {
        let range =
            self.within(offset, count.checked_mul(4)?).filter(|_| offset.is_multiple_of(4))?;
        // SAFETY: the range is inside the mapping, which is page-aligned and lives as long as `self`.
        Some(unsafe { slice::from_raw_parts(self.map.as_ptr().add(range.start).cast(), count) })
    }

    /// Asks the processor to fetch the cache line of a byte that this thread will soon write.
    #[inline]
    pub fn prefetch(&self, offset: u64) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch changes nothing that a program can see, and takes any address.
        unsafe {
            let address = self.map.as_ptr().wrapping_add(offset as usize);
            std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, preserves_flags));
        }
        #[cfg(not(target_arch = "x86_64"))]
        let _ = offset;
    }

    /// Borrows some bytes, or returns `None` if they are not all inside the memory.
    #[inline]
    pub fn view(&self, offset: u64, length: usize) -> Option<VolatileSliceMut<'_>> {
        let range = self.within(offset, length)?;
        if self.written_end.load(Relaxed) < range.end {
            self.written_end.fetch_max(range.end, Relaxed);
        }
        // SAFETY: the range is inside the mapping, which is writable and lives as long as `self`.
        Some(unsafe { VolatileSliceMut::new(self.map.as_mut_ptr().add(range.start), length) })
    }

    pub fn read(&self, offset: u64, target: VolatileSliceMut) -> Option<()> {
        pool::copy(target, self.view(offset, target.len())?.read_only());
        Some(())
    }

    pub fn write(&self, offset: u64, source: VolatileSlice) -> Option<()> {
        pool::copy(self.view(offset, source.len())?, source);
        Some(())
    }

    /// Writes one byte at a time. This is for uncached memory, where wider accesses must be aligned.
    pub fn write_bytes(&self, offset: u64, bytes: &[u8]) -> Option<()> {
        for (at, &byte) in self.within(offset, bytes.len())?.zip(bytes) {
            // SAFETY: the byte is inside the mapping, and by the rule above it is the caller's alone.
            unsafe { self.map.as_mut_ptr().add(at).write_volatile(byte) };
        }
        Some(())
    }

    /// Overwrites all that has been written with garbage. No accelerator may be running.
    pub fn scramble(&self) {
        // SAFETY: `written_end` is the end of a checked range, and nobody else uses the memory now.
        unsafe { self.map.as_mut_ptr().write_bytes(0xDB, self.written_end.swap(0, Relaxed)) };
    }

    #[inline]
    fn within(&self, offset: u64, length: usize) -> Option<Range<usize>> {
        let start = usize::try_from(offset).ok()?;
        Some(start..start.checked_add(length).filter(|&end| end <= self.map.len())?)
    }
}
