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
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RanOn {
    #[default]
    Board,
    Cpu,
    Both,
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
