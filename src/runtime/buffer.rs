//! Buffers and sub-buffers, and the copies behind them.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use almacl_device::{ALIGNMENT, Fault, HostMemory, HostSpan, MemoryId, View};
use almacl_host::sync::Mutex;
use opencl_sys as cl;

use super::callbacks::Destructors;
use super::handle::{self, Handle};
use super::residency::{Residency, Whereabouts};
use super::{Context, Error, Result, ensure};

const DEVICE_ACCESS: cl::cl_mem_flags =
    cl::CL_MEM_READ_WRITE | cl::CL_MEM_WRITE_ONLY | cl::CL_MEM_READ_ONLY;
const HOST_ACCESS: cl::cl_mem_flags =
    cl::CL_MEM_HOST_WRITE_ONLY | cl::CL_MEM_HOST_READ_ONLY | cl::CL_MEM_HOST_NO_ACCESS;
const HOST_POINTER: cl::cl_mem_flags =
    cl::CL_MEM_USE_HOST_PTR | cl::CL_MEM_ALLOC_HOST_PTR | cl::CL_MEM_COPY_HOST_PTR;

pub struct Buffer {
    /// Dropped first: a sub-buffer's run before its parent's, and the handle still names no other object.
    pub destructors: Destructors,
    handle: Handle,
    pub context: Arc<Context>,
    pub flags: cl::cl_mem_flags,
    /// As given, with the terminating zero.
    pub properties: Vec<cl::cl_mem_properties>,
    /// This buffer's bytes within its storage.
    pub window: Range<u64>,
    pub(super) storage: Arc<Storage>,
    pub parent: Option<Arc<Buffer>>,
    /// By address.
    maps: Mutex<HashMap<usize, Vec<Map>>>,
}

pub struct Map {
    /// The range of the storage that the host may write, which may be empty.
    pub(super) writable: Range<u64>,
    /// For a map of the device's own memory, rather than of the copy on the host.
    pub(super) view: Option<View>,
}

/// What a buffer shares with its sub-buffers: a copy on the host and one on each device, each made
/// when it is first needed.
pub(super) struct Storage {
    context: Arc<Context>,
    pub size: u64,
    host: OnceLock<HostCopy>,
    on_devices: Vec<OnceLock<MemoryId>>,
    pub residency: Whereabouts,
}

enum HostCopy {
    Own(HostMemory),
    Application(HostSpan),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HostUse {
    Read,
    Write,
}

impl Buffer {
    /// `contents` are copied or used in place, as the flags say.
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
        let host = match contents.clone() {
            None => OnceLock::new(),
            Some(given) if flags & cl::CL_MEM_USE_HOST_PTR != 0 => {
                HostCopy::Application(given).into()
            }
            Some(given) => {
                let mut own = HostMemory::zeroed(size).map_err(Fault::from)?;
                own.bytes_mut().copy_from_slice(given.bytes(0..size));
                HostCopy::Own(own).into()
            }
        };
        let storage = Arc::new(Storage {
            on_devices: context.devices.iter().map(|_| OnceLock::new()).collect(),
            context: context.clone(),
            size,
            host,
            residency: Whereabouts::new(Residency::new(size, contents.is_some())),
        });
        let flags = if flags == 0 { cl::CL_MEM_READ_WRITE } else { flags };
        let (destructors, handle, maps) = Default::default();
        Ok(Arc::new(Self {
            destructors,
            handle,
            context,
            flags,
            properties,
            window: 0..size,
            storage,
            parent: None,
            maps,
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
        let (context, storage) = (self.context.clone(), self.storage.clone());
        let (destructors, handle, maps, properties) = Default::default();
        let (flags, parent) = (flags | inherited, Some(self));
        Ok(Arc::new(Self {
            destructors,
            handle,
            context,
            flags,
            properties,
            window,
            storage,
            parent,
            maps,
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
        match self.storage.host.get()? {
            HostCopy::Application(span) => Some(span.address(self.window.start)),
            HostCopy::Own(_) => None,
        }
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

    /// A range of this buffer, as a range of its storage.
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

impl Storage {
    pub(super) fn host(&self) -> std::result::Result<HostSpan, Fault> {
        let copy = match self.host.get() {
            Some(copy) => copy,
            None => {
                let fresh = HostMemory::zeroed(self.size)?;
                self.host.get_or_init(|| HostCopy::Own(fresh))
            }
        };
        Ok(match copy {
            HostCopy::Own(memory) => memory.span(),
            HostCopy::Application(span) => span.clone(),
        })
    }

    pub(super) fn on_device(&self, index: usize) -> MemoryId {
        *self.on_devices[index].get_or_init(|| {
            self.context.devices[index].backend.allocate(self.size, &|| self.host())
        })
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        for (device, memory) in self.context.devices.iter().zip(&self.on_devices) {
            memory.get().inspect(|&&memory| device.backend.free(memory));
        }
    }
}

handle::object!(Buffer, "buffer", cl::CL_INVALID_MEM_OBJECT, |it| Some(it.context.clone()));
