//! Bringing a finished part's results to the host, which makes it a checkpoint, and checking them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use almacl_device::{Fault, HostMemory, HostSpan};
use almacl_host::guest;
use almacl_kernels::{Access, Element, Few, Shape};

use super::cpu::compute;
use super::jobs::JobId;
use super::memory::{End, Memory};
use super::operands::{buffers, written};
use super::record::ExecutionRecord;
use super::run_queue::QueueId;
use crate::boards::Board;
use crate::fabric::work::Launch;

/// How a part's results come to count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Proof {
    None,
    /// The CPU computes the part too, and its results are the ones that are kept.
    Cpu,
    /// Another run on the board must agree.
    Rerun,
}

pub(super) struct Checkpoint {
    pub crop: FinishedSlice,
    pub proof: Proof,
    /// Where each output is on the board. With none, the buffers are not pinned.
    addresses: Few<u64>,
    inputs: Vec<(Arc<HostMemory>, Range<u64>)>,
    outputs: Vec<(Arc<HostMemory>, Range<u64>)>,
    /// The board's results, unless they have gone straight to the buffers.
    pub results: Vec<HostMemory>,
    pub board_losses: u64,
    pub outcome: Result<Range<Instant>, Fault>,
    /// Under `Proof::Cpu`.
    pub verdict: Verdict,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Same,
    /// They differ only as the registry permits.
    Alike,
    Wrong,
}

/// One region's results for the part that starts at an item.
pub(super) struct CandidateResult {
    pub start: u32,
    pub region: usize,
    pub results: Vec<HostMemory>,
}

/// A part that an accelerator has finished.
pub(super) struct FinishedSlice {
    pub job: JobId,
    pub line: QueueId,
    pub launch: Arc<Launch>,
    pub items: Range<u32>,
    pub region: usize,
    pub stint: Option<ExecutionRecord>,
}

impl Checkpoint {
    /// It is given `results` if the accelerator kept them in its own memory.
    pub(super) fn plan(
        crop: FinishedSlice,
        results: Option<Vec<HostMemory>>,
        proof: Proof,
        memory: &mut Memory,
    ) -> Result<Self, Fault> {
        let (mut addresses, mut inputs, mut outputs) = (Few::new(), Vec::new(), Vec::new());
        for (id, range) in written(&crop.launch, &crop.items) {
            addresses.extend(results.is_none().then(|| memory.address_of(id) + range.start));
            outputs.push((memory.copy_of(id)?, range));
        }
        for (id, range, _) in buffers(&crop.launch).filter(|(.., access)| *access == Access::Read) {
            inputs.push((memory.copy_of(id)?, range.clone()));
        }
        let (results, board_losses, outcome) =
            (results.unwrap_or_default(), memory.board_losses, Err(Fault::bug(String::new())));
        Ok(Self {
            crop,
            proof,
            addresses,
            inputs,
            outputs,
            results,
            board_losses,
            outcome,
            verdict: Verdict::Same,
        })
    }

    pub(super) fn runs_a_kernel(&self) -> bool {
        self.proof == Proof::Cpu
    }

    pub(super) fn holds_pins(&self) -> bool {
        !self.addresses.is_empty()
    }

    pub(super) fn size(&self) -> u64 {
        self.outputs.iter().map(|(_, range)| range.end - range.start).sum()
    }

    pub(super) fn gather(&mut self, board: &dyn Board) {
        let start = Instant::now();
        self.outcome = guest::contain(|| self.read_and_check(board))
            .map_err(Fault::bug)
            .flatten()
            .map(|()| start..Instant::now());
    }

    /// Makes the results the buffers' bytes.
    pub(super) fn commit(&self, results: &[HostMemory]) {
        for ((copy, range), result) in self.outputs.iter().zip(results) {
            copy.span().bytes_mut(range.clone()).copy_from_slice(result.bytes());
        }
    }

    pub(super) fn compare(
        &self,
        ours: &[HostMemory],
        theirs: impl Iterator<Item = HostSpan>,
    ) -> Verdict {
        let described = self
            .crop
            .launch
            .kernel
            .description
            .arguments
            .iter()
            .filter(|argument| argument.access() == Some(Access::Write));
        let mut verdict = Verdict::Same;
        for ((argument, ours), theirs) in described.zip(ours).zip(theirs) {
            let (ours, theirs) = (ours.bytes(), theirs.bytes(0..theirs.size()));
            if ours == theirs {
                continue;
            } else if argument.element != Element::F32 || !self.are_alike(ours, theirs) {
                return Verdict::Wrong;
            }
            verdict = Verdict::Alike;
        }
        verdict
    }

    /// Boards may differ in NaNs' payloads, and may take subnormal numbers for zero.
    fn are_alike(&self, ours: &[u8], theirs: &[u8]) -> bool {
        fn floats(bytes: &[u8]) -> impl Iterator<Item = f32> {
            bytes.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes))
        }
        // Below this, a sum can feel a term that was flushed.
        const TINY: f32 = f32::MIN_POSITIVE * (1 << 28) as f32;
        let is_excused = |(a, b): (f32, f32)| {
            a == b || (a.is_nan() && b.is_nan()) || a.abs().max(b.abs()) < TINY
        };
        let has_subnormals = |(copy, range): &(Arc<HostMemory>, Range<u64>)| {
            floats(copy.span().bytes(range.clone())).any(f32::is_subnormal)
        };
        floats(ours).zip(floats(theirs)).all(is_excused) || self.inputs.iter().any(has_subnormals)
    }

    fn read_and_check(&mut self, board: &dyn Board) -> Result<(), Fault> {
        // Bytes that may prove to be rubbish must not replace what a second try would start from.
        let description = &self.crop.launch.kernel.description;
        let is_in_place = |(output, range): &(Arc<HostMemory>, Range<u64>)| {
            description.shape == Shape::ElementWise
                && self.inputs.iter().any(|(input, whole)| {
                    Arc::ptr_eq(input, output) && whole.contains(&range.start)
                })
        };
        let goes_straight = self.proof == Proof::None
            && description.splits_freely()
            && !self.outputs.iter().any(is_in_place);
        for (&address, (copy, range)) in self.addresses.iter().zip(&self.outputs) {
            let span = match goes_straight {
                true => copy.span().part(range.clone()),
                false => self.results.push_mut(HostMemory::zeroed(range.end - range.start)?).span(),
            };
            End::Board(address).read(board, 0, span.bytes_mut(0..span.size()))?;
        }
        if self.proof == Proof::Cpu {
            let spans = |all: &[(Arc<HostMemory>, Range<u64>)]| {
                Few::from_iter(all.iter().map(|(copy, range)| copy.span().part(range.clone())))
            };
            compute(
                &self.crop.launch,
                &self.crop.items,
                (spans(&self.inputs), spans(&self.outputs)),
                &AtomicBool::new(false),
            )?;
            self.verdict = self.compare(&self.results, spans(&self.outputs).into_iter());
        }
        Ok(())
    }
}
