//! A read, write, copy or fill whose ends have been found, so that any thread can carry it out.

use std::ops::Range;
use std::time::Instant;

use almacl_device::{Extent, Fault, Outcome, Placement, Transfer};
use almacl_host::guest;

use super::jobs::JobId;
use super::memory::{End, Lease, Memory, Obstacle, chunks};
use super::scheduler::Effort;
use crate::boards::{Board, BoardError};

pub(super) struct TransferTask {
    pub job: JobId,
    name: &'static str,
    from: (Lease, Placement),
    to: (Lease, Placement),
    extent: Extent,
    /// The board's count of them when it set out.
    pub board_losses: u64,
    outcome: Result<Range<Instant>, Fault>,
}

/// For `map_err`.
pub(super) fn blame((name, bytes): (&'static str, u64)) -> impl Fn(Fault) -> Fault {
    move |fault| fault.during(format!("a {name} of {bytes} bytes failed"))
}

impl TransferTask {
    /// Not for a map or an unmap, which move nothing.
    pub(super) fn plan(
        job: JobId,
        transfer: &Transfer,
        memory: &mut Memory,
        effort: Effort,
    ) -> Result<Result<Self, Obstacle>, Fault> {
        let (name, bytes) = transfer.describe();
        let (source, target, extent) = match *transfer {
            Transfer::Write { to, extent, .. } => (None, Some(to), extent),
            Transfer::Read { from, extent, .. } => (Some(from), None, extent),
            Transfer::Copy { from, to, extent } => (Some(from), Some(to), extent),
            Transfer::Fill { memory, ref range, .. } => {
                (None, Some((memory, Placement::at(range.start))), [bytes, 1, 1])
            }
            Transfer::Map { .. } | Transfer::Unmap { .. } => unreachable!("a map has no route"),
        };
        if let Some((id, placement)) = source.filter(|_| memory.has_losses()) {
            placement.rows(extent).try_for_each(|row| memory.check_intact(id, &row))?;
        }
        // The target first, since that may move an allocation which is the source too.
        let to = match (target, transfer) {
            (Some((id, placement)), _) => match memory.lease_to_write(id, bytes, effort)? {
                Ok(lease) => (lease, placement),
                Err(obstacle) => return Ok(Err(obstacle)),
            },
            (None, &Transfer::Read { to: (ref span, placement), .. }) => {
                (End::Application(span.clone()).into(), placement)
            }
            _ => unreachable!("only a read has no buffer for its target"),
        };
        let from = match (source, transfer) {
            (Some((id, placement)), _) => (memory.lease_to_read(id), placement),
            (None, &Transfer::Write { from: (ref span, placement), .. }) => {
                (End::Application(span.clone()).into(), placement)
            }
            (None, Transfer::Fill { pattern, .. }) => {
                (End::Pattern(pattern.clone()).into(), Placement::at(0))
            }
            _ => unreachable!("only a write and a fill have no buffer for their source"),
        };
        let (board_losses, outcome) = (memory.board_losses, Err(Fault::bug(String::new())));
        Ok(Ok(Self { job, name, from, to, extent, board_losses, outcome }))
    }

    pub(super) fn touches_board(&self) -> bool {
        [&self.from.0.end, &self.to.0.end].iter().any(|end| matches!(end, End::Board(_)))
    }

    pub(super) fn run(&mut self, board: &dyn Board) {
        let start = Instant::now();
        let moved = guest::touch_application(|| guest::contain(|| self.move_rows(board)));
        self.outcome =
            moved.map_err(Fault::bug).and_then(|moved| Ok(moved?)).map(|()| start..Instant::now());
    }

    /// Gives its ends back. With `loss`, the board has been lost meanwhile.
    pub(super) fn arrive(&self, memory: &mut Memory, loss: Option<Fault>) -> Outcome {
        let (outcome, bytes) =
            (loss.map_or_else(|| self.outcome.clone(), Err), self.extent.iter().product());
        if let Some(id) = self.to.0.id.filter(|_| outcome.is_err() || memory.has_losses()) {
            self.to.1.rows(self.extent).for_each(|row| memory.set_intact(id, row, outcome.is_ok()));
        }
        if let (Some(id), Some(bounds)) = (self.to.0.id, self.to.1.bounds(self.extent)) {
            memory.set_stale(id, bounds, true);
        }
        memory.give_up(&self.from.0);
        memory.give_up(&self.to.0);
        outcome
            .inspect(|span| memory.record(self.name, span.clone(), bytes))
            .map(Some)
            .map_err(blame((self.name, bytes)))
    }

    fn move_rows(&self, board: &dyn Board) -> Result<(), BoardError> {
        let (source, target, mut bounce) = (&self.from.0.end, &self.to.0.end, Vec::new());
        for (from, to) in self.from.1.rows(self.extent).zip(self.to.1.rows(self.extent)) {
            if let Some(span) = source.on_host() {
                target.write(board, to.start, span.bytes(from))?;
            } else if let Some(span) = target.on_host() {
                source.read(board, from.start, span.bytes_mut(to))?;
            } else {
                for (offset, length) in chunks(0..self.extent[0]) {
                    if !matches!(source, End::Pattern(_)) || bounce.len() < length {
                        bounce.resize(length, 0);
                        source.read(board, from.start + offset, &mut bounce)?;
                    }
                    target.write(board, to.start + offset, &bounce[..length])?;
                }
            }
        }
        Ok(())
    }
}
