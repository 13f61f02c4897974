//! Makes the tasks of the commands that move the bytes of buffers and images, and checks their arguments.

use std::ops::Range;
use std::sync::Arc;

use almacl_device::{
    ALIGNMENT, Effect, Error, Extent, HostSpan, ImageFill, MemoryId, PixelBox, Placement, Result,
    SvmSupport, Transfer, ensure,
};
use opencl_sys as cl;

use super::buffer::{Buffer, HostUse};
use super::commands::{Task, Use, Work};
use super::maps::{Map, MappedView};
use super::memory::{Holder, Region};
use super::queue::Queue;
use super::svm_allocations::SharedPointer;

/// One end of a transfer: a block within a buffer.
pub struct Block {
    pub buffer: Arc<Buffer>,
    pub placement: Placement,
}

impl Block {
    /// The bytes of some pixels of an image, for a command on a queue whose device must be able to use it.
    pub fn of_pixels(
        object: Arc<Buffer>,
        pixels: &PixelBox,
        queue: &Queue,
    ) -> Result<(Self, Extent)> {
        queue.context.check_same(&object.context, "the image")?;
        let image = object.image()?;
        image.check_usable_on(queue.device_index)?;
        let (placement, extent) = image.locate(pixels)?;
        Ok((Self { buffer: object, placement }, extent))
    }

    /// The bytes from a pointer on.
    pub fn of_shared(pointer: SharedPointer, queue: &Queue) -> Self {
        let buffer = Arc::new(Buffer::of_allocation(queue.context.clone(), pointer.allocation));
        Self { buffer, placement: Placement::at(pointer.offset) }
    }

    /// The block's placement within its buffer's storage.
    fn locate(&self, extent: Extent) -> Result<Placement> {
        let bounds = self.placement.bounds(extent).ok_or_else(|| {
            Error::new(cl::CL_INVALID_VALUE, "the region passes the end of the buffer")
        })?;
        let range = self.buffer.locate(bounds.start, bounds.end - bounds.start)?;
        Ok(Placement { offset: range.start, ..self.placement })
    }
}

/// Makes one task for a queue.
pub struct TaskBuilder<'a> {
    queue: &'a Queue,
    task: Task,
}

impl<'a> TaskBuilder<'a> {
    pub fn new(queue: &'a Queue) -> Self {
        Self { queue, task: Task::default() }
    }

    pub fn read(
        mut self,
        from: Block,
        to: (HostSpan, Placement),
        extent: Extent,
    ) -> Result<Arc<Task>> {
        from.buffer.check_host_use(HostUse::Read)?;
        let from = self.use_block(from, extent, Effect::Read)?;
        Ok(self.finish(Transfer::Read { from, to, extent }))
    }

    pub fn write(
        mut self,
        from: (HostSpan, Placement),
        to: Block,
        extent: Extent,
    ) -> Result<Arc<Task>> {
        to.buffer.check_host_use(HostUse::Write)?;
        let to = self.use_block(to, extent, Effect::Overwrite)?;
        Ok(self.finish(Transfer::Write { from, to, extent }))
    }

    pub fn copy(mut self, from: Block, to: Block, extent: Extent) -> Result<Arc<Task>> {
        let from = self.use_block(from, extent, Effect::Read)?;
        let to = self.use_block(to, extent, Effect::Overwrite)?;
        let overlaps = from.0 == to.0
            && Region::of_block(from.1, extent).overlaps(&Region::of_block(to.1, extent));
        ensure!(!overlaps, cl::CL_MEM_COPY_OVERLAP, "the source and the destination overlap");
        Ok(self.finish(Transfer::Copy { from, to, extent }))
    }

    pub fn fill(
        mut self,
        buffer: Arc<Buffer>,
        offset: u64,
        size: u64,
        pattern: &[u8],
    ) -> Result<Arc<Task>> {
        let step = pattern.len() as u64;
        ensure!(
            offset.is_multiple_of(step) && size.is_multiple_of(step),
            cl::CL_INVALID_VALUE,
            "the offset {offset} and the size {size} must be multiples of the pattern's size, {step}"
        );
        let range = buffer.locate(offset, size)?;
        let memory = self.use_on_device(buffer, range.clone().into(), Effect::Overwrite)?;
        Ok(self.finish(Transfer::Fill { memory, range, pattern: pattern.to_vec() }))
    }

    pub fn fill_image(
        mut self,
        object: Arc<Buffer>,
        pixels: PixelBox,
        color: [u32; 4],
    ) -> Result<Arc<Task>> {
        let (block, extent) = Block::of_pixels(object, &pixels, self.queue)?;
        let mut image =
            block.buffer.image_on(self.queue.device_index, self.copy_of(&block.buffer))?;
        (image.memory, _) = self.use_block(block, extent, Effect::Overwrite)?;
        self.task.work = Some(Work::FillImage(Arc::new(ImageFill { image, pixels, color })));
        Ok(Arc::new(self.task))
    }

    /// Also returns the mapped pointer, which counts as mapped from now on.
    pub fn map(
        mut self,
        buffer: Arc<Buffer>,
        flags: cl::cl_map_flags,
        offset: u64,
        size: u64,
    ) -> Result<(Arc<Task>, *mut u8)> {
        ensure!(size > 0, cl::CL_INVALID_VALUE, "a map cannot be empty");
        let range = buffer.locate(offset, size)?;
        let effect = effect_of_map(&buffer, flags)?;
        self.check_context(&buffer)?;
        let writable = if effect == Effect::Read { 0..0 } else { range.clone() };
        let in_place = self.view_of(&buffer, &writable);
        let address = match &in_place {
            Some(MappedView { memory, view, .. }) => {
                let discards = effect == Effect::Overwrite;
                let map = Transfer::Map { memory: *memory, range: range.clone(), discards };
                self.task.work = Some(Work::Transfer(Arc::new(map)));
                view.span.address(range.start)
            }
            None => buffer.storage.on_host()?.address(range.start),
        };
        let memory = in_place.as_ref().map(|in_place| in_place.memory);
        buffer.maps.add(address, Map { writable: writable.into(), in_place });
        Ok((self.finish_mapping(buffer, memory, range.into(), Some(effect)), address))
    }

    /// Like `map`. An image is always mapped in its copy on the host.
    pub fn map_image(
        self,
        object: Arc<Buffer>,
        flags: cl::cl_map_flags,
        pixels: &PixelBox,
    ) -> Result<(Arc<Task>, *mut u8)> {
        let effect = effect_of_map(&object, flags)?;
        let (block, extent) = Block::of_pixels(object, pixels, self.queue)?;
        let region = Region::of_block(block.locate(extent)?, extent);
        let address = block.buffer.storage.on_host()?.address(region.placement.offset);
        let writable = if effect == Effect::Read { Region::from(0..0) } else { region };
        block.buffer.maps.add(address, Map { writable, in_place: None });
        Ok((self.finish_mapping(block.buffer, None, region, Some(effect)), address))
    }

    pub fn unmap(mut self, buffer: Arc<Buffer>, address: *mut u8) -> Result<Arc<Task>> {
        self.check_context(&buffer)?;
        let Map { writable, in_place } = buffer.maps.remove(address)?;
        let memory = in_place.as_ref().map(|in_place| in_place.memory);
        if let Some(MappedView { memory, view, writable: written }) = in_place {
            let unmap = Transfer::Unmap { memory, written, view };
            self.task.work = Some(Work::Transfer(Arc::new(unmap)));
        }
        Ok(self.finish_mapping(buffer, memory, writable, None))
    }

    /// Shared memory is always mapped in its copy on the host, where its pointers are valid.
    pub fn map_shared(
        self,
        pointer: &SharedPointer,
        flags: cl::cl_map_flags,
        size: u64,
    ) -> Result<Arc<Task>> {
        ensure!(size > 0, cl::CL_INVALID_VALUE, "a map cannot be empty");
        let buffer = Block::of_shared(pointer.clone(), self.queue).buffer;
        let range = buffer.locate(pointer.offset, size)?;
        let effect = effect_of_map(&buffer, flags)?;
        let writable = if effect == Effect::Read { 0..0 } else { range.clone() };
        pointer
            .allocation
            .maps
            .add(pointer.address(), Map { writable: writable.into(), in_place: None });
        Ok(self.finish_mapping(buffer, None, range.into(), Some(effect)))
    }

    pub fn unmap_shared(self, pointer: SharedPointer) -> Result<Arc<Task>> {
        let map = pointer.remove_map()?;
        let buffer = Block::of_shared(pointer, self.queue).buffer;
        Ok(self.finish_mapping(buffer, None, map.writable, None))
    }

    pub fn migrate(
        self,
        buffers: Vec<Arc<Buffer>>,
        flags: cl::cl_mem_migration_flags,
    ) -> Result<Arc<Task>> {
        let parts = buffers.into_iter().map(|buffer| (buffer.contents(), buffer));
        self.migrate_parts(parts.collect(), flags)
    }

    /// Each pointer comes with a size, and a size of 0 stands for all of its allocation.
    pub fn migrate_shared(
        self,
        ranges: Vec<(SharedPointer, u64)>,
        flags: cl::cl_mem_migration_flags,
    ) -> Result<Arc<Task>> {
        let mut parts = Vec::new();
        for (pointer, size) in ranges {
            let Block { buffer, placement } = Block::of_shared(pointer, self.queue);
            let range = if size == 0 {
                buffer.window.clone()
            } else {
                buffer.locate(placement.offset, size)?
            };
            parts.push((range.into(), buffer));
        }
        self.migrate_parts(parts, flags)
    }

    fn migrate_parts(
        mut self,
        parts: Vec<(Region, Arc<Buffer>)>,
        flags: cl::cl_mem_migration_flags,
    ) -> Result<Arc<Task>> {
        const TO_HOST: u64 = cl::CL_MIGRATE_MEM_OBJECT_HOST;
        const UNDEFINED: u64 = cl::CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED;
        ensure!(
            flags & !(TO_HOST | UNDEFINED) == 0,
            cl::CL_INVALID_VALUE,
            "{flags:#x} is not a set of migration flags"
        );
        let svm_support = self.queue.context.svm.support_on(self.queue.device_index);
        for (region, buffer) in parts {
            self.check_context(&buffer)?;
            let is_used_on_host =
                buffer.allocation.is_some() && svm_support == Some(SvmSupport::InPlace);
            let holder = if flags & TO_HOST != 0 || is_used_on_host {
                Holder::Host
            } else {
                Holder::Device(self.copy_of(&buffer))
            };
            // A migration is only a hint, so an image stays away from a device that cannot use it.
            let can_go = holder == Holder::Host
                || buffer
                    .image
                    .as_ref()
                    .is_none_or(|image| image.check_usable_on(self.queue.device_index).is_ok());
            if can_go && flags & UNDEFINED == 0 {
                if let Holder::Device(copy) = holder {
                    buffer.storage.on_device_with_contents(copy);
                }
                let effect = Some(Effect::Read);
                self.task.uses.push(Use { buffer, holder, memory: None, region, effect });
            }
        }
        Ok(Arc::new(self.task))
    }

    /// The index of a buffer's copy on the queue's device.
    fn copy_of(&self, buffer: &Buffer) -> usize {
        buffer.storage.copy_on(self.queue.device_index)
    }

    fn check_context(&self, buffer: &Buffer) -> Result<()> {
        self.queue.context.check_same(&buffer.context, "the buffer")
    }

    /// The device's own memory, if a map can be made there and so copies nothing.
    fn view_of(&self, buffer: &Buffer, writable: &Range<u64>) -> Option<MappedView> {
        // A cache writes whole lines back, so a map that ends inside a line could overwrite a kernel's
        // results there.
        let is_line_edge =
            |edge: u64| edge.is_multiple_of(ALIGNMENT) || edge == buffer.storage.size();
        let owns_its_lines = is_line_edge(writable.start) && is_line_edge(writable.end);
        // With several devices, the unmap could come through another device's queue.
        let is_only_device = self.queue.context.devices.len() == 1;
        if !owns_its_lines || !is_only_device || buffer.application_pointer().is_some() {
            return None;
        }
        let memory = buffer.storage.on_device(self.queue.device_index);
        let view = self.queue.device().backend.view(memory)?;
        Some(MappedView { memory, view, writable: writable.clone() })
    }

    /// Notes a use of a buffer's storage, and returns that storage's memory on the queue's device.
    fn use_on_device(
        &mut self,
        buffer: Arc<Buffer>,
        region: Region,
        effect: Effect,
    ) -> Result<MemoryId> {
        self.check_context(&buffer)?;
        let copy = self.copy_of(&buffer);
        let memory = match effect {
            Effect::Overwrite => buffer.storage.on_device(copy),
            _ => buffer.storage.on_device_with_contents(copy),
        };
        self.task.uses_svm |= buffer.allocation.is_some();
        if !region.is_empty() {
            let (holder, effect) = (Holder::Device(copy), Some(effect));
            self.task.uses.push(Use { buffer, holder, memory: Some(memory), region, effect });
        }
        Ok(memory)
    }

    /// The same for a block. Also returns its placement within the storage.
    fn use_block(
        &mut self,
        block: Block,
        extent: Extent,
        effect: Effect,
    ) -> Result<(MemoryId, Placement)> {
        let placement = block.locate(extent)?;
        let region = Region::of_block(placement, extent);
        let memory = self.use_on_device(block.buffer, region, effect)?;
        Ok((memory, placement))
    }

    /// Completes the task. A transfer of no bytes gives the device no work.
    fn finish(mut self, transfer: Transfer) -> Arc<Task> {
        if !self.task.uses.is_empty() {
            self.task.work = Some(Work::Transfer(Arc::new(transfer)));
        }
        Arc::new(self.task)
    }

    /// Finishes a map or an unmap of the device's `memory`, or else of the copy on the host.
    fn finish_mapping(
        mut self,
        buffer: Arc<Buffer>,
        memory: Option<MemoryId>,
        region: Region,
        effect: Option<Effect>,
    ) -> Arc<Task> {
        let holder =
            if memory.is_some() { Holder::Device(self.queue.device_index) } else { Holder::Host };
        self.task.uses.push(Use { buffer, holder, memory, region, effect });
        self.task.is_mapping = true;
        Arc::new(self.task)
    }
}

/// What a map with these flags does to its bytes, if the buffer's own flags allow it.
fn effect_of_map(buffer: &Buffer, flags: cl::cl_map_flags) -> Result<Effect> {
    let (effect, host_uses) = decode_map_flags(flags)?;
    for &host_use in host_uses {
        buffer.check_host_use(host_use)?;
    }
    Ok(effect)
}

fn decode_map_flags(flags: cl::cl_map_flags) -> Result<(Effect, &'static [HostUse])> {
    const READ_WRITE: cl::cl_map_flags = cl::CL_MAP_READ | cl::CL_MAP_WRITE;
    match flags {
        cl::CL_MAP_READ => Ok((Effect::Read, &[HostUse::Read])),
        cl::CL_MAP_WRITE => Ok((Effect::Modify, &[HostUse::Write])),
        0 | READ_WRITE => Ok((Effect::Modify, &[HostUse::Read, HostUse::Write])),
        cl::CL_MAP_WRITE_INVALIDATE_REGION => Ok((Effect::Overwrite, &[HostUse::Write])),
        _ => Err(Error::new(
            cl::CL_INVALID_VALUE,
            format!("{flags:#x} is not a valid set of map flags"),
        )),
    }
}
