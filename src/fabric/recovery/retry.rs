//! The retry policy: pure functions from a failure and its history to an action. docs/faults.md has the
//! same rules as a table.

use std::time::Duration;

use crate::fabric::exec::damage::Damage;
use crate::fabric::policy::Protect;

/// The numbers of failures, of one launch or in a row in one region, at which each step is taken.
const RELOAD_AT: u8 = 2;
const QUARANTINE_IN_REGION_AT: u8 = 3;
/// These two count only the failures of one launch.
const QUARANTINE_EVERYWHERE_AT: u8 = 5;
const GIVE_UP_AT: u8 = 12;

/// How long a bitstream that keeps failing is not used.
pub const FAILURE_QUARANTINE: Duration = Duration::from_mins(1);
/// How long a region that has given a wrong result is not used.
pub const MISMATCH_QUARANTINE: Duration = Duration::from_mins(10);

/// A failure of an accelerator. The counts include this one.
pub struct RegionFailure {
    /// The region's failures since a launch last succeeded there.
    pub failures_in_region: u8,
    /// The failures of the launch that was running, or 0 if there was none.
    pub failures_of_launch: u8,
    /// Whether the shell's guard has stopped the region, which only a load undoes.
    pub is_fenced: bool,
}

/// What to do with a region that has failed. Each step includes the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RegionAction {
    Reset,
    Reload,
    QuarantineInRegion,
    QuarantineEverywhere,
}

/// What to do with a launch whose slice was interrupted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaunchAction {
    RepeatSlice,
    Restart,
    Fail,
    /// Fail, and say that this is because the inputs are gone.
    FailForLostInputs,
}

pub fn region_action(protect: Protect, failure: &RegionFailure) -> RegionAction {
    let failures = failure.failures_in_region.max(failure.failures_of_launch);
    if protect == Protect::None {
        RegionAction::Reload
    } else if failure.failures_of_launch >= QUARANTINE_EVERYWHERE_AT {
        RegionAction::QuarantineEverywhere
    } else if failures >= QUARANTINE_IN_REGION_AT {
        RegionAction::QuarantineInRegion
    } else if failures >= RELOAD_AT || failure.is_fenced {
        RegionAction::Reload
    } else {
        RegionAction::Reset
    }
}

/// `failures` counts the times that the launch has been the suspect, this one included.
pub fn launch_action(protect: Protect, failures: u8, damage: Damage) -> LaunchAction {
    if protect == Protect::None || failures >= GIVE_UP_AT {
        return LaunchAction::Fail;
    }
    match damage {
        Damage::Repairable => LaunchAction::RepeatSlice,
        Damage::State => LaunchAction::Restart,
        Damage::Inputs => LaunchAction::FailForLostInputs,
    }
}

/// How long a bitstream is not tried in a region after a load there has failed in `load_time`. It bounds
/// the share of time that hopeless loads can take.
pub fn load_quarantine(load_time: Duration) -> Duration {
    (10 * load_time).max(Duration::from_secs(2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_failures_escalate_from_a_reset_to_a_quarantine() {
        for (protect, failures_in_region, failures_of_launch, is_fenced, expected) in [
            (Protect::Retry, 1, 1, false, RegionAction::Reset),
            (Protect::Retry, 1, 1, true, RegionAction::Reload),
            (Protect::Retry, 2, 1, false, RegionAction::Reload),
            (Protect::Retry, 1, 2, false, RegionAction::Reload),
            (Protect::Retry, 3, 0, false, RegionAction::QuarantineInRegion),
            (Protect::Retry, 9, 1, false, RegionAction::QuarantineInRegion),
            (Protect::Verify, 1, 4, false, RegionAction::QuarantineInRegion),
            (Protect::Checkpoint, 1, 5, false, RegionAction::QuarantineEverywhere),
            (Protect::None, 1, 1, false, RegionAction::Reload),
            (Protect::None, 9, 1, false, RegionAction::Reload),
        ] {
            let failure = RegionFailure { failures_in_region, failures_of_launch, is_fenced };
            assert_eq!(region_action(protect, &failure), expected);
        }
    }

    #[test]
    fn a_launch_runs_again_while_its_inputs_and_its_retries_last() {
        for (protect, failures, damage, expected) in [
            (Protect::Retry, 0, Damage::Repairable, LaunchAction::RepeatSlice),
            (Protect::Retry, 11, Damage::Repairable, LaunchAction::RepeatSlice),
            (Protect::Retry, 12, Damage::Repairable, LaunchAction::Fail),
            (Protect::Retry, 1, Damage::State, LaunchAction::Restart),
            (Protect::Retry, 1, Damage::Inputs, LaunchAction::FailForLostInputs),
            (Protect::None, 0, Damage::Repairable, LaunchAction::Fail),
        ] {
            assert_eq!(launch_action(protect, failures, damage), expected);
        }
    }
}
