//! Runs a slice on the CPU, wherever its buffers are.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use almacl_device::{ALIGNMENT, CommandId, Fault, HostSpan, MemoryId, Notice};
use almacl_kernels::Few;

use super::completion::{Completion, Interruption, WorkOutcome};
use super::damage::{self, InterruptedSlice};
use super::record::ExecutionRecord;
use super::slice::Slice;
use crate::boards::Board;
use crate::fabric::kernel::plan::BufferUse;
use crate::fabric::memory::endpoint::Endpoint;
use crate::fabric::memory::manager::{Lease, MemoryManager};

pub struct CpuTask {
    slice: Slice,
    /// One for each memory that the launch names.
    leases: Vec<Lease>,
    stop: Arc<AtomicBool>,
    /// What the kernel returned, once it has run.
    kernel_outcome: Option<Result<(), Fault>>,
    notices: Vec<Notice>,
}

/// Part of a memory, at an address of the host's.
struct HostView {
    memory: MemoryId,
    /// The offset in the memory at which `span` starts.
    start: u64,
    span: HostSpan,
}

impl CpuTask {
    /// The slice ends early once `stop` is set.
    pub fn plan(
        slice: Slice,
        stop: Arc<AtomicBool>,
        memory: &mut MemoryManager,
    ) -> Result<Self, Fault> {
        let buffers = &slice.launch.shape.buffers;
        let mut leases: Vec<Lease> = Vec::new();
        for id in buffers.iter().map(|buffer| buffer.memory) {
            if leases.iter().any(|lease| lease.memory() == id) {
                continue;
            }
            let is_written = buffers.iter().any(|it| it.memory == id && it.is_output());
            let range = range_of(buffers, id);
            let lease = if is_written {
                memory.lease_to_write(id, &range)
            } else {
                Ok(memory.lease_to_read(id, &range))
            };
            match lease {
                Ok(lease) => leases.push(lease),
                Err(fault) => {
                    release(&leases, memory);
                    return Err(fault);
                }
            }
        }
        Ok(Self { slice, leases, stop, kernel_outcome: None, notices: Vec::new() })
    }

    pub fn job(&self) -> CommandId {
        self.slice.job
    }

    pub fn touches_board(&self) -> bool {
        self.leases.iter().any(|lease| lease.endpoint.is_on_board())
    }

    /// An error is that of a copy. The kernel's own is kept for `finish`.
    #[expect(unsafe_code)]
    pub fn run(&mut self, board: &dyn Board) -> Result<(), Fault> {
        let mut views = Vec::new();
        for lease in &self.leases {
            views.push(self.bring_to_host(lease, board)?);
        }
        let bytes_at = |memory: MemoryId, range: &Range<u64>| {
            let view = views.iter().find(|view| view.memory == memory);
            let view = view.expect("each memory has a lease");
            view.span.view_mut(range.start - view.start..range.end - view.start)
        };
        let Slice { launch, units, .. } = &self.slice;
        let buffers =
            Few::from_iter(launch.shape.buffers.iter().map(|it| bytes_at(it.memory, &it.range)));
        // SAFETY: the memory is the driver's own, and OpenCL forbids other commands to write what a
        // launch uses, or to use what it writes. The scheduler keeps the launch's slices apart.
        let outcome = unsafe {
            launch.code.run_on_cpu(units.clone(), &buffers, &self.stop, &mut self.notices)
        };
        // The results go back even after an error, since a series keeps those of its earlier steps.
        self.kernel_outcome = Some(outcome);
        for lease in self.leases.iter().filter(|lease| lease.endpoint.is_on_board()) {
            for (id, range) in self.slice.written().filter(|(id, _)| *id == lease.memory()) {
                lease.endpoint.write(board, range.start, bytes_at(id, &range).read_only())?;
            }
        }
        Ok(())
    }

    /// Gives back the leases. `outcome` is when the task ran, or what interrupted it.
    pub fn finish(
        self,
        outcome: Result<Range<Instant>, Fault>,
        memory: &mut MemoryManager,
    ) -> Completion {
        let Self { slice, leases, kernel_outcome, mut notices, .. } = self;
        release(&leases, memory);
        for (id, range) in slice.written() {
            memory.mark_stale(id, range);
        }
        let failed = match notices.last() {
            Some(Notice::Steps(counts)) => slice.launch.launch_of(counts.succeeded),
            _ => &slice.launch,
        };
        let explain = |fault: Fault| fault.during(format!("{} failed on the CPU", failed.name()));
        let outcome = match (outcome, kernel_outcome) {
            (Ok(_), Some(Err(fault))) => WorkOutcome::Failed(explain(fault)),
            (Ok(span), _) => {
                let record = ExecutionRecord::on_cpu(span, slice.item_count());
                WorkOutcome::Computed(Some(Box::new(record)))
            }
            (Err(fault), _) => {
                notices.clear();
                let interrupted = InterruptedSlice {
                    shape: &slice.launch.shape,
                    units: slice.units.clone(),
                    may_have_written: true,
                };
                WorkOutcome::Interrupted(Box::new(Interruption {
                    fault: explain(fault),
                    may_have_written: true,
                    damage: damage::assess(&[interrupted])[0],
                    is_suspect: true,
                    incident: None,
                }))
            }
        };
        Completion { job: slice.job, units: slice.units, outcome, notices }
    }

    /// The leased memory itself if it is on the host, or else one copy of it for all the arguments that
    /// name it, so that they overlap there as they do on the board.
    fn bring_to_host(&self, lease: &Lease, board: &dyn Board) -> Result<HostView, Fault> {
        let memory = lease.memory();
        if let Endpoint::Host(span) = &lease.endpoint {
            return Ok(HostView { memory, start: 0, span: span.clone() });
        }
        let buffers = &self.slice.launch.shape.buffers;
        let range = range_of(buffers, memory);
        let start = range.start - range.start % ALIGNMENT;
        let span = HostSpan::zeroed(range.end - start)?;
        let is_needed = |it: &&BufferUse| it.memory == memory && it.is_needed_by(&self.slice.units);
        for buffer in buffers.iter().filter(is_needed) {
            let target = span.view_mut(buffer.range.start - start..buffer.range.end - start);
            lease.endpoint.read(board, buffer.range.start, target)?;
        }
        Ok(HostView { memory, start, span })
    }
}

/// From the first byte of a memory that any of `buffers` has, to the last.
fn range_of(buffers: &[BufferUse], memory: MemoryId) -> Range<u64> {
    let ranges = buffers.iter().filter(|it| it.memory == memory).map(|it| it.range.clone());
    ranges.reduce(|all, next| all.start.min(next.start)..all.end.max(next.end)).unwrap_or_default()
}

fn release(leases: &[Lease], memory: &mut MemoryManager) {
    for lease in leases {
        memory.release(lease, true);
    }
}
