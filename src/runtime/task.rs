//! What a command does: the work for its device, and the bytes that it needs and changes.

use std::ops::Range;
use std::sync::Arc;

use almacl_device::{ALIGNMENT, Extent, HostSpan, MemoryId, Placement, Transfer};
use opencl_sys as cl;
use smallvec::SmallVec;

use super::buffer::Map;
use super::residency::Holder;
use super::{Buffer, Error, HostUse, Queue, Result, ensure};

/// The default task does nothing, as a marker does.
#[derive(Default)]
pub struct Task {
    pub(super) work: Option<Work>,
    pub(super) uses: Uses,
}

#[derive(Clone)]
pub(super) enum Work {
    Transfer(Arc<Transfer>),
    Launch(Arc<dyn almacl_device::Launch>),
}

/// Launches that repeat one another share theirs.
pub(super) type Uses = Arc<UseList>;
pub(super) type UseList = SmallVec<[Use; 3]>;

#[derive(Clone)]
pub(super) struct Use {
    pub buffer: Arc<Buffer>,
    pub holder: Holder,
    /// Within the buffer's storage.
    pub range: Range<u64>,
    pub effect: Effect,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Read,
    /// Writes every byte of the range.
    Overwrite,
    /// Writes some of it.
    Modify,
    /// The host may have written it through a map.
    Unmap,
}

/// One end of a transfer: a block within a buffer.
pub struct Block {
    pub buffer: Arc<Buffer>,
    pub placement: Placement,
}

impl Use {
    pub(super) fn needs_contents(&self) -> bool {
        matches!(self.effect, Effect::Read | Effect::Modify)
    }

    pub(super) fn is_in_place(&self) -> bool {
        let residency = &self.buffer.storage.residency;
        residency.is_all_at(self.holder) || self.range.is_empty() || {
            let residency = residency.lock();
            !residency.is_moving()
                && (!self.needs_contents() || residency.is_current(self.holder, &self.range))
        }
    }

    pub(super) fn commit(&self, has_succeeded: bool) {
        let residency = &self.buffer.storage.residency;
        if self.range.is_empty()
            || (has_succeeded && (self.effect == Effect::Read || residency.is_only_at(self.holder)))
        {
            return;
        }
        let mut residency = residency.lock();
        match (self.effect, has_succeeded, self.holder) {
            (Effect::Overwrite | Effect::Modify, true, _) => {
                residency.written(self.holder, &self.range)
            }
            (Effect::Unmap, ..) => residency.claim(self.holder, &self.range),
            // The failure may have been the loss of this very copy.
            (Effect::Read, false, Holder::Device(_)) => {
                residency.distrust(self.holder, &self.range)
            }
            _ => {}
        }
    }
}

impl Task {
    pub fn read(
        queue: &Queue,
        from: Block,
        to: (HostSpan, Placement),
        extent: Extent,
    ) -> Result<Self> {
        from.buffer.check_host_use(HostUse::Read)?;
        let mut task = Self::default();
        let from = task.use_block(queue, from, extent, Effect::Read)?;
        Ok(task.with(Transfer::Read { from, to, extent }))
    }

    pub fn write(
        queue: &Queue,
        from: (HostSpan, Placement),
        to: Block,
        extent: Extent,
    ) -> Result<Self> {
        to.buffer.check_host_use(HostUse::Write)?;
        let mut task = Self::default();
        let to = task.use_block(queue, to, extent, Effect::Overwrite)?;
        Ok(task.with(Transfer::Write { from, to, extent }))
    }

    pub fn copy(queue: &Queue, from: Block, to: Block, extent: Extent) -> Result<Self> {
        let mut task = Self::default();
        let from = task.use_block(queue, from, extent, Effect::Read)?;
        let to = task.use_block(queue, to, extent, Effect::Overwrite)?;
        let overlaps = from.0 == to.0 && from.1.overlaps(to.1, extent);
        ensure!(!overlaps, cl::CL_MEM_COPY_OVERLAP, "the source and the destination overlap");
        Ok(task.with(Transfer::Copy { from, to, extent }))
    }

    pub fn fill(
        queue: &Queue,
        buffer: Arc<Buffer>,
        offset: u64,
        size: u64,
        pattern: &[u8],
    ) -> Result<Self> {
        let step = pattern.len() as u64;
        ensure!(
            offset.is_multiple_of(step) && size.is_multiple_of(step),
            cl::CL_INVALID_VALUE,
            "the offset {offset} and the size {size} must be multiples of the pattern's size, {step}"
        );
        let range = buffer.locate(offset, size)?;
        let mut task = Self::default();
        let memory = task.use_on_device(queue, buffer, range.clone(), Effect::Overwrite)?;
        Ok(task.with(Transfer::Fill { memory, range, pattern: pattern.to_vec() }))
    }

    /// Also returns the mapped pointer, which counts as mapped from now on.
    pub fn map(
        queue: &Queue,
        buffer: Arc<Buffer>,
        flags: cl::cl_map_flags,
        offset: u64,
        size: u64,
    ) -> Result<(Self, *mut u8)> {
        const READ_WRITE: cl::cl_map_flags = cl::CL_MAP_READ | cl::CL_MAP_WRITE;
        let (effect, host_uses): (_, &[_]) = match flags {
            cl::CL_MAP_READ => (Effect::Read, &[HostUse::Read]),
            cl::CL_MAP_WRITE => (Effect::Modify, &[HostUse::Write]),
            0 | READ_WRITE => (Effect::Modify, &[HostUse::Read, HostUse::Write]),
            cl::CL_MAP_WRITE_INVALIDATE_REGION => (Effect::Overwrite, &[HostUse::Write]),
            _ => {
                return Err(Error::new(
                    cl::CL_INVALID_VALUE,
                    format!("{flags:#x} is not a valid set of map flags"),
                ));
            }
        };
        ensure!(size > 0, cl::CL_INVALID_VALUE, "a map cannot be empty");
        let range = buffer.locate(offset, size)?;
        host_uses.iter().try_for_each(|&host_use| buffer.check_host_use(host_use))?;
        queue.context.check_same(&buffer.context, "the buffer")?;
        let writable = if effect == Effect::Read { 0..0 } else { range.clone() };
        // A cache writes whole lines back, and the rest of one may be a kernel's.
        let owns_its_lines = [writable.start, writable.end]
            .iter()
            .all(|&edge| edge.is_multiple_of(ALIGNMENT) || edge == buffer.storage.size);
        // With several devices, the unmap could come through another's queue.
        let may_view = owns_its_lines
            && queue.context.devices.len() == 1
            && buffer.application_pointer().is_none();
        let view =
            may_view.then(|| queue.device().backend.view(buffer.storage.on_device(0))).flatten();
        let mut task = Self::default();
        let span = if let Some(view) = &view {
            let memory = task.use_on_device(queue, buffer.clone(), range.clone(), effect)?;
            task = task.with(Transfer::Map {
                memory,
                range: range.clone(),
                discards: effect == Effect::Overwrite,
            });
            view.span.clone()
        } else {
            task.add_use(
                queue,
                Use { buffer: buffer.clone(), holder: Holder::Host, range: range.clone(), effect },
            )?;
            buffer.storage.host()?
        };
        let address = span.address(range.start);
        buffer.add_map(address, Map { writable, view });
        Ok((task, address))
    }

    pub fn unmap(queue: &Queue, buffer: Arc<Buffer>, address: *mut u8) -> Result<Self> {
        queue.context.check_same(&buffer.context, "the buffer")?;
        let Map { writable: range, view } = buffer.remove_map(address)?;
        let holder = if view.is_some() { Holder::Device(0) } else { Holder::Host };
        let unmap = |view| Transfer::Unmap {
            memory: buffer.storage.on_device(0),
            written: range.clone(),
            view,
        };
        let mut task =
            Self { work: view.map(unmap).map(Arc::new).map(Work::Transfer), uses: Uses::default() };
        task.add_use(queue, Use { buffer, holder, range, effect: Effect::Unmap })?;
        Ok(task)
    }

    pub fn migrate(
        queue: &Queue,
        buffers: Vec<Arc<Buffer>>,
        flags: cl::cl_mem_migration_flags,
    ) -> Result<Self> {
        let (to_host, undefined) =
            (cl::CL_MIGRATE_MEM_OBJECT_HOST, cl::CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED);
        ensure!(
            flags & !(to_host | undefined) == 0,
            cl::CL_INVALID_VALUE,
            "{flags:#x} is not a set of migration flags"
        );
        let holder =
            if flags & to_host != 0 { Holder::Host } else { Holder::Device(queue.device_index) };
        let mut task = Self::default();
        for buffer in buffers {
            task.add_use(
                queue,
                Use { range: buffer.window.clone(), buffer, holder, effect: Effect::Read },
            )?;
        }
        Ok(if flags & undefined != 0 { Self::default() } else { task })
    }

    /// Notes a use of `range` of a buffer's storage, and returns that storage's memory on the queue's device.
    fn use_on_device(
        &mut self,
        queue: &Queue,
        buffer: Arc<Buffer>,
        range: Range<u64>,
        effect: Effect,
    ) -> Result<MemoryId> {
        let storage = buffer.storage.clone();
        self.add_use(
            queue,
            Use { buffer, holder: Holder::Device(queue.device_index), range, effect },
        )?;
        Ok(storage.on_device(queue.device_index))
    }

    fn use_block(
        &mut self,
        queue: &Queue,
        block: Block,
        extent: Extent,
        effect: Effect,
    ) -> Result<(MemoryId, Placement)> {
        let Block { buffer, placement } = block;
        let bounds = (placement.bounds(extent)).ok_or_else(|| {
            Error::new(cl::CL_INVALID_VALUE, "the region passes the end of the buffer")
        })?;
        let range = buffer.locate(bounds.start, bounds.end - bounds.start)?;
        let has_gaps = extent.iter().product::<u64>() < range.end - range.start;
        let effect = if effect == Effect::Overwrite && has_gaps { Effect::Modify } else { effect };
        let placement = Placement { offset: range.start, ..placement };
        Ok((self.use_on_device(queue, buffer, range, effect)?, placement))
    }

    fn add_use(&mut self, queue: &Queue, usage: Use) -> Result<()> {
        queue.context.check_same(&usage.buffer.context, "the buffer")?;
        Arc::make_mut(&mut self.uses).extend(Some(usage).filter(|usage| !usage.range.is_empty()));
        Ok(())
    }

    /// A transfer of no bytes is no work.
    fn with(self, transfer: Transfer) -> Self {
        Self { work: (!self.uses.is_empty()).then(|| Work::Transfer(transfer.into())), ..self }
    }
}
