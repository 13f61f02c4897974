//! How the errors of the layers below become a device's faults.

use crate::almaif::AlmaifError;
use crate::boards::BoardError;
use crate::device::{Fault, FaultKind};

impl From<BoardError> for Fault {
    fn from(error: BoardError) -> Self {
        let kind = match error {
            BoardError::Lost => FaultKind::BoardLost,
            BoardError::Failed(_) => FaultKind::Failed,
            BoardError::Refused(_) => FaultKind::Refused,
        };
        Self::new(kind, error)
    }
}

impl From<AlmaifError> for Fault {
    fn from(error: AlmaifError) -> Self {
        match error {
            AlmaifError::Board(error) => error.into(),
            AlmaifError::Stopped(_) => Self::new(FaultKind::Failed, error),
            _ => Self::new(FaultKind::Refused, error),
        }
    }
}
