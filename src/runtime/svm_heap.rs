//! The memory behind `clSVMAlloc`: heaps, and the allocations in them.
//!
//! A heap is one storage, so a board holds its allocations at the same distances as the host does. A kernel
//! there turns any pointer into an offset with one subtraction, however many allocations there are.

use std::ops::Range;
use std::sync::Arc;

use almacl_device::{ALIGNMENT, FreeSpace, HostSpan};
use almacl_host::sync::Mutex;

use super::commands::StorageOwner;
use super::maps::Maps;
use super::memory::{Holder, Storage};

pub(super) struct Heap {
    storage: Arc<Storage>,
    host: HostSpan,
    space: Mutex<Space>,
}

struct Space {
    free: FreeSpace,
    /// The host's bytes are zeros from here on, and their pages cost nothing yet.
    untouched: u64,
}

/// Its room is given back once it has been freed and no command or buffer uses it any more.
pub struct Allocation {
    heap: Arc<Heap>,
    /// The application's bytes within the heap.
    pub(super) window: Range<u64>,
    /// The window with its padding.
    room: Range<u64>,
    /// Whether the application has promised that no kernel writes it.
    pub(super) is_read_only: bool,
    pub(super) maps: Maps,
}

impl Heap {
    /// `host` is the storage's copy on the host, and is aligned.
    pub(super) fn new(storage: Storage, host: HostSpan, is_zeroed: bool) -> Arc<Self> {
        let untouched = if is_zeroed { 0 } else { host.size() };
        let space = Mutex::new(Space { free: FreeSpace::new(0..host.size()), untouched });
        Arc::new(Self { storage: Arc::new(storage), host, space })
    }

    /// The room that an allocation takes. It includes the address just past the end, so that such a pointer
    /// belongs to no other allocation. `alignment` is a power of two, and at least [`ALIGNMENT`].
    pub(super) fn room_for(size: u64, alignment: u64) -> u64 {
        (size + 1).next_multiple_of(ALIGNMENT) + alignment - ALIGNMENT
    }

    /// An allocation that reads as zeros, if there is room.
    pub(super) fn allocate(
        self: Arc<Self>,
        size: u64,
        alignment: u64,
        is_read_only: bool,
    ) -> Option<Allocation> {
        let (room, untouched) = {
            let mut space = self.space.lock();
            let room = space.free.take(Self::room_for(size, alignment))?;
            let untouched = space.untouched;
            space.untouched = untouched.max(room.end);
            (room, untouched)
        };
        let base = self.host.address(0).addr() as u64;
        let start = (base + room.start).next_multiple_of(alignment) - base;
        let window = start..start + size;
        self.host.view_mut(start..untouched.clamp(start, window.end)).fill(0);
        // Devices may hold an earlier allocation's bytes here, or those may have been lost.
        self.storage.update_residency(|it| it.mark_written(Holder::Host, &window.clone().into()));
        self.storage.grow_to(window.end);
        Some(Allocation { heap: self, window, room, is_read_only, maps: Maps::default() })
    }
}

impl Allocation {
    pub fn size(&self) -> u64 {
        self.window.end - self.window.start
    }

    pub fn address(&self) -> *mut u8 {
        self.heap.host.address(self.window.start)
    }

    /// The host's address of a place in the allocation's heap.
    pub(super) fn address_in_heap(&self, offset: u64) -> u64 {
        self.heap.host.address(offset).addr() as u64
    }

    pub(super) fn on_host(&self) -> HostSpan {
        self.heap.host.part(self.window.clone())
    }

    pub(super) fn heap_storage(&self) -> Arc<Storage> {
        self.heap.storage.clone()
    }
}

impl StorageOwner for Allocation {
    fn storage(&self) -> &Storage {
        &self.heap.storage
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.heap.space.lock().free.give_back(self.room.clone());
    }
}
