//! The copies behind a buffer and its sub-buffers, or behind an image.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};

use almacl_device::{Device, Fault, HostSpan, ImageDescription, MemoryId};
use almacl_host::sync::Mutex;
use smallvec::SmallVec;

use super::region::Region;
use super::residency::{Holder, Residency};

/// In a summary: no holder but those in it has any byte.
const NO_OTHER_HOLDER: u64 = 1 << 63;

/// A copy on the host and one on each device of a context, each made when it is first needed.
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
    /// By the device's index. They change only while `replaced` is locked.
    copies: SmallVec<[DeviceCopy; 2]>,
    /// Memories whose contents their device has lost, each with that device's index. A pending command
    /// may still name one, so they are freed with the rest.
    replaced: Mutex<Vec<(usize, MemoryId)>>,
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
        let residency = Residency::new(size, devices.len(), contents.is_some());
        let copies = devices.iter().map(|_| DeviceCopy(DeviceCopy::NONE.into())).collect();
        Self {
            devices,
            size,
            image: None,
            host: contents.map_or_else(OnceLock::new, OnceLock::from),
            summary: AtomicU64::new(summarize(&residency)),
            residency: Mutex::new(residency),
            copies,
            replaced: Mutex::default(),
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

    /// The memory that holds the copy on a device, by the device's index in the context.
    pub fn on_device(&self, device: usize) -> MemoryId {
        let backend = &self.devices[device];
        let _changing = self.replaced.lock();
        if let Some(memory) = self.copies[device].get() {
            return memory;
        }
        let memory = match (&self.image, backend.images()) {
            (Some(description), Some(images)) => images.allocate_image(description),
            _ => backend.allocate(self.size, &|| self.on_host()),
        };
        self.copies[device].set(Some(memory));
        memory
    }

    /// Like [`Self::on_device`], for a command that needs the bytes there. If only the host has them, the
    /// device may make its copy from the host's at once. The command can then follow the one before it
    /// onto the device, instead of waiting for that one's end and for an upload.
    pub fn on_device_with_contents(&self, device: usize) -> MemoryId {
        if let Some(memory) = self.copies[device].get() {
            return memory;
        }
        if self.image.is_none()
            && self.is_only_at(Holder::Host)
            && let Some(host) = self.host.get()
        {
            self.update_residency(|residency| {
                let _changing = self.replaced.lock();
                if self.copies[device].get().is_none()
                    && !residency.is_moving()
                    && residency.is_current(Holder::Host, &(0..self.size).into())
                    && let Some(memory) = self.devices[device].allocate_with(host)
                {
                    self.copies[device].set(Some(memory));
                    residency.mark_copied_from_host(device);
                }
            });
        }
        self.on_device(device)
    }

    /// Whether a memory that [`Self::on_device`] gave has been given up since.
    pub fn is_replaced(&self, device: usize, memory: MemoryId) -> bool {
        self.copies[device].get() != Some(memory)
    }

    /// Gives up a memory whose contents its device has lost. The next command there gets a new one.
    pub fn replace_copy(&self, device: usize, memory: MemoryId, cause: &str) {
        self.update_residency(|residency| {
            let mut replaced = self.replaced.lock();
            if !self.is_replaced(device, memory) {
                self.copies[device].set(None);
                replaced.push((device, memory));
                residency.mark_replaced(device, cause);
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
        for (device, copy) in self.devices.iter().zip(&self.copies) {
            if let Some(memory) = copy.get() {
                device.free(memory);
            }
        }
        for (device, memory) in replaced {
            self.devices[device].free(memory);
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
