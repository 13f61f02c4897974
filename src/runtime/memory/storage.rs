//! The copies behind a buffer and its sub-buffers, or behind an image.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

use almacl_device::{Device, Fault, HostSpan, ImageDescription, MemoryId};
use almacl_host::sync::Mutex;
use smallvec::SmallVec;

use super::region::Region;
use super::residency::{Holder, Residency};

/// In a summary: no holder but those in it has any byte.
const NO_OTHER_HOLDER: u64 = 1 << 63;

/// The holders that a residency can tell apart, beside the host.
const MAX_DEVICE_COPIES: usize = 62;
/// The first copies of a growing storage have at least this size.
const MIN_GROWING_COPY: u64 = 1 << 20;

/// A copy on the host and one on each device of a context, each made when it is first needed.
///
/// A *growing* storage is mostly unused, so devices hold only its first bytes. When those no longer suffice,
/// later commands use a new *generation* of copies, of twice the size or more. Each copy is a holder of its
/// own, so pending commands keep theirs, and bytes reach the new ones by ordinary moves.
pub struct Storage {
    devices: Arc<[Arc<dyn Device>]>,
    size: u64,
    /// Devices keep an image in a form of their own.
    image: Option<Box<ImageDescription>>,
    host: OnceLock<HostSpan>,
    residency: Mutex<Residency>,
    /// The holders that have every byte, or none while bytes are moving. It answers the usual questions
    /// without the lock.
    summary: AtomicU64,
    /// By the copy's index, which counts the devices of each generation in turn. They change only while
    /// `replaced` is locked.
    copies: SmallVec<[DeviceCopy; 2]>,
    /// Memories whose contents their device has lost, each with its copy's index. A pending command
    /// may still name one, so they are freed with the rest.
    replaced: Mutex<Vec<(usize, MemoryId)>>,
    /// The number of generations, which is 1 unless the storage grows. The last has all of its bytes.
    generation_count: usize,
    generation: AtomicUsize,
}

/// An `Option<MemoryId>` that a launch can read without a lock.
struct DeviceCopy(AtomicU64);

impl DeviceCopy {
    const NONE: u64 = u64::MAX;

    fn get(&self) -> Option<MemoryId> {
        Some(MemoryId(self.0.load(Acquire))).filter(|memory| memory.0 != Self::NONE)
    }

    fn set(&self, memory: Option<MemoryId>) {
        self.0.store(memory.map_or(Self::NONE, |memory| memory.0), Release);
    }
}

impl Storage {
    /// `contents` becomes the copy on the host. Without it, the bytes are zeros.
    pub fn new(devices: Arc<[Arc<dyn Device>]>, size: u64, contents: Option<HostSpan>) -> Self {
        Self::with_generations(devices, size, contents, 1)
    }

    pub fn growing(devices: Arc<[Arc<dyn Device>]>, contents: HostSpan) -> Self {
        let size = contents.size();
        let halvings = (size / MIN_GROWING_COPY).max(1).ilog2() as usize;
        let count = (1 + halvings).min(MAX_DEVICE_COPIES / devices.len()).max(1);
        Self::with_generations(devices, size, Some(contents), count)
    }

    fn with_generations(
        devices: Arc<[Arc<dyn Device>]>,
        size: u64,
        contents: Option<HostSpan>,
        generation_count: usize,
    ) -> Self {
        let copy_count = generation_count * devices.len();
        let residency = Residency::new(size, copy_count, contents.is_some());
        let copies = (0..copy_count).map(|_| DeviceCopy(DeviceCopy::NONE.into())).collect();
        Self {
            devices,
            size,
            image: None,
            host: contents.map_or_else(OnceLock::new, OnceLock::from),
            summary: AtomicU64::new(summarize(&residency)),
            residency: Mutex::new(residency),
            copies,
            replaced: Mutex::default(),
            generation_count,
            generation: AtomicUsize::new(0),
        }
    }

    /// Makes the copies on devices images. Only devices that have images may then be asked for one.
    pub fn for_image(mut self, description: ImageDescription) -> Self {
        self.image = Some(Box::new(description));
        self
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn on_host(&self) -> Result<HostSpan, Fault> {
        if let Some(span) = self.host.get() {
            return Ok(span.clone());
        }
        let zeros = HostSpan::zeroed(self.size)?;
        Ok(self.host.get_or_init(|| zeros).clone())
    }

    /// Makes later commands use copies that have the bytes up to `end`.
    pub fn grow_to(&self, end: u64) {
        let too_small = (0..self.generation_count - 1).filter(|&it| self.copy_size(it) < end);
        self.generation.fetch_max(too_small.count(), Release);
    }

    /// The index of the copy for a new command, by its device's index in the context. The two are the same
    /// unless the storage has grown.
    pub fn copy_on(&self, device: usize) -> usize {
        self.generation.load(Acquire) * self.devices.len() + device
    }

    pub fn device_of(&self, copy: usize) -> &dyn Device {
        &*self.devices[copy % self.devices.len()]
    }

    fn copy_size(&self, generation: usize) -> u64 {
        self.size >> (self.generation_count - 1 - generation)
    }

    /// The memory that holds a copy on a device.
    pub fn on_device(&self, copy: usize) -> MemoryId {
        let backend = self.device_of(copy);
        let _changing = self.replaced.lock();
        if let Some(memory) = self.copies[copy].get() {
            return memory;
        }
        let size = self.copy_size(copy / self.devices.len());
        let memory = match (&self.image, backend.images()) {
            (Some(description), Some(images)) => images.allocate_image(description),
            _ => backend.allocate(size, &|| Ok(self.on_host()?.part(0..size))),
        };
        self.copies[copy].set(Some(memory));
        memory
    }

    /// Like [`Self::on_device`], for a command that needs the bytes there. If only the host has them, the
    /// device may make its copy from the host's at once. The command can then follow the one before it
    /// onto the device, instead of waiting for that one's end and for an upload.
    pub fn on_device_with_contents(&self, copy: usize) -> MemoryId {
        if let Some(memory) = self.copies[copy].get() {
            return memory;
        }
        if self.image.is_none()
            && self.generation_count == 1
            && self.is_only_at(Holder::Host)
            && let Some(host) = self.host.get()
        {
            self.update_residency(|residency| {
                let _changing = self.replaced.lock();
                if self.copies[copy].get().is_none()
                    && !residency.is_moving()
                    && residency.is_current(Holder::Host, &(0..self.size).into())
                    && let Some(memory) = self.device_of(copy).allocate_with(host)
                {
                    self.copies[copy].set(Some(memory));
                    residency.mark_copied_from_host(copy);
                }
            });
        }
        self.on_device(copy)
    }

    /// Whether a memory that [`Self::on_device`] gave has been given up since.
    pub fn is_replaced(&self, copy: usize, memory: MemoryId) -> bool {
        self.copies[copy].get() != Some(memory)
    }

    /// Gives up a memory whose contents its device has lost. The next command there gets a new one.
    pub fn replace_copy(&self, copy: usize, memory: MemoryId, cause: &str) {
        self.update_residency(|residency| {
            let mut replaced = self.replaced.lock();
            if !self.is_replaced(copy, memory) {
                self.copies[copy].set(None);
                replaced.push((copy, memory));
                residency.mark_replaced(copy, cause);
            }
        });
    }

    /// Whether a command at `holder` could start now. `needed` is what it must find there.
    pub fn is_ready(&self, holder: Holder, needed: Option<&Region>) -> bool {
        if self.summary.load(Acquire) & holder.bit() != 0 {
            return true;
        }
        let residency = self.residency.lock();
        !residency.is_moving() && needed.is_none_or(|region| residency.is_current(holder, region))
    }

    /// Whether `holder` has every byte and no other copy has any, so that its writes change nothing here.
    pub fn is_only_at(&self, holder: Holder) -> bool {
        self.summary.load(Acquire) == holder.bit() | NO_OTHER_HOLDER
    }

    pub fn update_residency<T>(&self, update: impl FnOnce(&mut Residency) -> T) -> T {
        let mut residency = self.residency.lock();
        // Meanwhile, readers must take the lock.
        self.summary.store(0, Release);
        let result = update(&mut residency);
        self.summary.store(summarize(&residency), Release);
        result
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        let replaced = std::mem::take(&mut *self.replaced.lock());
        for (device, copy) in self.devices.iter().cycle().zip(&self.copies) {
            if let Some(memory) = copy.get() {
                device.free(memory);
            }
        }
        for (copy, memory) in replaced {
            self.device_of(copy).free(memory);
        }
    }
}

fn summarize(residency: &Residency) -> u64 {
    let (all, any) = residency.holders_of_all_and_any();
    if residency.is_moving() {
        0
    } else if all == any {
        all | NO_OTHER_HOLDER
    } else {
        all
    }
}
