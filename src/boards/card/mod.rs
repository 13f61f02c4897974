//! What the back ends of real cards have in common.

pub(super) mod interrupts;
pub(super) mod library;
pub(super) mod lock;
pub(super) mod machine;
pub(super) mod registers;
pub(super) mod windows;

use std::fmt::Display;
use std::thread;
use std::time::{Duration, Instant};

use super::BoardError;

/// How long a controller on a card may take over one step.
const STEP_TIMEOUT: Duration = Duration::from_secs(2);
const SPIN: Duration = Duration::from_millis(1);

/// A card, as found without touching the logic on it.
pub struct Found {
    /// The card's name, as its lock has it.
    pub card: String,
    /// The card's entry for `ALMACL_BOARDS`. A word in capitals stands for each value that the user must fill
    /// in.
    pub line: String,
}

/// Polls until `what` has happened.
pub(super) fn wait_until(
    what: &str,
    mut has_happened: impl FnMut() -> Result<bool, BoardError>,
) -> Result<(), BoardError> {
    let start = Instant::now();
    loop {
        // The time is read before the check, so that a process which was stopped meanwhile checks once more.
        let waited = start.elapsed();
        if has_happened()? {
            return Ok(());
        } else if waited > STEP_TIMEOUT {
            return Err(BoardError::Failed(format!("timed out waiting until {what}")));
        } else if waited > SPIN {
            thread::sleep(SPIN);
        }
    }
}

pub(super) fn bad_image(why: impl Display) -> BoardError {
    BoardError::Refused(format!("the image: {why}"))
}

pub(super) fn check_shell(ours: &str, images: Option<&str>) -> Result<(), BoardError> {
    match images.unwrap_or("none") {
        found if found == ours => Ok(()),
        found => Err(bad_image(format!("expected the shell {ours} but found {found}"))),
    }
}
