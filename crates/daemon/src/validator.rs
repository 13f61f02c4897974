//! Turns what a client asks for into work that stays within that client's own buffers.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use almacl_device::{
    ALIGNMENT, BufferArgument, Extent, Fault, FaultKind, HostSpan, MAX_COPIED_AT_ONCE, MemoryId,
    NdRange, Placement, Transfer,
};
use almacl_kernels::{Binding, Few, Kernel, Plan, Shape};
use almacl_protocol::{
    ARENA_SIZE, Action, Argument, Block, Buffer, CompiledArgument, IndexSpace, KernelHandle,
    MAX_ACTION_SIZE, MAX_PIECE, MAX_ROWS, WINDOW,
};

use crate::account::{Account, Allocation};
use crate::programs::{ClientKernel, ProgramTable};

/// The longest pattern that OpenCL allows in a fill.
const MAX_PATTERN: u64 = 128;
/// A correct client frees a buffer that could not be made before it can have asked for this many more.
const MAX_UNMADE_BUFFERS: usize = 2 * WINDOW;

pub(crate) enum Denial {
    /// No correct client asks for this, so the session ends.
    Violation(String),
    /// The request fails, and the session goes on.
    Fault(Fault),
}

impl From<Fault> for Denial {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

/// A request that has passed.
pub(crate) struct Validated {
    pub task: Task,
    /// The buffers that it names, which must live until it has ended.
    pub allocations: Few<Arc<Allocation>>,
}

#[expect(clippy::large_enum_variant, reason = "a box would cost each launch an allocation")]
pub(crate) enum Task {
    /// `payload` is the part of the arena that a read fills.
    Transfer {
        transfer: Transfer,
        payload: Range<u64>,
    },
    Launch {
        kernel: Arc<Kernel>,
        plan: Plan<MemoryId>,
    },
    /// Its buffers are the client's own. The kernel checks the rest when it prepares the launch.
    LaunchCompiled {
        kernel: Arc<ClientKernel>,
        range: Box<NdRange>,
        arguments: Vec<almacl_device::Argument>,
    },
    Prefetch(Arc<Kernel>),
    BuffersSaved,
    Nothing,
}

/// Holds all that one session can name.
pub(crate) struct Validator {
    account: Arc<Account>,
    kernels: Vec<Arc<Kernel>>,
    arena: HostSpan,
    /// By handle. The client picks those, so this map has a hash that it cannot foresee.
    buffers: HashMap<u64, Arc<Allocation>>,
    /// Why the buffers with these handles could not be made. They must not pass for zeros.
    unmade: HashMap<u64, Fault>,
    /// The buffers that the request being checked has named so far.
    named: Few<Arc<Allocation>>,
    prefetched: HashSet<u32>,
    programs: ProgramTable,
    /// The parts of a long action that have come so far.
    parts: Vec<u8>,
}

fn require(holds: bool, otherwise: &str) -> Result<(), Denial> {
    if holds { Ok(()) } else { Err(Denial::Violation(format!("it asked for {otherwise}"))) }
}

impl Validator {
    pub(crate) fn new(account: Arc<Account>, kernels: Vec<Arc<Kernel>>, arena: HostSpan) -> Self {
        Self {
            programs: ProgramTable::new(account.clone()),
            parts: Vec::new(),
            account,
            kernels,
            arena,
            buffers: HashMap::new(),
            unmade: HashMap::new(),
            named: Few::new(),
            prefetched: HashSet::new(),
        }
    }

    /// Checks a request. This may also make or free a buffer or a kernel.
    pub(crate) fn validate(&mut self, action: Action) -> Result<Validated, Denial> {
        let task = self.task_for(action);
        let allocations = std::mem::take(&mut self.named);
        Ok(Validated { task: task?, allocations })
    }

    fn task_for(&mut self, action: Action) -> Result<Task, Denial> {
        let without_payload = |transfer| Task::Transfer { transfer, payload: 0..0 };
        match action {
            Action::Write { at, to, extent } => {
                let to = self.block(to, extent)?;
                let from = (self.arena.clone(), packed(at, extent)?);
                Ok(without_payload(Transfer::Write { from, to, extent }))
            }
            Action::Read { from, at, extent } => {
                let from = self.block(from, extent)?;
                let to = (self.arena.clone(), packed(at, extent)?);
                let payload = at..at + extent.iter().product::<u64>();
                Ok(Task::Transfer { transfer: Transfer::Read { from, to, extent }, payload })
            }
            Action::Copy { from, to, extent } => {
                let from = self.block(from, extent)?;
                let to = self.block(to, extent)?;
                require(from.0 != to.0 || !from.1.overlaps(to.1, extent), "a copy onto itself")?;
                Ok(without_payload(Transfer::Copy { from, to, extent }))
            }
            Action::Fill { buffer, offset, size, pattern } => {
                let step = pattern.len() as u64;
                let fits =
                    step.is_power_of_two() && step <= MAX_PATTERN && size.is_multiple_of(step);
                require(fits, "a fill whose pattern does not fit")?;
                let block = Block { buffer, placement: Placement::at(offset) };
                let (memory, _) = self.block(block, [size, 1, 1])?;
                Ok(without_payload(Transfer::Fill {
                    memory,
                    range: offset..offset + size,
                    pattern,
                }))
            }
            Action::Launch { kernel, grid, first, arguments } => {
                let kernel = self.kernel(kernel)?;
                let plan = self.plan(&kernel, grid, first, &arguments)?;
                Ok(Task::Launch { kernel, plan })
            }
            Action::Prefetch { kernel: index } => {
                let kernel = self.kernel(index)?;
                require(self.prefetched.insert(index), "the same image twice")?;
                Ok(Task::Prefetch(kernel))
            }
            Action::Make { buffer, at } => self.make(buffer, at).map(|()| Task::Nothing),
            Action::Free { handle } => {
                self.buffers.remove(&handle);
                self.unmade.remove(&handle);
                Ok(Task::Nothing)
            }
            Action::DefineKernel { kernel, binary, pins } => {
                require(self.programs.get(kernel).is_none(), "the same kernel twice")?;
                self.programs.define(kernel, &binary, pins)?;
                Ok(Task::Nothing)
            }
            Action::LaunchCompiled { kernel, range, arguments } => {
                self.compiled_launch(kernel, *range, arguments)
            }
            Action::FreeProgram { program } => {
                self.programs.free(program);
                Ok(Task::Nothing)
            }
            Action::Part(bytes) => {
                require(self.parts.len() + bytes.len() <= MAX_ACTION_SIZE, "too long an action")?;
                self.parts.extend(bytes);
                Ok(Task::Nothing)
            }
            Action::Assembled => {
                // The parts are gone afterwards, so this cannot recur more than once.
                let action = almacl_protocol::decode(&std::mem::take(&mut self.parts));
                self.task_for(action.map_err(|error| Denial::Violation(error.to_string()))?)
            }
            Action::Ping | Action::OutputTaken => Ok(Task::Nothing),
            Action::BuffersSaved => Ok(Task::BuffersSaved),
        }
    }

    fn plan(
        &mut self,
        kernel: &Kernel,
        grid: [u32; 3],
        first: u64,
        arguments: &[Argument],
    ) -> Result<Plan<MemoryId>, Denial> {
        let description = &kernel.description;
        let has_its_shape = !grid.contains(&0) && arguments.len() == description.arguments.len();
        require(has_its_shape, "a launch of the wrong shape")?;
        let mut bindings = Few::new();
        for argument in arguments {
            bindings.push(match *argument {
                Argument::Scalar(value) => Binding::Scalar(value),
                Argument::Buffer { buffer, origin } => {
                    let is_in_place = origin < buffer.size && origin.is_multiple_of(ALIGNMENT);
                    require(is_in_place, "a misplaced sub-buffer")?;
                    Binding::Buffer { storage: self.memory(buffer)?, window: origin..buffer.size }
                }
            });
        }
        let is_one_row = description.shape != Shape::Picture && grid[1..] == [1, 1];
        let dimensions = if is_one_row { 1 } else { 3 };
        let global = grid.map(u64::from);
        let offset = [first, 0, 0];
        description.plan(&global[..dimensions], &offset[..dimensions], &bindings).map_err(
            |refusal| {
                Denial::Violation(format!("it launched {}, which {refusal}", description.name))
            },
        )
    }

    fn compiled_launch(
        &mut self,
        handle: KernelHandle,
        IndexSpace { dimensions, offset, global, local }: IndexSpace,
        given: Vec<CompiledArgument>,
    ) -> Result<Task, Denial> {
        use almacl_device::Argument as Checked;

        let Some(kernel) = self.programs.get(handle).cloned() else {
            return Err(Denial::Violation("it launched a kernel that it has not defined".into()));
        };
        let dimensions = dimensions as usize;
        let is_unused = |axis: usize| (offset[axis], global[axis]) == (0, 1);
        let has_its_shape = (1..=3).contains(&dimensions)
            && (dimensions..3).all(is_unused)
            && given.len() == kernel.parameter_count();
        require(has_its_shape, "a launch of the wrong shape")?;
        let mut arguments = Vec::with_capacity(given.len());
        for argument in given {
            arguments.push(match argument {
                CompiledArgument::Buffer { buffer, window } => {
                    let is_in_place = !window.is_empty()
                        && window.end <= buffer.size
                        && window.start.is_multiple_of(ALIGNMENT);
                    require(is_in_place, "a misplaced sub-buffer")?;
                    let memory = self.memory(buffer)?;
                    Checked::Buffer(BufferArgument { memory, window, is_read_only: false })
                }
                CompiledArgument::NullBuffer => Checked::Null { size: size_of::<*const u8>() },
                CompiledArgument::Local(size) => Checked::Null { size: size as usize },
                CompiledArgument::Value(bytes) => Checked::Bytes(bytes.into()),
            });
        }
        let range = Box::new(NdRange { dimensions, offset, global, local: Some(local) });
        Ok(Task::LaunchCompiled { kernel, range, arguments })
    }

    fn kernel(&self, index: u32) -> Result<Arc<Kernel>, Denial> {
        require((index as usize) < self.kernels.len(), "a kernel that is not on offer")?;
        Ok(self.kernels[index as usize].clone())
    }

    /// Finds a buffer, or makes it if its handle is new.
    fn memory(&mut self, buffer: Buffer) -> Result<MemoryId, Denial> {
        let Buffer { handle, size } = buffer;
        require(size > 0, "an empty buffer")?;
        let allocation = match self.buffers.get(&handle) {
            Some(allocation) => allocation.clone(),
            None => self.allocate(buffer, None)?,
        };
        require(allocation.size == size, "a buffer by another size than its own")?;
        let memory = allocation.memory;
        self.named.push(allocation);
        Ok(memory)
    }

    fn make(&mut self, buffer: Buffer, at: u64) -> Result<(), Denial> {
        let Buffer { handle, size } = buffer;
        require((1..=MAX_COPIED_AT_ONCE).contains(&size), "contents that are empty or too large")?;
        require(!self.buffers.contains_key(&handle), "the same buffer twice")?;
        require(self.unmade.len() < MAX_UNMADE_BUFFERS, "too many buffers that cannot be made")?;
        packed(at, [size, 1, 1])?;
        if let Err(fault) = self.allocate(buffer, Some(&self.arena.part(at..at + size))) {
            self.unmade.insert(handle, fault.clone());
            return Err(fault.into());
        }
        Ok(())
    }

    fn allocate(
        &mut self,
        buffer: Buffer,
        contents: Option<&HostSpan>,
    ) -> Result<Arc<Allocation>, Fault> {
        let Buffer { handle, size } = buffer;
        if let Some(fault) = self.unmade.get(&handle) {
            return Err(fault.clone());
        }
        // A context's other devices may take larger buffers, so a correct client can ask for this.
        let limit = self.account.board.device().info().max_allocation;
        if size > limit {
            let why = format!("a buffer has at most {limit} bytes here, not {size}");
            return Err(Fault::new(FaultKind::DeviceMemory, why));
        }
        let allocation = Arc::new(self.account.allocate(buffer, contents)?);
        self.buffers.insert(handle, allocation.clone());
        Ok(allocation)
    }

    fn block(
        &mut self,
        Block { buffer, placement }: Block,
        extent: Extent,
    ) -> Result<(MemoryId, Placement), Denial> {
        let [width, height, depth] = extent;
        let is_a_piece = (1..=MAX_ROWS).contains(&height)
            && (1..=MAX_PIECE / height).contains(&width)
            && depth == 1;
        require(is_a_piece, "a transfer that is empty or too large")?;
        let rows_are_apart = height == 1 || placement.row_pitch >= width;
        let is_inside = placement.bounds(extent).is_some_and(|bounds| bounds.end <= buffer.size);
        require(rows_are_apart && is_inside, "a block outside its buffer")?;
        Ok((self.memory(buffer)?, placement))
    }
}

/// Where a block lies in the arena, with its rows end to end. `Validator::block` has checked the extent.
fn packed(at: u64, extent @ [width, height, _]: Extent) -> Result<Placement, Denial> {
    require(at <= ARENA_SIZE - width * height, "bytes outside the arena")?;
    Ok(Placement { offset: at, ..Placement::packed(extent) })
}
