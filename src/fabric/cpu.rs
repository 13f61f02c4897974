//! A part of a launch on the CPU, wherever its buffers are.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use almacl_device::{Fault, FaultKind, HostMemory, HostSpan};
use almacl_host::guest;
use almacl_kernels::{Access, Few, Operand};

use super::jobs::JobId;
use super::memory::{End, Lease, Memory};
use super::operands::{buffers, written};
use crate::boards::Board;
use crate::cpu::Run;
use crate::fabric::work::Launch;

pub(super) struct CpuTask {
    pub job: JobId,
    pub launch: Arc<Launch>,
    pub items: Range<u32>,
    inputs: Vec<(Lease, Range<u64>)>,
    outputs: Vec<(Lease, Range<u64>)>,
    pub must_stop: Arc<AtomicBool>,
    /// The board's count of them when it set out.
    pub board_losses: u64,
    pub outcome: Result<Range<Instant>, Fault>,
}

impl CpuTask {
    pub(super) fn plan(
        job: JobId,
        launch: Arc<Launch>,
        items: Range<u32>,
        memory: &mut Memory,
    ) -> Result<Self, Fault> {
        let (inputs, outputs, must_stop) = Default::default();
        let (board_losses, outcome) = (memory.board_losses, Err(Fault::bug(String::new())));
        let mut planned = Self {
            job,
            launch: launch.clone(),
            items: items.clone(),
            inputs,
            outputs,
            must_stop,
            board_losses,
            outcome,
        };
        // Outputs first, since that decides where an allocation is which holds an input too.
        for (id, range) in written(&launch, &items) {
            let lease = memory.lease_where_it_is(id).inspect_err(|_| planned.give_up(memory))?;
            planned.outputs.push((lease, range));
        }
        let inputs = buffers(&launch).filter(|(.., access)| *access == Access::Read);
        planned
            .inputs
            .extend(inputs.map(|(id, range, _)| (memory.lease_to_read(id), range.clone())));
        Ok(planned)
    }

    pub(super) fn touches_board(&self) -> bool {
        self.inputs.iter().chain(&self.outputs).any(|(lease, _)| matches!(lease.end, End::Board(_)))
    }

    pub(super) fn give_up(&self, memory: &mut Memory) {
        self.inputs.iter().chain(&self.outputs).for_each(|(lease, _)| memory.give_up(lease));
    }

    pub(super) fn run(&mut self, board: &dyn Board) {
        let start = Instant::now();
        self.outcome = guest::contain(|| self.compute(board))
            .map_err(Fault::bug)
            .flatten()
            .map(|()| start..Instant::now());
    }

    fn compute(&self, board: &dyn Board) -> Result<(), Fault> {
        let mut copies = Vec::new();
        let mut reach = |(lease, range): &(Lease, Range<u64>), is_read: bool| {
            if let Some(span) = lease.end.on_host() {
                return Ok::<_, Fault>(span.part(range.clone()));
            }
            let copy = copies.push_mut(HostMemory::zeroed(range.end - range.start)?);
            if is_read {
                lease.end.read(board, range.start, copy.bytes_mut())?;
            }
            Ok(copy.span())
        };
        let carries_state = self.items.start > 0 && !self.launch.kernel.description.splits_freely();
        let inputs =
            self.inputs.iter().map(|input| reach(input, true)).collect::<Result<_, _>>()?;
        let outputs: Few<_> = self
            .outputs
            .iter()
            .map(|output| reach(output, carries_state))
            .collect::<Result<_, _>>()?;
        compute(&self.launch, &self.items, (inputs, outputs.clone()), &self.must_stop)?;
        for ((lease, range), result) in
            self.outputs.iter().zip(outputs).filter(|((lease, _), _)| lease.end.on_host().is_none())
        {
            lease.end.write(board, range.start, result.bytes(0..result.size()))?;
        }
        Ok(())
    }
}

/// The inputs are whole, and the outputs are what these items write.
pub(super) fn compute(
    launch: &Launch,
    items: &Range<u32>,
    (inputs, outputs): (Few<HostSpan>, Few<HostSpan>),
    must_stop: &AtomicBool,
) -> Result<(), Fault> {
    let scalars = launch.plan.operands.iter().filter_map(|operand| match operand {
        Operand::Value(value) => Some(*value),
        Operand::Bytes { .. } => None,
    });
    let run = Run {
        description: &launch.kernel.description,
        function: launch
            .kernel
            .cpu
            .ok_or_else(|| Fault::bug("the kernel has no CPU function".to_owned()))?,
        grid: launch.plan.grid,
        items: items.start as usize..items.end as usize,
        inputs,
        outputs,
        scalars: scalars.collect(),
    };
    run.try_for_each_slice(false, |items| match must_stop.load(Relaxed) {
        true => Err(Fault::new(FaultKind::Failed, "it was stopped")),
        false => {
            run.compute(items);
            Ok(())
        }
    })
}
