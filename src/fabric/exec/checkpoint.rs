//! Brings the results of a slice that has run on the board to the host's copies of its buffers.

use std::sync::atomic::AtomicBool;

use almacl_device::{Fault, HostSpan, Notice};
use almacl_host::VolatileSliceMut;
use almacl_kernels::Few;

use super::record::ExecutionRecord;
use super::slice::Slice;
use crate::boards::Board;
use crate::fabric::context::BoardContext;
use crate::fabric::kernel::plan::Repeatability;
use crate::fabric::memory::endpoint::{Endpoint, chunks, zeroed_vec};
use crate::fabric::memory::manager::{Epoch, MemoryManager};
use crate::fabric::policy::Protect;

/// The bytes that a slice has written, for each of its outputs.
pub type Results = Vec<Vec<u8>>;

/// What it takes for a slice's results to count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verification {
    None,
    /// The CPU computes the slice too, and its results are the ones that are kept.
    Cpu,
    /// Another run on the board must give the same bytes.
    SecondRun,
}

/// How two sets of results for one slice compare, from the best to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Comparison {
    Same,
    /// They may differ, but not in a way that shows a fault.
    Permitted,
    Different,
}

/// The results of one run of a slice, which wait for another run to agree with them.
pub struct CandidateResult {
    pub first_unit: u32,
    pub region: usize,
    pub results: Results,
}

pub struct Checkpoint {
    pub slice: Slice,
    /// Where the slice ran.
    pub region: usize,
    pub record: Option<ExecutionRecord>,
    /// What the program hears if the slice counts.
    pub notices: Vec<Notice>,
    pub verification: Verification,
    /// The board's results, unless they have gone straight to the host's copies.
    pub results: Results,
    /// Under [`Verification::Cpu`]: how the board's results compare with the CPU's.
    pub comparison: Comparison,
    /// The memory's epoch when the slice finished.
    pub epoch: Epoch,
    /// The host's copy of each buffer argument's memory.
    copies: Few<HostSpan>,
    /// The address of each output's written bytes, if they are in board memory. The launch's buffers are
    /// then pinned.
    addresses: Option<Few<u64>>,
}

impl Checkpoint {
    /// `staged_results` are given if the accelerator kept its results in its own memory.
    pub fn plan(
        slice: Slice,
        region: usize,
        record: Option<ExecutionRecord>,
        staged_results: Option<Results>,
        context: &BoardContext,
        memory: &mut MemoryManager,
    ) -> Result<Self, Fault> {
        let policy = &context.policy;
        let verification = if policy.protect != Protect::Verify
            || slice.launch.code.repeatability() == Repeatability::Never
        {
            Verification::None
        } else if policy.may_use_cpu(&slice.launch.kernel) {
            Verification::Cpu
        } else {
            Verification::SecondRun
        };
        // Pinned buffers have their copies already, so an error here leaves no pins behind.
        let mut copies = Few::new();
        for buffer in &slice.launch.shape.buffers {
            copies.push(memory.host_copy(buffer.memory)?);
        }
        let addresses = staged_results.is_none().then(|| {
            slice.written().map(|(id, range)| memory.address_of(id) + range.start).collect()
        });
        Ok(Self {
            slice,
            region,
            record,
            notices: Vec::new(),
            verification,
            results: staged_results.unwrap_or_default(),
            comparison: Comparison::Same,
            epoch: memory.epoch(),
            copies,
            addresses,
        })
    }

    pub fn touches_board(&self) -> bool {
        self.addresses.is_some()
    }

    pub fn size(&self) -> u64 {
        self.slice.written().map(|(_, range)| range.end - range.start).sum()
    }

    pub fn run(&mut self, board: &dyn Board) -> Result<(), Fault> {
        if self.verification == Verification::Cpu {
            self.compute_on_cpu()?;
            // The CPU's results stand, and may have replaced its inputs. So it is too late to fail.
            self.comparison = self.compare_with_cpu(board).unwrap_or(Comparison::Permitted);
            return Ok(());
        }
        let shape = &self.slice.launch.shape;
        // The board may be lost during the read. What is read goes straight to the host's copies only if
        // garbage there could not spoil a second try.
        let goes_straight = self.verification == Verification::None
            && shape.has_separable_outputs()
            && shape.overwritten_inputs().next().is_none();
        let mut results = Vec::new();
        for (&address, (_, output)) in self.addresses.iter().flatten().zip(self.outputs()) {
            if goes_straight {
                Endpoint::Board(address).read(board, 0, output)?;
            } else {
                let mut result = zeroed_vec(output.len() as u64)?;
                Endpoint::Board(address).read(board, 0, result.as_mut_slice().into())?;
                results.push(result);
            }
        }
        self.results.append(&mut results);
        Ok(())
    }

    /// Makes the board's results the buffers' bytes.
    pub fn commit(&self) {
        for ((_, output), result) in self.outputs().zip(&self.results) {
            output.copy_from(result.as_slice());
        }
    }

    pub fn compare(&self, ours: &Results, theirs: &Results) -> Comparison {
        let outputs = self.outputs().zip(ours.iter().zip(theirs));
        let each =
            outputs.map(|((index, _), (ours, theirs))| self.compare_output(index, ours, theirs));
        each.max().unwrap_or(Comparison::Same)
    }

    /// `index` is that of the output among the buffers.
    fn compare_output(&self, index: usize, ours: &[u8], theirs: &[u8]) -> Comparison {
        let launch = &self.slice.launch;
        let read_inputs = || {
            let buffers = launch.shape.buffers.iter().zip(&self.copies);
            let inputs = buffers.filter(|(buffer, _)| buffer.is_input);
            inputs.map(|(buffer, copy)| copy.view(buffer.range.clone()).to_vec()).collect()
        };
        if ours == theirs {
            Comparison::Same
        } else if launch.code.permits_difference(index, [ours, theirs], &read_inputs) {
            Comparison::Permitted
        } else {
            Comparison::Different
        }
    }

    /// Gives back the pins that the checkpoint took over from the ring.
    pub fn release(&self, memory: &mut MemoryManager) {
        if self.touches_board() {
            for buffer in &self.slice.launch.shape.buffers {
                memory.unpin(buffer.memory);
            }
        }
    }

    /// For each output: its index among the buffers, and the host's copy of the bytes that were written.
    fn outputs(&self) -> impl Iterator<Item = (usize, VolatileSliceMut<'_>)> {
        let buffers = self.slice.launch.shape.buffers.iter().zip(&self.copies).enumerate();
        buffers.flat_map(|(index, (buffer, copy))| {
            buffer.written_by(&self.slice.units).map(move |written| (index, copy.view_mut(written)))
        })
    }

    /// Runs the slice on the host's copies.
    #[expect(unsafe_code)]
    fn compute_on_cpu(&self) -> Result<(), Fault> {
        let Slice { launch, units, .. } = &self.slice;
        let buffers = launch.shape.buffers.iter().zip(&self.copies);
        let buffers = Few::from_iter(buffers.map(|(it, copy)| copy.view_mut(it.range.clone())));
        // SAFETY: the copies are the driver's own, and OpenCL forbids other commands to write what a
        // launch uses, or to use what it writes. The scheduler keeps the launch's slices apart.
        unsafe {
            launch.code.run_on_cpu(
                units.clone(),
                &buffers,
                &AtomicBool::new(false),
                &mut Vec::new(),
            )
        }
    }

    /// Compares the board's results with those that the CPU has left in the host's copies.
    #[expect(unsafe_code)]
    fn compare_with_cpu(&self, board: &dyn Board) -> Result<Comparison, Fault> {
        let mut worst = Comparison::Same;
        for (number, (index, output)) in self.outputs().enumerate() {
            // SAFETY: as in `compute_on_cpu`, nothing else uses the bytes that the slice writes.
            let on_cpu = unsafe { output.read_only().as_slice() };
            let comparison = match &self.addresses {
                None => self.compare_output(index, &self.results[number], on_cpu),
                Some(addresses) => match read_if_different(board, addresses[number], on_cpu)? {
                    Some(on_board) => self.compare_output(index, &on_board, on_cpu),
                    None => Comparison::Same,
                },
            };
            worst = worst.max(comparison);
        }
        Ok(worst)
    }
}

/// The bytes at an address of the board, unless they are `expected`. Until they differ, they are read in
/// chunks that stay in the cache.
fn read_if_different(
    board: &dyn Board,
    address: u64,
    expected: &[u8],
) -> Result<Option<Vec<u8>>, Fault> {
    let mut bytes = Vec::new();
    for chunk in chunks(0..expected.len() as u64) {
        let part = chunk.start as usize..chunk.end as usize;
        bytes.resize(part.len(), 0);
        Endpoint::Board(address).read(board, chunk.start, bytes.as_mut_slice().into())?;
        if bytes != expected[part.clone()] {
            let mut whole = zeroed_vec(expected.len() as u64)?;
            let (read, rest) = whole.split_at_mut(part.end);
            read[..part.start].copy_from_slice(&expected[..part.start]);
            read[part].copy_from_slice(&bytes);
            if !rest.is_empty() {
                Endpoint::Board(address).read(board, chunk.end, rest.into())?;
            }
            return Ok(Some(whole));
        }
    }
    Ok(None)
}
