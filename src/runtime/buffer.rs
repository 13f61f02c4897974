//! Buffers and sub-buffers: their flags, their place in a storage, and their maps.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use almacl_device::{ALIGNMENT, Error, Fault, HostSpan, MemoryId, Result, View, ensure};
use almacl_host::sync::Mutex;
use opencl_sys as cl;

use super::callbacks::Destructors;
use super::commands::StorageOwner;
use super::context::Context;
use super::handle::{self, Handle};
use super::memory::Storage;

const DEVICE_ACCESS: cl::cl_mem_flags =
    cl::CL_MEM_READ_WRITE | cl::CL_MEM_WRITE_ONLY | cl::CL_MEM_READ_ONLY;
const HOST_ACCESS: cl::cl_mem_flags =
    cl::CL_MEM_HOST_WRITE_ONLY | cl::CL_MEM_HOST_READ_ONLY | cl::CL_MEM_HOST_NO_ACCESS;
const HOST_POINTER: cl::cl_mem_flags =
    cl::CL_MEM_USE_HOST_PTR | cl::CL_MEM_ALLOC_HOST_PTR | cl::CL_MEM_COPY_HOST_PTR;

pub struct Buffer {
    handle: Handle,
    pub destructors: Destructors,
    pub context: Arc<Context>,
    pub flags: cl::cl_mem_flags,
    /// The properties that the application gave, with their terminating zero.
    pub properties: Vec<cl::cl_mem_properties>,
    /// This buffer's bytes within its storage.
    pub window: Range<u64>,
    /// A buffer shares it with its sub-buffers.
    pub(super) storage: Arc<Storage>,
    pub parent: Option<Arc<Buffer>>,
    /// The maps that have not been unmapped, by their address.
    maps: Mutex<HashMap<usize, Vec<Map>>>,
}

pub struct Map {
    /// The range of the storage that the host may write, which may be empty.
    pub(super) writable: Range<u64>,
    /// `None` for a map of the copy on the host.
    pub(super) in_place: Option<MappedView>,
}

/// A device's own memory, which a map uses in place.
pub(super) struct MappedView {
    pub memory: MemoryId,
    pub view: View,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HostUse {
    Read,
    Write,
}

impl Buffer {
    /// Makes a buffer. `contents` are copied or used in place, as the flags say.
    pub fn new(
        context: Arc<Context>,
        flags: cl::cl_mem_flags,
        size: u64,
        contents: Option<HostSpan>,
        properties: Vec<cl::cl_mem_properties>,
    ) -> Result<Arc<Self>> {
        Self::check_flags(flags)?;
        let limit = context
            .devices
            .iter()
            .map(|device| device.backend.info().max_allocation)
            .max()
            .unwrap_or(0);
        ensure!(
            (1..=limit).contains(&size),
            cl::CL_INVALID_BUFFER_SIZE,
            "a buffer has 1 to {limit} bytes, not {size}"
        );
        ensure!(
            contents.is_some()
                == (flags & (cl::CL_MEM_USE_HOST_PTR | cl::CL_MEM_COPY_HOST_PTR) != 0),
            cl::CL_INVALID_HOST_PTR,
            "a host pointer goes with CL_MEM_USE_HOST_PTR or CL_MEM_COPY_HOST_PTR, and they with one"
        );
        let host = match contents {
            Some(given) if flags & cl::CL_MEM_COPY_HOST_PTR != 0 => {
                let copy = HostSpan::zeroed(size).map_err(Fault::from)?;
                copy.view_mut(0..size).copy_from(given.view(0..size));
                Some(copy)
            }
            contents => contents,
        };
        Ok(Arc::new(Self {
            handle: Handle::default(),
            destructors: Destructors::default(),
            storage: Arc::new(Storage::new(context.backends.clone(), size, host)),
            context,
            flags: if flags == 0 { cl::CL_MEM_READ_WRITE } else { flags },
            properties,
            window: 0..size,
            parent: None,
            maps: Mutex::default(),
        }))
    }

    pub fn sub_buffer(
        self: Arc<Self>,
        flags: cl::cl_mem_flags,
        origin: u64,
        size: u64,
    ) -> Result<Arc<Self>> {
        ensure!(
            self.parent.is_none(),
            cl::CL_INVALID_MEM_OBJECT,
            "a sub-buffer cannot have sub-buffers"
        );
        Self::check_flags(flags)?;
        ensure!(
            flags & HOST_POINTER == 0,
            cl::CL_INVALID_VALUE,
            "a sub-buffer takes its host pointer flags from its parent"
        );
        let mut inherited = self.flags & HOST_POINTER;
        for (group, widest, narrowest) in
            [(DEVICE_ACCESS, cl::CL_MEM_READ_WRITE, 0), (HOST_ACCESS, 0, cl::CL_MEM_HOST_NO_ACCESS)]
        {
            let (parents, own) = (self.flags & group, flags & group);
            ensure!(
                [0, widest, own].contains(&parents) || [0, narrowest].contains(&own),
                cl::CL_INVALID_VALUE,
                "the flags {flags:#x} allow what the parent's, {:#x}, do not",
                self.flags
            );
            inherited |= if own == 0 { parents } else { 0 };
        }
        ensure!(size > 0, cl::CL_INVALID_BUFFER_SIZE, "a sub-buffer cannot be empty");
        let window = self.locate(origin, size)?;
        ensure!(
            origin.is_multiple_of(ALIGNMENT),
            cl::CL_MISALIGNED_SUB_BUFFER_OFFSET,
            "the origin {origin} is not a multiple of {ALIGNMENT}"
        );
        Ok(Arc::new(Self {
            handle: Handle::default(),
            destructors: Destructors::default(),
            context: self.context.clone(),
            flags: flags | inherited,
            properties: Vec::new(),
            window,
            storage: self.storage.clone(),
            parent: Some(self),
            maps: Mutex::default(),
        }))
    }

    pub fn check_flags(flags: cl::cl_mem_flags) -> Result<()> {
        let unknown = flags & !(DEVICE_ACCESS | HOST_ACCESS | HOST_POINTER);
        ensure!(unknown == 0, cl::CL_INVALID_VALUE, "{unknown:#x} is not a buffer flag");
        let uses_and_owns =
            flags & cl::CL_MEM_USE_HOST_PTR != 0 && flags & HOST_POINTER != cl::CL_MEM_USE_HOST_PTR;
        ensure!(
            (flags & DEVICE_ACCESS).count_ones() <= 1
                && (flags & HOST_ACCESS).count_ones() <= 1
                && !uses_and_owns,
            cl::CL_INVALID_VALUE,
            "the flags {flags:#x} contradict each other"
        );
        Ok(())
    }

    pub fn size(&self) -> u64 {
        self.window.end - self.window.start
    }

    /// The application's pointer to this buffer's first byte, under `CL_MEM_USE_HOST_PTR`.
    pub fn application_pointer(&self) -> Option<*mut u8> {
        if self.flags & cl::CL_MEM_USE_HOST_PTR == 0 {
            return None;
        }
        Some(self.storage.on_host().ok()?.address(self.window.start))
    }

    pub fn map_count(&self) -> usize {
        self.maps.lock().values().map(Vec::len).sum()
    }

    pub(super) fn check_host_use(&self, host_use: HostUse) -> Result<()> {
        let (other_only, verb) = match host_use {
            HostUse::Read => (cl::CL_MEM_HOST_WRITE_ONLY, "read"),
            HostUse::Write => (cl::CL_MEM_HOST_READ_ONLY, "write"),
        };
        let forbidden = self.flags & (other_only | cl::CL_MEM_HOST_NO_ACCESS) != 0;
        ensure!(
            !forbidden,
            cl::CL_INVALID_OPERATION,
            "the buffer's flags do not let the host {verb} it"
        );
        Ok(())
    }

    /// Checks a range of this buffer, and converts it to a range of its storage.
    pub(super) fn locate(&self, offset: u64, size: u64) -> Result<Range<u64>> {
        let end = offset.checked_add(size).filter(|&end| end <= self.size()).ok_or_else(|| {
            let message = format!(
                "{size} bytes at offset {offset} pass the end of a buffer of {}",
                self.size()
            );
            Error::new(cl::CL_INVALID_VALUE, message)
        })?;
        Ok(self.window.start + offset..self.window.start + end)
    }

    pub(super) fn add_map(&self, address: *mut u8, map: Map) {
        self.maps.lock().entry(address.addr()).or_default().push(map);
    }

    pub fn remove_map(&self, address: *mut u8) -> Result<Map> {
        let mut maps = self.maps.lock();
        let mut here = maps.remove(&address.addr()).unwrap_or_default();
        let map = here.pop();
        if !here.is_empty() {
            maps.insert(address.addr(), here);
        }
        map.ok_or_else(|| {
            Error::new(
                cl::CL_INVALID_VALUE,
                format!("{address:?} is not a mapped pointer of this buffer"),
            )
        })
    }
}

impl StorageOwner for Buffer {
    fn storage(&self) -> &Storage {
        &self.storage
    }
}

impl Drop for Buffer {
    /// A sub-buffer's destructors run before its parent's, and a buffer's before its context's.
    fn drop(&mut self) {
        let keep_alive =
            || (std::mem::take(&mut self.handle), self.parent.clone(), self.context.clone());
        self.destructors.run(&self.context.notifier, keep_alive);
    }
}

handle::object!(Buffer, "buffer", cl::CL_INVALID_MEM_OBJECT, |buffer| Some(
    &buffer.context.notifier
));
