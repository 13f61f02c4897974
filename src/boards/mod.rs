//! Boards move bytes, touch registers and load images. They hold no policy.

mod altera;
mod aws;
mod board;
mod card;
pub mod discovery;
mod kinds;
pub mod litex;
mod memory_file;
pub mod regions;
pub mod rtl;
mod soc;
mod spec;
pub mod virtual_board;
mod xdma;
mod xrt;

pub use almaif::{BoardError, RegisterBus, Window};
pub use board::{
    Allocator, Board, BoardInfo, Emulator, InterruptHandler, Mappable, Sensors, SetupProblem,
    Timeouts,
};
pub use card::lock::CardLock;
pub use card::machine::path as machine_path;
pub use kinds::open;
pub use spec::{Options, Spec, SpecError};
