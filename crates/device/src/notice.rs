//! What a command's sink hears beside its start and its end.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Notice {
    /// One sentence, which has been logged.
    Incident(String),
    /// Where a launch ran. It is not sent for one that ran on the board alone.
    RanOn(RanOn),
    /// Text from a kernel's `printf`.
    Printed(Vec<u8>),
    /// How far a series had got when one of its steps failed.
    Steps(StepCounts),
}

/// Counts of a series' first steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepCounts {
    pub succeeded: u32,
    /// The steps after these have written nothing.
    pub begun: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RanOn {
    #[default]
    Board,
    Cpu,
    Both,
}

impl StepCounts {
    /// For a step that has failed before the next one began.
    pub fn stopped_in(step: u32) -> Self {
        Self { succeeded: step, begun: step + 1 }
    }

    /// The counts for this attempt and another together.
    pub fn merge(self, other: Self) -> Self {
        Self { succeeded: self.succeeded.max(other.succeeded), begun: self.begun.max(other.begun) }
    }
}

impl RanOn {
    pub fn name(self) -> &'static str {
        match self {
            Self::Board => "board",
            Self::Cpu => "cpu",
            Self::Both => "board+cpu",
        }
    }
}
