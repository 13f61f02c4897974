//! Boards move bytes, touch registers and load images. They hold no policy.

pub mod rtl;
mod shared_memory;
mod spec;
pub mod virtual_board;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bitstream_db::Image;
use rtl::RtlBoard;
pub use spec::{Options, Spec, SpecError};
use virtual_board::VirtualBoard;

#[derive(Clone, Debug)]
pub struct BoardInfo {
    /// A board that is not hardware says so here.
    pub name: String,
    pub shell: String,
    pub shell_build: String,
    pub regions: usize,
    /// The addresses of board memory, as accelerators see them.
    pub banks: Vec<Range<u64>>,
    pub load_keeps_memory: bool,
    pub address_bits: u32,
    /// The rate at which accelerators count the cycles in their timestamps.
    pub clock_mhz: u32,
}

/// A loaded region's registers and memories.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    /// The address of offset 0, as the accelerator sees it.
    pub base: u64,
    pub size: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum BoardError {
    /// Trying again would not help.
    #[error("the board refused {0}")]
    Refused(String),
    /// Trying again may help.
    #[error("{0}")]
    Failed(String),
    #[error("the board does not answer")]
    Lost,
}

pub type InterruptHandler = Box<dyn Fn() + Send + Sync>;

/// Every call but `load` returns within a short time of its own accord. The caller never touches a
/// region that it is loading, nor, unless `load_keeps_memory`, board memory during any load.
pub trait Board: Send + Sync {
    fn info(&self) -> &BoardInfo;

    fn read_memory(&self, address: u64, bytes: &mut [u8]) -> Result<(), BoardError>;
    fn write_memory(&self, address: u64, bytes: &[u8]) -> Result<(), BoardError>;

    /// Reads words from a region's window, in rising order. A lost board may read as all ones.
    fn read_window(&self, region: usize, offset: u64, words: &mut [u32]) -> Result<(), BoardError>;
    /// Writes words in rising order, and after all that was written before.
    fn write_window(&self, region: usize, offset: u64, words: &[u32]) -> Result<(), BoardError>;

    /// After a failure, the region holds nothing usable.
    fn load(&self, region: usize, image: &[u8]) -> Result<Window, BoardError>;

    /// A value that changes when anyone reprograms the region.
    fn stamp(&self, region: usize) -> Result<u128, BoardError>;

    /// Asks for a call whenever a packet completes. Returns whether the board can do that.
    fn on_interrupt(&self, _handler: InterruptHandler) -> bool {
        false
    }

    /// How long a launch may take unless the user says otherwise.
    fn run_timeout(&self) -> Duration {
        Duration::from_secs(60)
    }

    /// The images that serve when no database is configured.
    fn built_in_images(&self) -> Vec<Image<Vec<u8>>> {
        Vec::new()
    }
}

/// Opens the boards of one kind, taking the options that it knows. It starts no thread.
pub fn open(kind: &str, options: &mut Options) -> Result<Vec<Arc<dyn Board>>, SpecError> {
    match kind {
        "virtual" => Ok(vec![Arc::new(VirtualBoard::open(options)?)]),
        "rtl" => Ok(vec![Arc::new(RtlBoard::open(options)?)]),
        // `auto` stands for the cards found, and no kind of card has a back end.
        "auto" => Ok(Vec::new()),
        _ => Err(SpecError::Kind(kind.to_owned())),
    }
}
