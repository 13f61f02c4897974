//! What the protocol needs of a board: access to the registers of its regions.

/// One accelerator's registers and memories. An image may put several in its region.
#[derive(Clone, Debug)]
pub struct Window {
    /// What the image calls the accelerator.
    pub name: Option<String>,
    /// The window's offset within its region's windows.
    pub offset: u64,
    pub size: u64,
    /// The address of the window's start, as the accelerator sees it. `None` means some multiple of the
    /// window's size.
    pub base: Option<u64>,
    /// The memory banks that the accelerator reaches. A board without an allocator of its own has only 0.
    pub banks: Vec<usize>,
    pub has_interrupts: bool,
}

impl Window {
    pub fn new(size: u64) -> Self {
        Self { name: None, offset: 0, size, base: None, banks: vec![0], has_interrupts: false }
    }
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

/// Calls `access` up to three times, for as long as it fails in a way that may pass. The access must be
/// one that can safely be repeated.
pub fn retry_transient<T>(
    mut access: impl FnMut() -> Result<T, BoardError>,
) -> Result<T, BoardError> {
    const ATTEMPTS: usize = 3;
    for _ in 1..ATTEMPTS {
        match access() {
            Err(BoardError::Failed(cause)) => log::info!("an access failed: {cause}; trying again"),
            outcome => return outcome,
        }
    }
    access()
}

/// Reads and writes the windows of a board's regions, in whole 32-bit words.
pub trait RegisterBus: Send + Sync {
    /// Reads words from a region's windows, in rising order. A lost board may read as all ones.
    fn read_window(&self, region: usize, offset: u64, words: &mut [u32]) -> Result<(), BoardError>;
    /// Writes words in rising order, and after all that was written before.
    fn write_window(&self, region: usize, offset: u64, words: &[u32]) -> Result<(), BoardError>;

    /// Makes several writes like `write_window`, in order. Their offsets count from `origin`.
    fn write_runs(
        &self,
        region: usize,
        origin: u64,
        runs: &[(u64, &[u32])],
    ) -> Result<(), BoardError> {
        runs.iter()
            .try_for_each(|(offset, words)| self.write_window(region, origin + offset, words))
    }
}
