//! How the errors of the layers below become a device's faults.

use crate::almaif::AlmaifError;
use crate::boards::BoardError;
use crate::device::{Fault, FaultKind};

impl From<BoardError> for Fault {
    fn from(error: BoardError) -> Self {
        let kind = if matches!(error, BoardError::Lost) {
            FaultKind::BoardLost
        } else {
            FaultKind::Failed
        };
        Self::new(kind, error)
    }
}

impl From<AlmaifError> for Fault {
    fn from(error: AlmaifError) -> Self {
        match error {
            AlmaifError::Board(error) => error.into(),
            _ => Self::new(FaultKind::Failed, error),
        }
    }
}
