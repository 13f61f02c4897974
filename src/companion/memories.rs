//! The other driver's buffers, images and samplers, in the one context that a device has.
//!
//! A device that shares the host's memory has its buffers made over the host's copy of ours. Any other
//! buffer, and every image, has memory of the device's own, which is cleared before its first use.

use std::ops::Range;
use std::ptr::{from_ref, null, null_mut};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use almacl_device::{
    DeviceImage, Fault, HostSpan, ImageDescription, MAX_COPIED_AT_ONCE, MemoryId, SamplerSettings,
};
use opencl_sys as cl;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::driver::{
    self, OwnContext, OwnEvent, OwnMemory, OwnQueue, OwnSampler, Raw, check, create,
};
use super::images::{self, ImageBox};
use super::raw_device::RawDevice;

pub(super) struct Memories {
    pub context: OwnContext,
    shares_host_memory: bool,
    next_id: AtomicU64,
    /// A memory that could not be made has the fault that every command on it gets.
    table: Mutex<FxHashMap<MemoryId, Result<Arc<Memory>, Fault>>>,
    /// There are only twenty different settings, so these are never released.
    samplers: Mutex<FxHashMap<SamplerSettings, OwnSampler>>,
}

pub(super) struct Memory {
    /// It is released before the host memory that it is made over.
    pub object: OwnMemory,
    pub kind: Kind,
    /// The bytes of a buffer, or those of an image's pixels.
    pub size: u64,
    clearing: Mutex<Clearing>,
}

pub(super) enum Kind {
    Buffer,
    BufferOverHost(HostSpan),
    Image(Box<ImageDescription>),
}

enum Clearing {
    Needed,
    /// The fill may still be pending in the queue at this address.
    Enqueued {
        event: OwnEvent,
        queue: usize,
    },
    Done,
}

impl Memories {
    pub(super) fn new(context: OwnContext, device: &RawDevice) -> Self {
        Self {
            context,
            shares_host_memory: device.number(cl::CL_DEVICE_HOST_UNIFIED_MEMORY) != 0,
            next_id: AtomicU64::new(0),
            table: Mutex::default(),
            samplers: Mutex::default(),
        }
    }

    pub(super) fn add_buffer(
        &self,
        size: u64,
        on_host: &dyn Fn() -> Result<HostSpan, Fault>,
    ) -> MemoryId {
        if self.shares_host_memory {
            return self.add(on_host().and_then(|host| self.buffer_over(host)));
        }
        let object = self.new_buffer(cl::CL_MEM_READ_WRITE, size, None);
        self.add(object.map(|object| Memory::new(object, Kind::Buffer, size, Clearing::Needed)))
    }

    /// A buffer that starts with the bytes of the host's copy, if that costs little.
    pub(super) fn add_buffer_with(&self, host: &HostSpan) -> Option<MemoryId> {
        let size = host.size();
        let memory = if self.shares_host_memory {
            self.buffer_over(host.clone())
        } else if size <= MAX_COPIED_AT_ONCE {
            let object = self.new_buffer(cl::CL_MEM_COPY_HOST_PTR, size, Some(host));
            object.map(|object| Memory::new(object, Kind::Buffer, size, Clearing::Done))
        } else {
            return None;
        };
        Some(self.add(Ok(memory.ok()?)))
    }

    pub(super) fn add_image(&self, description: &ImageDescription) -> MemoryId {
        let size = description.size.iter().product::<u64>() * description.pixel_size;
        let kind = Kind::Image(Box::new(*description));
        let object = images::new_image(&self.context, description, null_mut()).map_err(Fault::from);
        self.add(object.map(|object| Memory::new(object, kind, size, Clearing::Needed)))
    }

    pub(super) fn remove(&self, id: MemoryId) {
        let removed = self.table.lock().remove(&id);
        // The object is released without the lock, since the driver may be busy.
        drop(removed);
    }

    /// The memory, ready for the next command of a queue.
    pub(super) fn get(&self, id: MemoryId, queue: &OwnQueue) -> Result<Arc<Memory>, Fault> {
        self.get_to_overwrite(id, queue, 0)
    }

    /// The same for a command that writes so many bytes. If those are all, it needs no clearing.
    pub(super) fn get_to_overwrite(
        &self,
        id: MemoryId,
        queue: &OwnQueue,
        bytes: u64,
    ) -> Result<Arc<Memory>, Fault> {
        let memory = self.table.lock()[&id].clone()?;
        memory.clear_before_use(queue, bytes == memory.size)?;
        Ok(memory)
    }

    /// The other driver's image. That of a 1D buffer image is made anew over the buffer, and added to the
    /// objects that must outlive the command.
    pub(super) fn image(
        &self,
        image: &DeviceImage,
        queue: &OwnQueue,
        temporaries: &mut Vec<OwnMemory>,
    ) -> Result<Raw, Fault> {
        let memory = self.get(image.memory, queue)?;
        if let Kind::Image(_) = memory.kind {
            return Ok(memory.object.1);
        }
        let buffer = memory.window(image.offset..memory.size, temporaries)?;
        let view = images::new_image(&self.context, &image.description, buffer)?;
        let raw = view.1;
        // It comes first, so that it is released before its sub-buffer.
        temporaries.insert(0, view);
        Ok(raw)
    }

    pub(super) fn sampler(&self, settings: &SamplerSettings) -> driver::Result<Raw> {
        let mut samplers = self.samplers.lock();
        if let Some(sampler) = samplers.get(settings) {
            return Ok(sampler.1);
        }
        let OwnContext(driver, context) = &self.context;
        let SamplerSettings { has_normalized_coordinates, addressing_mode, filter_mode } =
            *settings;
        let is_normalized = cl::cl_bool::from(has_normalized_coordinates);
        // SAFETY: the context is alive.
        let raw = unsafe {
            create!(driver, clCreateSampler(*context, is_normalized, addressing_mode, filter_mode))
        }?;
        samplers.insert(*settings, OwnSampler(driver.clone(), raw));
        Ok(raw)
    }

    fn add(&self, memory: Result<Memory, Fault>) -> MemoryId {
        let id = MemoryId(self.next_id.fetch_add(1, Relaxed));
        self.table.lock().insert(id, memory.map(Arc::new));
        id
    }

    fn buffer_over(&self, host: HostSpan) -> Result<Memory, Fault> {
        let size = host.size();
        let object = self.new_buffer(cl::CL_MEM_USE_HOST_PTR, size, Some(&host))?;
        Ok(Memory::new(object, Kind::BufferOverHost(host), size, Clearing::Done))
    }

    fn new_buffer(
        &self,
        flags: cl::cl_mem_flags,
        size: u64,
        host: Option<&HostSpan>,
    ) -> Result<OwnMemory, Fault> {
        let OwnContext(driver, context) = &self.context;
        let start = host.map_or(null_mut(), |host| host.address(0).cast());
        // SAFETY: any span has that size, and `buffer_over` keeps one that the buffer goes on using.
        let raw =
            unsafe { create!(driver, clCreateBuffer(*context, flags, size as usize, start)) }?;
        Ok(OwnMemory(driver.clone(), raw))
    }
}

impl Memory {
    fn new(object: OwnMemory, kind: Kind, size: u64, clearing: Clearing) -> Self {
        Self { object, kind, size, clearing: Mutex::new(clearing) }
    }

    /// The other driver's buffer for a range. Unless that is all of the memory, it is a new sub-buffer,
    /// which is added to the objects that must outlive the command.
    pub(super) fn window(
        &self,
        range: Range<u64>,
        temporaries: &mut Vec<OwnMemory>,
    ) -> driver::Result<Raw> {
        let OwnMemory(driver, whole) = &self.object;
        if range == (0..self.size) {
            return Ok(*whole);
        }
        let region = cl::cl_buffer_region {
            origin: range.start as usize,
            size: (range.end - range.start) as usize,
        };
        let kind = cl::CL_BUFFER_CREATE_TYPE_REGION;
        // SAFETY: the buffer is alive, and the pointer is to a region.
        let raw = unsafe {
            create!(driver, clCreateSubBuffer(*whole, 0, kind, from_ref(&region).cast()))
        }?;
        temporaries.push(OwnMemory(driver.clone(), raw));
        Ok(raw)
    }

    /// Makes the next command of a queue come after the fill that clears the memory.
    fn clear_before_use(&self, queue: &OwnQueue, is_overwritten: bool) -> driver::Result<()> {
        let mut clearing = self.clearing.lock();
        match &*clearing {
            Clearing::Done => {}
            Clearing::Needed if is_overwritten => *clearing = Clearing::Done,
            Clearing::Needed => {
                *clearing = Clearing::Enqueued { event: self.clear(queue)?, queue: queue.1.addr() };
                // Another queue may wait for the event.
                if !queue.0.is_serial() {
                    queue.flush();
                }
            }
            Clearing::Enqueued { queue: first, .. } if *first == queue.1.addr() => {}
            Clearing::Enqueued { event, .. } if event.status()? == cl::CL_COMPLETE => {
                *clearing = Clearing::Done;
            }
            // SAFETY: the queue and the event are alive.
            Clearing::Enqueued { event, .. } => unsafe {
                check!(queue.0, clEnqueueBarrierWithWaitList(queue.1, 1, &event.1, null_mut()))?;
            },
        }
        Ok(())
    }

    #[rustfmt::skip]
    fn clear(&self, queue: &OwnQueue) -> driver::Result<OwnEvent> {
        static ZEROS: [u32; 4] = [0; 4];
        if let Kind::Image(description) = &self.kind {
            let all = ImageBox::new(self.object.1, description, &description.all_pixels());
            return all.fill(queue, &ZEROS);
        }
        let step = if self.size.is_multiple_of(4) { 4 } else { 1 };
        // SAFETY: the objects are alive, and the pattern has at least that size.
        queue.enqueue(|event| unsafe {
            check!(queue.0, clEnqueueFillBuffer(
                queue.1, self.object.1, ZEROS.as_ptr().cast(), step, 0, self.size as usize, 0, null(), event
            ))
        })
    }
}
