//! Makes the task of a launch that has shared virtual memory.

use std::ops::Range;
use std::sync::Arc;

use almacl_device::{
    Argument, BufferArgument, Effect, Fault, HostSpan, Kernel, MemoryId, NdRange, Result,
    SvmArguments, SvmPart, SvmPointer, SvmSupport, ensure,
};
use opencl_sys as cl;
use smallvec::SmallVec;

use super::buffer::Buffer;
use super::commands::{KernelCall, StorageOwner, Task, Use, Work};
use super::memory::{Holder, Storage};
use super::queue::Queue;
use super::svm_heap::Allocation;
use crate::summary::Tally;

pub(super) enum Given {
    Value(Argument),
    /// A buffer or an image, which may be over shared memory.
    Object(Arc<Buffer>),
    /// A pointer that is so many bytes into the buffer of its allocation.
    Pointer(Arc<Buffer>, u64),
}

pub(super) struct SvmLaunch<'a> {
    pub queue: &'a Queue,
    pub kernel: &'a Arc<dyn Kernel>,
    pub given: Vec<Given>,
    /// The allocations that `clSetKernelExecInfo` has named.
    pub listed: Vec<Arc<Allocation>>,
}

/// A kernel's reach table, which later launches share for as long as they reach the same bytes.
pub(super) struct ReachTable {
    reach: Vec<SvmPart>,
    buffer: Arc<Buffer>,
}

/// Some bytes of a heap that a launch can reach.
struct Reachable {
    part: SvmPart,
    window: Range<u64>,
    owner: Arc<dyn StorageOwner>,
}

/// Keeps alive all that a launch can reach in one heap. There is at least one owner.
struct Owners(Vec<Arc<dyn StorageOwner>>);

impl SvmLaunch<'_> {
    pub(super) fn task(
        &self,
        range: NdRange,
        tally: Option<Arc<Tally>>,
        table: &mut Option<ReachTable>,
    ) -> Result<Arc<Task>> {
        let device = self.queue.device_index;
        let support = self.queue.context.svm.support_on(device);
        ensure!(
            support.is_some()
                || (self.listed.is_empty()
                    && !self.given.iter().any(|it| matches!(it, Given::Pointer(..)))),
            cl::CL_INVALID_OPERATION,
            "the queue's device cannot use the context's shared virtual memory; of its companions, only one can"
        );
        let (pointers, mut reachable) = self.shared_arguments();
        reachable.extend(self.listed.iter().map(Reachable::of_allocation));
        reachable.sort_by_key(|it| it.part.addresses.start);
        let listed = self.listed.iter().map(|allocation| allocation.on_host()).collect();
        let svm = Arc::new(SvmArguments { pointers, reach: joined(&reachable), listed });

        // A heap may grow meanwhile, and all of the launch must be in one copy.
        let mut objects = Vec::from_iter(self.given.iter().map(Given::object));
        let given_allocations = objects.iter().flatten().filter_map(|it| it.allocation.as_ref());
        let any_allocation = given_allocations.chain(&self.listed).next();
        let heap_copy = any_allocation.map_or(device, |it| it.storage().copy_on(device));
        let copy_of = |it: &Buffer| if it.allocation.is_some() { heap_copy } else { device };
        let is_in_place = support == Some(SvmSupport::InPlace);
        let mut arguments = SmallVec::<[Argument; 4]>::new();
        for given in &self.given {
            arguments.push(match given {
                Given::Value(value) => value.clone(),
                _ if is_in_place && given.as_shared().is_some() => {
                    Argument::Null { size: size_of::<usize>() }
                }
                Given::Object(buffer) | Given::Pointer(buffer, _) => {
                    buffer.argument_on(device, copy_of(buffer))?
                }
            });
        }
        // A launch that can reach nothing is an ordinary one, as it is on a device without shared memory.
        let svm = Some(svm).filter(|svm| support.is_some() && !svm.reach.is_empty());
        if let Some(svm) = svm.as_ref().filter(|_| self.kernel.needs_reach_table()) {
            let table = self.reach_table(svm, table)?;
            arguments.push(heap_argument(&reachable[0], svm, heap_copy));
            arguments.push(table.argument_on(device, device)?);
            objects.extend([None, Some(table)]);
        }
        let Some(call) = KernelCall::prepare(self.kernel.clone(), range, arguments, svm, tally)?
        else {
            return Ok(Arc::default());
        };

        let mut task =
            Task { work: Some(Work::Launch(call.clone())), uses_svm: true, ..Task::default() };
        let mut heap_accesses = Vec::new();
        for access in &call.prepared.accesses {
            let argument = &call.arguments[access.argument];
            match objects[access.argument] {
                Some(object) => {
                    task.uses.push(object.clone().use_as(argument, access, copy_of(object)))
                }
                None => heap_accesses.push((access.range.clone(), access.effect)),
            }
        }
        if is_in_place {
            for heap in reachable
                .chunk_by(|one, next| std::ptr::eq(one.owner.storage(), next.owner.storage()))
            {
                add_uses(&mut task, heap, Holder::Host, None, accesses_in_place(heap));
            }
        } else if !heap_accesses.is_empty() {
            let memory = call.arguments[self.given.len()].memory();
            add_uses(&mut task, &reachable, Holder::Device(heap_copy), memory, heap_accesses);
        }
        Ok(Arc::new(task))
    }

    /// The arguments that a kernel sees as pointers into shared memory, and what each lets it reach.
    fn shared_arguments(&self) -> (Vec<SvmPointer>, Vec<Reachable>) {
        let (mut pointers, mut reachable) = (Vec::new(), Vec::new());
        for (argument, given) in self.given.iter().enumerate() {
            let (Some(buffer), Some(offset)) = (given.object(), given.as_shared()) else {
                continue;
            };
            let Some(allocation) = &buffer.allocation else { continue };
            let start = allocation.address_in_heap(buffer.window.start);
            pointers.push(SvmPointer { argument, address: start + offset, offset });
            let is_read_only = buffer.flags & cl::CL_MEM_READ_ONLY != 0;
            reachable.push(Reachable {
                part: SvmPart { addresses: start..start + buffer.size(), is_read_only },
                window: buffer.window.clone(),
                owner: buffer.clone(),
            });
        }
        (pointers, reachable)
    }

    fn reach_table<'a>(
        &self,
        svm: &SvmArguments,
        kept: &'a mut Option<ReachTable>,
    ) -> Result<&'a Arc<Buffer>> {
        let table = match kept.take() {
            Some(table) if table.reach == svm.reach => table,
            _ => {
                let bytes = self.kernel.reach_table(svm);
                let size = bytes.len() as u64;
                let host = HostSpan::zeroed(size).map_err(Fault::from)?;
                host.view_mut(0..size).copy_from(bytes.as_slice());
                let flags = cl::CL_MEM_READ_ONLY | cl::CL_MEM_USE_HOST_PTR;
                let buffer =
                    Buffer::new(self.queue.context.clone(), flags, size, Some(host), Vec::new())?;
                ReachTable { reach: svm.reach.clone(), buffer }
            }
        };
        Ok(&kept.insert(table).buffer)
    }
}

impl Given {
    fn object(&self) -> Option<&Arc<Buffer>> {
        match self {
            Self::Value(_) => None,
            Self::Object(object) | Self::Pointer(object, _) => Some(object),
        }
    }

    /// The pointer's offset in its buffer, if the argument is a pointer into shared memory.
    fn as_shared(&self) -> Option<u64> {
        match self {
            Self::Object(object) if object.allocation.is_some() && !object.is_image() => Some(0),
            Self::Pointer(_, offset) => Some(*offset),
            _ => None,
        }
    }
}

impl Reachable {
    fn of_allocation(allocation: &Arc<Allocation>) -> Self {
        let start = allocation.address().addr() as u64;
        Self {
            part: SvmPart {
                addresses: start..start + allocation.size(),
                is_read_only: allocation.is_read_only,
            },
            window: allocation.window.clone(),
            owner: allocation.clone(),
        }
    }

    /// Turns the host's addresses into offsets in this one's heap.
    fn locate(&self, addresses: &Range<u64>) -> Range<u64> {
        let base = self.part.addresses.start - self.window.start;
        addresses.start - base..addresses.end - base
    }
}

impl StorageOwner for Owners {
    fn storage(&self) -> &Storage {
        self.0[0].storage()
    }
}

/// The parts of a sorted list, with those joined that overlap.
fn joined(reachable: &[Reachable]) -> Vec<SvmPart> {
    let mut parts = Vec::<SvmPart>::new();
    for Reachable { part, .. } in reachable {
        match parts.last_mut() {
            Some(last) if part.addresses.start < last.addresses.end => {
                last.addresses.end = last.addresses.end.max(part.addresses.end);
                last.is_read_only &= part.is_read_only;
            }
            _ => parts.push(part.clone()),
        }
    }
    parts
}

fn heap_argument(first: &Reachable, svm: &SvmArguments, copy: usize) -> Argument {
    Argument::Buffer(BufferArgument {
        memory: first.owner.storage().on_device(copy),
        window: first.locate(&svm.span()),
        is_read_only: false,
    })
}

/// Nothing says what another driver's kernel does, so it counts as writing all that it is allowed to.
fn accesses_in_place(heap: &[Reachable]) -> Vec<(Range<u64>, Effect)> {
    let access = |part: SvmPart| {
        (
            heap[0].locate(&part.addresses),
            if part.is_read_only { Effect::Read } else { Effect::Modify },
        )
    };
    joined(heap).into_iter().map(access).collect()
}

/// Adds the uses for rising accesses to one heap. Allocations of one size that follow each other, such as
/// the nodes of a tree, become the rows of one region, and so move in one transfer.
fn add_uses(
    task: &mut Task,
    heap: &[Reachable],
    holder: Holder,
    memory: Option<MemoryId>,
    accesses: Vec<(Range<u64>, Effect)>,
) {
    let owners = Arc::new(Owners(heap.iter().map(|it| it.owner.clone()).collect()));
    let first = task.uses.len();
    for (range, effect) in accesses {
        let effect = Some(effect);
        let last = task.uses[first..].last_mut();
        if !last.is_some_and(|last| last.effect == effect && last.region.try_append(&range)) {
            task.uses.push(Use {
                buffer: owners.clone(),
                holder,
                memory,
                region: range.into(),
                effect,
            });
        }
    }
}
