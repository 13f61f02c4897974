//! Memory objects, which are buffers, sub-buffers and images: their flags, their place in a storage, and
//! their maps.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use almacl_device::{
    ALIGNMENT, Argument, BufferAccess, BufferArgument, DeviceImage, Error, Fault, HostSpan, Result,
    ensure,
};
use opencl_sys as cl;

use super::callbacks::Destructors;
use super::commands::{StorageOwner, Use};
use super::context::Context;
use super::handle::{self, Handle};
use super::image::{HostPitches, Image, ImageRequest};
use super::maps::Maps;
use super::memory::{Holder, Region, Storage};
use super::svm_allocations::SharedPointer;
use super::svm_heap::Allocation;
use super::tensor::Tensor;

const DEVICE_ACCESS: cl::cl_mem_flags =
    cl::CL_MEM_READ_WRITE | cl::CL_MEM_WRITE_ONLY | cl::CL_MEM_READ_ONLY;
const HOST_ACCESS: cl::cl_mem_flags =
    cl::CL_MEM_HOST_WRITE_ONLY | cl::CL_MEM_HOST_READ_ONLY | cl::CL_MEM_HOST_NO_ACCESS;
const HOST_POINTER: cl::cl_mem_flags =
    cl::CL_MEM_USE_HOST_PTR | cl::CL_MEM_ALLOC_HOST_PTR | cl::CL_MEM_COPY_HOST_PTR;

/// An image is a buffer with a shape, so its bytes are tracked, moved and lost by the same rules.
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
    /// The buffer of a sub-buffer or of a 1D buffer image.
    pub parent: Option<Arc<Buffer>>,
    pub(super) image: Option<Box<Image>>,
    /// The shared virtual memory that holds the buffer's bytes, if any does. The storage is then its heap's.
    pub allocation: Option<Arc<Allocation>>,
    pub maps: Maps,
    /// It is set when the buffer is created, if that is as a tensor.
    pub tensor: OnceLock<Tensor>,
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
        check_host_pointer(flags, contents.is_some())?;
        if let Some(given) = contents.as_ref().filter(|_| flags & cl::CL_MEM_USE_HOST_PTR != 0)
            && let Some(pointer) = context.svm.try_find(given.address(0).addr())
        {
            return Self::over_shared_pointer(context, flags, pointer, size, properties);
        }
        let host = match contents {
            Some(given) if flags & cl::CL_MEM_COPY_HOST_PTR != 0 => {
                Some(given.try_copy().map_err(Fault::from)?)
            }
            contents => contents,
        };
        let storage = Storage::new(context.backends.clone(), size, host);
        Ok(Arc::new(Self::with_storage(context, flags, Arc::new(storage), properties)))
    }

    /// A buffer for all of an allocation, through which the commands for buffers serve shared memory too.
    pub fn of_allocation(context: Arc<Context>, allocation: Arc<Allocation>) -> Self {
        let access = if allocation.is_read_only { cl::CL_MEM_READ_ONLY } else { 0 };
        let flags = cl::CL_MEM_USE_HOST_PTR | access;
        let mut buffer = Self::with_storage(context, flags, allocation.heap_storage(), Vec::new());
        buffer.window = allocation.window.clone();
        buffer.allocation = Some(allocation);
        buffer
    }

    fn over_shared_pointer(
        context: Arc<Context>,
        flags: cl::cl_mem_flags,
        SharedPointer { allocation, offset }: SharedPointer,
        size: u64,
        properties: Vec<cl::cl_mem_properties>,
    ) -> Result<Arc<Self>> {
        ensure!(
            offset.is_multiple_of(ALIGNMENT),
            cl::CL_INVALID_HOST_PTR,
            "the pointer is {offset} bytes into shared virtual memory, which is not a multiple of {ALIGNMENT}"
        );
        let mut buffer = Self::of_allocation(context, allocation);
        buffer.window = buffer
            .locate(offset, size)
            .map_err(|error| Error { code: cl::CL_INVALID_BUFFER_SIZE, ..error })?;
        buffer.flags = flags;
        buffer.properties = properties;
        Ok(Arc::new(buffer))
    }

    /// Any image but a 1D buffer image. `contents` gives so many bytes of the application's pixels, which
    /// are copied or used in place, as the flags say.
    pub fn new_image(
        context: Arc<Context>,
        flags: cl::cl_mem_flags,
        request: &ImageRequest,
        contents: Option<impl FnOnce(u64) -> HostSpan>,
        properties: Vec<cl::cl_mem_properties>,
    ) -> Result<Arc<Self>> {
        Self::check_flags(flags)?;
        check_host_pointer(flags, contents.is_some())?;
        ensure!(
            contents.is_some() || (request.pitches.row, request.pitches.slice) == (0, 0),
            cl::CL_INVALID_IMAGE_DESCRIPTOR,
            "an image without a host pointer has no pitches"
        );
        let mut image = Image::new(&context, request, Self::kernel_access(flags), request.pitches)?;
        let mut host = contents.map(|borrow| borrow(image.byte_size()));
        if let Some(given) = host.take_if(|_| flags & cl::CL_MEM_COPY_HOST_PTR != 0) {
            host = Some(image.pack(&given)?);
        }
        let storage = Storage::new(context.backends.clone(), image.byte_size(), host);
        let storage = storage.for_image(image.description);
        let mut object = Self::with_storage(context, flags, Arc::new(storage), properties);
        object.image = Some(Box::new(image));
        Ok(Arc::new(object))
    }

    pub fn sub_buffer(
        self: Arc<Self>,
        flags: cl::cl_mem_flags,
        origin: u64,
        size: u64,
    ) -> Result<Arc<Self>> {
        ensure!(
            self.parent.is_none() && !self.is_image(),
            cl::CL_INVALID_MEM_OBJECT,
            "a sub-buffer or an image cannot have sub-buffers"
        );
        let flags = self.flags_of_child(flags)?;
        ensure!(size > 0, cl::CL_INVALID_BUFFER_SIZE, "a sub-buffer cannot be empty");
        let window = self.locate(origin, size)?;
        ensure!(
            origin.is_multiple_of(ALIGNMENT),
            cl::CL_MISALIGNED_SUB_BUFFER_OFFSET,
            "the origin {origin} is not a multiple of {ALIGNMENT}"
        );
        Ok(Arc::new(self.child(flags, window)))
    }

    /// A 1D buffer image, whose pixels are the first bytes of this buffer.
    pub fn image_over(
        self: Arc<Self>,
        flags: cl::cl_mem_flags,
        request: &ImageRequest,
        properties: Vec<cl::cl_mem_properties>,
    ) -> Result<Arc<Self>> {
        let flags = self.flags_of_child(flags)?;
        let access = Self::kernel_access(flags);
        let image = Image::new(&self.context, request, access, HostPitches::default())?;
        let window = self
            .locate(0, image.byte_size())
            .map_err(|error| Error { code: cl::CL_INVALID_IMAGE_DESCRIPTOR, ..error })?;
        let mut object = self.child(flags, window);
        object.properties = properties;
        object.image = Some(Box::new(image));
        Ok(Arc::new(object))
    }

    fn with_storage(
        context: Arc<Context>,
        flags: cl::cl_mem_flags,
        storage: Arc<Storage>,
        properties: Vec<cl::cl_mem_properties>,
    ) -> Self {
        Self {
            handle: Handle::default(),
            destructors: Destructors::default(),
            context,
            flags: if flags == 0 { cl::CL_MEM_READ_WRITE } else { flags },
            properties,
            window: 0..storage.size(),
            storage,
            parent: None,
            image: None,
            allocation: None,
            maps: Maps::default(),
            tensor: OnceLock::new(),
        }
    }

    /// An object that has a window on this buffer's storage.
    fn child(self: Arc<Self>, flags: cl::cl_mem_flags, window: Range<u64>) -> Self {
        Self {
            handle: Handle::default(),
            destructors: Destructors::default(),
            context: self.context.clone(),
            flags,
            properties: Vec::new(),
            window,
            storage: self.storage.clone(),
            allocation: self.allocation.clone(),
            parent: Some(self),
            image: None,
            maps: Maps::default(),
            tensor: OnceLock::new(),
        }
    }

    /// Checks the flags that are asked for a child, and adds those that it inherits.
    fn flags_of_child(&self, flags: cl::cl_mem_flags) -> Result<cl::cl_mem_flags> {
        Self::check_flags(flags)?;
        ensure!(
            flags & HOST_POINTER == 0,
            cl::CL_INVALID_VALUE,
            "an object that is made from a buffer takes its host pointer flags from that buffer"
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
        Ok(flags | inherited)
    }

    /// The one flag that says whether kernels may read and write an object that has these flags.
    pub fn kernel_access(flags: cl::cl_mem_flags) -> cl::cl_mem_flags {
        match flags & DEVICE_ACCESS {
            0 => cl::CL_MEM_READ_WRITE,
            access => access,
        }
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

    pub fn is_image(&self) -> bool {
        self.image.is_some()
    }

    /// The object's shape, for a call that takes only images.
    pub fn image(&self) -> Result<&Image> {
        self.image.as_deref().ok_or_else(|| {
            Error::new(cl::CL_INVALID_MEM_OBJECT, "the call takes images, and this is a buffer")
        })
    }

    /// Where a sub-buffer starts in its buffer.
    pub fn origin(&self) -> u64 {
        self.parent.as_ref().map_or(0, |parent| self.window.start - parent.window.start)
    }

    /// The object as an argument on the device with this index in the context, in that device's `copy`.
    pub(super) fn argument_on(&self, device: usize, copy: usize) -> Result<Argument> {
        if self.is_image() {
            return Ok(Argument::Image(Box::new(self.image_on(device, copy)?)));
        }
        Ok(Argument::Buffer(BufferArgument {
            memory: self.storage.on_device_with_contents(copy),
            window: self.window.clone(),
            is_read_only: self.flags & cl::CL_MEM_READ_ONLY != 0,
        }))
    }

    /// What a launch's access to that argument means for the object.
    pub(super) fn use_as(
        self: Arc<Self>,
        argument: &Argument,
        access: &BufferAccess,
        copy: usize,
    ) -> Use {
        Use {
            holder: Holder::Device(copy),
            memory: argument.memory(),
            region: if self.is_image() { self.contents() } else { access.range.clone().into() },
            effect: Some(access.effect),
            buffer: self,
        }
    }

    /// The image in a copy on the device with this index in the context, if that device can use it.
    pub(super) fn image_on(&self, device: usize, copy: usize) -> Result<DeviceImage> {
        let image = self.image()?;
        image.check_usable_on(device)?;
        let memory = self.storage.on_device(copy);
        Ok(DeviceImage { memory, offset: self.window.start, description: image.description })
    }

    /// All of the object's bytes within its storage. An image's padding is not among them.
    pub(super) fn contents(&self) -> Region {
        match &self.image {
            Some(image) => image.region_at(self.window.start),
            None => self.window.clone().into(),
        }
    }

    /// The application's pointer to this buffer's first byte, under `CL_MEM_USE_HOST_PTR`.
    pub fn application_pointer(&self) -> Option<*mut u8> {
        if self.flags & cl::CL_MEM_USE_HOST_PTR == 0 {
            return None;
        }
        Some(self.storage.on_host().ok()?.address(self.window.start))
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
}

fn check_host_pointer(flags: cl::cl_mem_flags, has_pointer: bool) -> Result<()> {
    ensure!(
        has_pointer == (flags & (cl::CL_MEM_USE_HOST_PTR | cl::CL_MEM_COPY_HOST_PTR) != 0),
        cl::CL_INVALID_HOST_PTR,
        "a host pointer goes with CL_MEM_USE_HOST_PTR or CL_MEM_COPY_HOST_PTR, and they with one"
    );
    Ok(())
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
