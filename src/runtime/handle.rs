//! The table behind the pointers that the application holds.
//!
//! A handle is the address of a slot that is never freed, so the loader can always read its
//! dispatch pointer, and it is looked up by address, so a wild one is never followed. A released
//! handle is refused until its slot is used again, at least `REUSE_DELAY` releases later.

use std::any::Any;
use std::collections::VecDeque;
use std::ffi::c_void;
use std::sync::{Arc, OnceLock, Weak};

use almacl_device::{Error, Result};
use opencl_sys as cl;
use parking_lot::Mutex;

use super::callbacks::Notifier;

const REUSE_DELAY: usize = 4096;
const FIRST_CHUNK: usize = 256;

static DISPATCH: OnceLock<usize> = OnceLock::new();
/// The slots, in chunks that are allocated as needed. Each chunk is twice the size of the one before.
static CHUNKS: [OnceLock<Box<[Slot]>>; 32] = [const { OnceLock::new() }; 32];
static FREE_SLOTS: Mutex<FreeSlots> =
    Mutex::new(FreeSlots { chunks: 0, unused: &[], released: VecDeque::new() });

pub type Raw = *mut c_void;

pub trait Object: Any + Send + Sync {
    fn handle(&self) -> &Handle;

    /// The notifier of the object's context, which hears of errors in calls on the object.
    fn notifier(&self) -> Option<&Notifier>;

    /// What the object is called, and the error for a handle that is not one.
    fn kind() -> (&'static str, cl::cl_int)
    where
        Self: Sized;

    /// Called when the application has released its last reference.
    fn on_last_release(&self) {}
}

/// Implements [`Object`] for a type with a `handle` field.
macro_rules! object {
    ($type:ty, $name:literal, $invalid:expr, |$object:pat_param| $notifier:expr) => {
        impl $crate::runtime::handle::Object for $type {
            fn handle(&self) -> &$crate::runtime::handle::Handle {
                &self.handle
            }

            fn notifier(&self) -> Option<&$crate::runtime::callbacks::Notifier> {
                let $object = self;
                $notifier
            }

            fn kind() -> (&'static str, opencl_sys::cl_int) {
                ($name, $invalid)
            }
        }
    };
}
pub(super) use object;

/// An object's slot, taken when the application first sees the object and held until it is dropped.
#[derive(Default)]
pub struct Handle(OnceLock<&'static Slot>);

#[repr(C)]
struct Slot {
    dispatch: usize,
    entry: Mutex<Entry>,
}

#[derive(Default)]
struct Entry {
    object: Option<Weak<dyn Object>>,
    /// Keeps the object alive while `references` is above zero.
    owner: Option<Arc<dyn Object>>,
    references: u32,
}

struct FreeSlots {
    chunks: usize,
    unused: &'static [Slot],
    released: VecDeque<&'static Slot>,
}

/// Gives the address of the ICD dispatch table, before the first handle is made.
pub fn set_dispatch(table: usize) {
    DISPATCH.get_or_init(|| table);
}

/// The object's handle, without a reference.
pub fn of<T: Object>(object: &Arc<T>) -> Raw {
    std::ptr::from_ref(slot_of(object)).cast_mut().cast()
}

/// The object's handle, with a reference that the application must release.
pub fn give<T: Object>(object: Arc<T>) -> Raw {
    let mut entry = slot_of(&object).entry.lock();
    entry.references = entry.references.saturating_add(1);
    entry.owner = Some(object.clone());
    of(&object)
}

pub fn find<T: Object>(raw: Raw) -> Result<Arc<T>> {
    try_find(raw).ok_or_else(|| {
        let (name, code) = T::kind();
        Error::new(code, format!("{raw:?} is not a live {name} of this platform"))
    })
}

/// Like `find`, for a number that need not be a handle.
pub fn try_find<T: Object>(raw: Raw) -> Option<Arc<T>> {
    (find_any(raw)? as Arc<dyn Any + Send + Sync>).downcast().ok()
}

pub fn find_any(raw: Raw) -> Option<Arc<dyn Object>> {
    let slot = CHUNKS.iter().map_while(OnceLock::get).find_map(|chunk| {
        let offset = raw.addr().checked_sub(chunk.as_ptr().addr())?;
        chunk.get(offset / size_of::<Slot>()).filter(|_| offset.is_multiple_of(size_of::<Slot>()))
    })?;
    slot.entry.lock().object.as_ref()?.upgrade()
}

pub fn release<T: Object>(object: Arc<T>) -> Result<()> {
    let mut entry = slot_of(&object).entry.lock();
    let Some(left) = entry.references.checked_sub(1) else {
        let (name, code) = T::kind();
        return Err(Error::new(
            code,
            format!("the {name} has been released more often than retained"),
        ));
    };
    entry.references = left;
    if left == 0 {
        entry.owner = None;
        drop(entry);
        object.on_last_release();
    }
    Ok(())
}

impl Handle {
    pub fn references(&self) -> u32 {
        self.0.get().map_or(0, |slot| slot.entry.lock().references)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Some(slot) = self.0.get() {
            *slot.entry.lock() = Entry::default();
            FREE_SLOTS.lock().released.push_back(slot);
        }
    }
}

fn slot_of<T: Object>(object: &Arc<T>) -> &'static Slot {
    object.handle().0.get_or_init(|| {
        let slot = FREE_SLOTS.lock().take();
        slot.entry.lock().object = Some(Arc::downgrade(object) as Weak<T>);
        slot
    })
}

impl FreeSlots {
    fn take(&mut self) -> &'static Slot {
        if self.released.len() > REUSE_DELAY
            && let Some(slot) = self.released.pop_front()
        {
            return slot;
        }
        if self.unused.is_empty() {
            let slot = |_| Slot {
                dispatch: DISPATCH.get().copied().unwrap_or(0),
                entry: Mutex::default(),
            };
            self.unused = CHUNKS[self.chunks]
                .get_or_init(|| (0..FIRST_CHUNK << self.chunks).map(slot).collect());
            self.chunks += 1;
        }
        let (taken, rest) = self.unused.split_at(1);
        self.unused = rest;
        &taken[0]
    }
}
