//! Decides whether a checkpoint counts, and which regions have given wrong results.

use std::mem;

use almacl_device::{Fault, FaultKind};

use crate::fabric::exec::checkpoint::{CandidateResult, Checkpoint, Comparison, Verification};
use crate::fabric::exec::completion::{Interruption, WorkOutcome};
use crate::fabric::exec::damage::Damage;
use crate::fabric::exec::record::Location;

/// After this many runs of a slice that all differ, the launch fails.
const MAX_RUNS: usize = 3;

pub struct Verdict {
    pub outcome: WorkOutcome,
    /// Whether the board's copy of what the slice wrote equals the host's.
    pub is_board_current: bool,
    pub wrong_regions: Vec<usize>,
}

/// `error` is the checkpoint's own, and `loss` that of the board while it ran. `candidates` are the
/// launch's results that wait for a second run.
pub fn judge(
    checkpoint: &mut Checkpoint,
    error: Option<Fault>,
    loss: Option<Fault>,
    candidates: &mut Vec<CandidateResult>,
) -> Verdict {
    // What the CPU has computed stands, whatever became of the board.
    if checkpoint.verification == Verification::Cpu && error.is_none() {
        return accept_cpu_results(checkpoint, loss.is_some());
    }
    if let Some(fault) = loss.or(error) {
        return rejected(WorkOutcome::Interrupted(Box::new(Interruption {
            fault: fault.during("a checkpoint failed"),
            may_have_written: false,
            damage: Damage::Repairable,
            is_suspect: true,
            incident: None,
        })));
    }
    if checkpoint.verification == Verification::SecondRun {
        return seek_agreement(checkpoint, candidates);
    }
    accept(checkpoint, Vec::new())
}

fn accept(checkpoint: &mut Checkpoint, wrong_regions: Vec<usize>) -> Verdict {
    checkpoint.commit();
    Verdict {
        outcome: WorkOutcome::Computed(checkpoint.record.take().map(Box::new)),
        is_board_current: checkpoint.touches_board(),
        wrong_regions,
    }
}

fn rejected(outcome: WorkOutcome) -> Verdict {
    Verdict { outcome, is_board_current: false, wrong_regions: Vec::new() }
}

fn accept_cpu_results(checkpoint: &mut Checkpoint, is_board_lost: bool) -> Verdict {
    let mut record = checkpoint.record.take();
    let mut wrong_regions = Vec::new();
    if checkpoint.comparison == Comparison::Different {
        if let Some(record) = &mut record {
            record.location = Location::Cpu;
        }
        // What is read from a lost board says nothing about the region.
        if !is_board_lost {
            wrong_regions.push(checkpoint.region);
        }
    }
    Verdict {
        outcome: WorkOutcome::Computed(record.map(Box::new)),
        is_board_current: checkpoint.touches_board()
            && !is_board_lost
            && checkpoint.comparison == Comparison::Same,
        wrong_regions,
    }
}

/// Accepts results that an earlier run matches in every bit. Even a permitted difference is no
/// agreement, because a flipped bit can look like one.
fn seek_agreement(checkpoint: &mut Checkpoint, candidates: &mut Vec<CandidateResult>) -> Verdict {
    let first_unit = checkpoint.slice.units.start;
    let mut earlier = Vec::from_iter(candidates.extract_if(.., |it| it.first_unit == first_unit));
    if earlier.iter().any(|candidate| candidate.results == checkpoint.results) {
        earlier.retain(|candidate| {
            checkpoint.compare(&checkpoint.results, &candidate.results) == Comparison::Different
        });
        return accept(checkpoint, earlier.iter().map(|wrong| wrong.region).collect());
    }
    if earlier.len() + 1 == MAX_RUNS {
        let name = checkpoint.slice.launch.name();
        let message = format!("cannot run {name}: three runs gave three different results");
        return rejected(WorkOutcome::Failed(Fault::new(FaultKind::Failed, message)));
    }
    let results = mem::take(&mut checkpoint.results);
    candidates.append(&mut earlier);
    candidates.push(CandidateResult { first_unit, region: checkpoint.region, results });
    rejected(WorkOutcome::NeedsSecondRun)
}
