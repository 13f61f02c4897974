//! The maps of a buffer, or of an allocation of shared memory, that have not been unmapped.

use std::collections::HashMap;
use std::ops::Range;

use almacl_device::{Error, MemoryId, Result, View};
use almacl_host::sync::Mutex;
use opencl_sys as cl;

use super::memory::Region;

/// The maps by their address.
#[derive(Default)]
pub struct Maps(Mutex<HashMap<usize, Vec<Map>>>);

pub struct Map {
    /// The bytes of the storage that the host may write, which may be none.
    pub(super) writable: Region,
    /// `None` for a map of the copy on the host.
    pub(super) in_place: Option<MappedView>,
}

/// A device's own memory, which a map uses in place.
pub(super) struct MappedView {
    pub memory: MemoryId,
    pub view: View,
    /// The range that the host may write.
    pub writable: Range<u64>,
}

impl Maps {
    pub fn count(&self) -> usize {
        self.0.lock().values().map(Vec::len).sum()
    }

    pub(super) fn add(&self, address: *mut u8, map: Map) {
        self.0.lock().entry(address.addr()).or_default().push(map);
    }

    pub fn remove(&self, address: *mut u8) -> Result<Map> {
        let mut maps = self.0.lock();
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
