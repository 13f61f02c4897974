use crate::bus::BoardError;

#[derive(Debug, thiserror::Error)]
pub enum AlmaifError {
    #[error(transparent)]
    Board(#[from] BoardError),
    #[error("the accelerator reports {what} {found}, where {expected} was expected")]
    Reply { what: &'static str, found: String, expected: &'static str },
    #[error("expected the image id {expected} in the region's registers but found {found}")]
    WrongBitstream { expected: String, found: String },
    #[error("the shell's guard stopped the accelerator, as {0}")]
    Stopped(&'static str),
    #[error("the firmware has {size} bytes but the accelerator has room for {room}")]
    Firmware { size: usize, room: u64 },
    #[error("the accelerator's 4-byte pointers cannot hold the address {0:#x}")]
    Pointer(u64),
    #[error("the kernel's arguments take {size} bytes, past the limit of {limit}")]
    Arguments { size: u64, limit: u64 },
}
