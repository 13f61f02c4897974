//! Turning what a client asks for into work that stays within its own buffers.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use almacl_device::{
    ALIGNMENT, BuiltInKernels, Device, Extent, Fault, FaultKind, HostSpan, MemoryId, Placement,
    Transfer,
};
use almacl_kernels::{Binding, Few, Kernel, Shape};

use super::accounts::{Account, Allocation};
use crate::fabric::Work;
use crate::share::protocol::{ARENA_SIZE, Action, Argument, Buffer, MAX_PIECE, MAX_ROWS};

pub(super) enum Denial {
    /// No sound client asks this.
    Breach(String),
    Fault(Fault),
}

impl From<Fault> for Denial {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

pub(super) struct Checked {
    pub work: Work,
    pub holdings: Few<Arc<Allocation>>,
    /// The part of the arena that a read fills.
    pub cargo: Range<u64>,
}

/// All that one client can name.
pub(super) struct Validator {
    pub account: Arc<Account>,
    pub kernels: Vec<Arc<Kernel>>,
    pub arena: HostSpan,
    /// The client picks the keys, so the hash is one that it cannot foresee.
    buffers: HashMap<u64, Arc<Allocation>>,
    /// Those of the request in hand.
    named: Few<Arc<Allocation>>,
    expected: HashSet<u32>,
}

fn require(holds: bool, breach: &str) -> Result<(), Denial> {
    if holds { Ok(()) } else { Err(Denial::Breach(format!("it asked for {breach}"))) }
}

impl Validator {
    pub(super) fn new(account: Arc<Account>, kernels: Vec<Arc<Kernel>>, arena: HostSpan) -> Self {
        Self {
            account,
            kernels,
            arena,
            buffers: HashMap::new(),
            named: Few::new(),
            expected: HashSet::new(),
        }
    }

    /// `None` if there is nothing more to do about it.
    pub(super) fn check(&mut self, action: Action) -> Result<Option<Checked>, Denial> {
        let mut cargo = 0..0;
        self.named.clear();
        let transfer = match action {
            Action::Write { at, to, extent } => Transfer::Write {
                to: self.block(to, extent)?,
                from: self.packed(at, extent)?.0,
                extent,
            },
            Action::Read { from, at, extent } => {
                let (from, to) = (self.block(from, extent)?, self.packed(at, extent)?);
                cargo = to.1;
                Transfer::Read { from, to: to.0, extent }
            }
            Action::Copy { from, to, extent } => {
                let (from, to) = (self.block(from, extent)?, self.block(to, extent)?);
                require(from.0 != to.0 || !from.1.overlaps(to.1, extent), "a copy onto itself")?;
                Transfer::Copy { from, to, extent }
            }
            Action::Fill { buffer, offset, size, pattern } => {
                let step = pattern.len() as u64;
                require(
                    step.is_power_of_two() && step <= 128 && size.is_multiple_of(step),
                    "a fill whose pattern does not fit",
                )?;
                let (memory, _) = self.block((buffer, Placement::at(offset)), [size, 1, 1])?;
                Transfer::Fill { memory, range: offset..offset + size, pattern }
            }
            Action::Launch { kernel, grid, first, arguments } => {
                let work = self.launch(self.kernel(kernel)?, grid, first, &arguments)?;
                return Ok(Some(Checked {
                    work,
                    holdings: std::mem::take(&mut self.named),
                    cargo,
                }));
            }
            Action::Expect { kernel: index } => {
                let kernel = self.kernel(index)?;
                require(self.expected.insert(index), "the same image twice")?;
                self.account.fabric.prefetch(&kernel);
                return Ok(None);
            }
            Action::Free { handle } => {
                self.buffers.remove(&handle);
                return Ok(None);
            }
            Action::Ping => return Ok(None),
        };
        Ok(Some(Checked {
            work: Work::Transfer(transfer.into()),
            holdings: std::mem::take(&mut self.named),
            cargo,
        }))
    }

    fn launch(
        &mut self,
        kernel: Arc<Kernel>,
        [width, height]: [u32; 2],
        first: u64,
        arguments: &[Argument],
    ) -> Result<Work, Denial> {
        let description = &kernel.description;
        require(
            width > 0 && height > 0 && arguments.len() == description.arguments.len(),
            "a launch of the wrong shape",
        )?;
        let mut bindings = Few::new();
        for argument in arguments {
            bindings.push(match *argument {
                Argument::Scalar(value) => Binding::Scalar(value),
                Argument::Buffer(buffer, origin) => {
                    require(
                        origin < buffer.size && origin.is_multiple_of(ALIGNMENT),
                        "a misplaced sub-buffer",
                    )?;
                    Binding::Buffer { storage: self.memory(buffer)?, window: origin..buffer.size }
                }
            });
        }
        let (global, offset) = ([width, height].map(u64::from), [first, 0]);
        let sides = if description.shape == Shape::Picture || height > 1 { 2 } else { 1 };
        let plan = description.plan(&global[..sides], &offset[..sides], &bindings);
        let plan = plan.map_err(|refusal| {
            Denial::Breach(format!("it launched {}, which {refusal}", description.name))
        })?;
        Ok(Work::Launch(self.account.fabric.launch_of(kernel, plan)?.into()))
    }

    fn kernel(&self, index: u32) -> Result<Arc<Kernel>, Denial> {
        require((index as usize) < self.kernels.len(), "a kernel that is not on offer")?;
        Ok(self.kernels[index as usize].clone())
    }

    fn memory(&mut self, Buffer { handle, size }: Buffer) -> Result<MemoryId, Denial> {
        let limit = self.account.fabric.info().max_allocation;
        require(size > 0, "an empty buffer")?;
        let holding = match self.buffers.get(&handle) {
            Some(holding) => holding,
            // A context's other devices may take larger buffers, so a sound client can ask this.
            None if size > limit => {
                return Err(Fault::new(
                    FaultKind::DeviceMemory,
                    format!("a buffer has at most {limit} bytes here, not {size}"),
                )
                .into());
            }
            None => self.buffers.entry(handle).or_insert(self.account.hold(size)?),
        };
        require(holding.size == size, "a buffer by another size than its own")?;
        self.named.push(holding.clone());
        Ok(holding.memory)
    }

    fn block(
        &mut self,
        (buffer, placement): (Buffer, Placement),
        extent: Extent,
    ) -> Result<(MemoryId, Placement), Denial> {
        let [width, height, depth] = extent;
        let is_a_piece = (1..=MAX_ROWS).contains(&height)
            && (1..=MAX_PIECE / height).contains(&width)
            && depth == 1;
        require(is_a_piece, "a transfer that is empty or too large")?;
        let rows_rise = height == 1 || placement.row_pitch >= width;
        require(
            rows_rise && placement.bounds(extent).is_some_and(|bounds| bounds.end <= buffer.size),
            "a block outside its buffer",
        )?;
        Ok((self.memory(buffer)?, placement))
    }

    /// For an extent that has passed as a block.
    fn packed(
        &self,
        at: u64,
        [width, height, depth]: Extent,
    ) -> Result<((HostSpan, Placement), Range<u64>), Denial> {
        let size = width * height * depth;
        require(at <= ARENA_SIZE - size, "bytes outside the arena")?;
        Ok((
            (
                self.arena.clone(),
                Placement { offset: at, row_pitch: width, slice_pitch: width * height },
            ),
            at..at + size,
        ))
    }
}
