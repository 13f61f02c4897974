//! A context's allocations of shared virtual memory, by their addresses.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use almacl_device::{ALIGNMENT, Device, Error, Fault, HostSpan, Result, SvmSupport, ensure};
use almacl_host::sync::Mutex;
use opencl_sys as cl;

use super::maps::Map;
use super::memory::Storage;
use super::svm_heap::{Allocation, Heap};

const ACCESS_FLAGS: [cl::cl_svm_mem_flags; 4] =
    [0, cl::CL_MEM_READ_WRITE, cl::CL_MEM_WRITE_ONLY, cl::CL_MEM_READ_ONLY];

pub struct Allocations {
    devices: Arc<[Arc<dyn Device>]>,
    /// The device whose driver supplies the host's memory. Only one can.
    supplier: Option<usize>,
    /// With a board, all allocations are in this heap, which lives as long as any of them. Otherwise each
    /// has a heap of its own.
    common_heap: Mutex<Weak<Heap>>,
    by_address: Mutex<BTreeMap<usize, Arc<Allocation>>>,
}

/// A pointer into an allocation, or just past its end.
#[derive(Clone)]
pub struct SharedPointer {
    pub allocation: Arc<Allocation>,
    pub offset: u64,
}

impl SharedPointer {
    pub fn address(&self) -> *mut u8 {
        self.allocation.address().wrapping_add(self.offset as usize)
    }

    pub fn remove_map(&self) -> Result<Map> {
        self.allocation.maps.remove(self.address())
    }
}

impl Allocations {
    pub(super) fn new(devices: Arc<[Arc<dyn Device>]>) -> Self {
        let supplier = devices.iter().position(|it| it.svm_support() == Some(SvmSupport::InPlace));
        Self { devices, supplier, common_heap: Mutex::default(), by_address: Mutex::default() }
    }

    /// How a device's kernels can use this context's allocations, by the device's index.
    pub(super) fn support_on(&self, device: usize) -> Option<SvmSupport> {
        let support = self.devices[device].svm_support();
        support.filter(|&it| it == SvmSupport::Translated || self.supplier == Some(device))
    }

    pub fn check_supported(&self) -> Result<()> {
        ensure!(
            self.devices.iter().any(|device| device.svm_support().is_some()),
            cl::CL_INVALID_OPERATION,
            "no device of the context has shared virtual memory"
        );
        Ok(())
    }

    /// Does what `clSVMAlloc` does.
    pub fn allocate(
        &self,
        flags: cl::cl_svm_mem_flags,
        size: u64,
        alignment: u64,
    ) -> Result<*mut u8> {
        self.check_supported()?;
        ensure!(
            ACCESS_FLAGS.contains(&flags),
            cl::CL_INVALID_VALUE,
            "shared virtual memory is coarse-grained and takes one flag for its access, not {flags:#x}"
        );
        ensure!(
            alignment == 0 || alignment.is_power_of_two(),
            cl::CL_INVALID_VALUE,
            "the alignment {alignment} is not a power of two"
        );
        let limit = self.size_limit();
        ensure!(
            (1..=limit).contains(&size),
            cl::CL_INVALID_BUFFER_SIZE,
            "an allocation has 1 to {limit} bytes, not {size}"
        );
        let alignment = alignment.max(ALIGNMENT);
        let heap = self.heap_for(Heap::room_for(size, alignment))?;
        let allocation = heap.allocate(size, alignment, flags == cl::CL_MEM_READ_ONLY);
        let allocation = allocation.ok_or_else(|| {
            let message = format!(
                "there is no room for {size} more bytes; a context with a board has {limit} bytes of \
                 shared virtual memory in all"
            );
            Error::new(cl::CL_MEM_OBJECT_ALLOCATION_FAILURE, message)
        })?;
        let address = allocation.address();
        self.by_address.lock().insert(address.addr(), Arc::new(allocation));
        Ok(address)
    }

    /// Fails unless `free` would succeed.
    pub fn check_is_start(&self, address: usize) -> Result<()> {
        ensure!(
            address == 0 || self.by_address.lock().contains_key(&address),
            cl::CL_INVALID_VALUE,
            "{address:#x} is not the start of one of the context's allocations"
        );
        Ok(())
    }

    /// Does nothing for a null pointer.
    pub fn free(&self, address: usize) -> Result<()> {
        self.check_is_start(address)?;
        let removed = self.by_address.lock().remove(&address);
        // The last allocation frees its heap, which may call another driver, so the lock is released first.
        drop(removed);
        Ok(())
    }

    pub fn try_find(&self, address: usize) -> Option<SharedPointer> {
        let by_address = self.by_address.lock();
        let (&start, allocation) = by_address.range(..=address).next_back()?;
        let offset = (address - start) as u64;
        (offset <= allocation.size())
            .then(|| SharedPointer { allocation: allocation.clone(), offset })
    }

    pub fn find(&self, address: usize) -> Result<SharedPointer> {
        self.try_find(address).ok_or_else(|| {
            let message = format!("{address:#x} is not in the context's shared virtual memory");
            Error::new(cl::CL_INVALID_VALUE, message)
        })
    }

    fn size_limit(&self) -> u64 {
        let limit_of = |device: &Arc<dyn Device>| {
            let limit = device.info().max_allocation;
            Some(match device.svm_support()? {
                SvmSupport::Translated => limit,
                // The other driver's limit holds for the padding too.
                SvmSupport::InPlace => limit.saturating_sub(ALIGNMENT),
            })
        };
        self.devices.iter().filter_map(limit_of).min().unwrap_or(0)
    }

    fn heap_for(&self, room: u64) -> Result<Arc<Heap>> {
        let is_zeroed = self.supplier.is_none();
        if !self.devices.iter().any(|it| it.svm_support() == Some(SvmSupport::Translated)) {
            let host = self.host_memory(room)?;
            let storage = Storage::new(self.devices.clone(), room, Some(host.clone()));
            return Ok(Heap::new(storage, host, is_zeroed));
        }
        let mut common_heap = self.common_heap.lock();
        if let Some(heap) = common_heap.upgrade() {
            return Ok(heap);
        }
        let host = self.host_memory(Heap::room_for(self.size_limit(), ALIGNMENT))?;
        let heap = Heap::new(Storage::growing(self.devices.clone(), host.clone()), host, is_zeroed);
        *common_heap = Arc::downgrade(&heap);
        Ok(heap)
    }

    fn host_memory(&self, size: u64) -> std::result::Result<HostSpan, Fault> {
        match self.supplier {
            Some(device) => self.devices[device].allocate_shared(size),
            None => Ok(HostSpan::zeroed(size)?),
        }
    }
}
