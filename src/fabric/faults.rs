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

impl From<bitstream_db::Error> for Fault {
    fn from(error: bitstream_db::Error) -> Self {
        Self::new(FaultKind::NoImage, error)
    }
}

pub(super) fn no_thread(error: std::io::Error) -> Fault {
    Fault::new(FaultKind::HostMemory, format!("cannot start a thread: {error}"))
}

pub(super) fn bug(sentence: String) -> Fault {
    Fault::new(FaultKind::Failed, sentence)
}
