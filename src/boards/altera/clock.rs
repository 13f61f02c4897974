//! The kernel clock's PLL, which some board support packages leave to the host.

use super::mmd::Handle;
use crate::boards::BoardError;
use crate::boards::card::{bad_image, wait_until};

const VERSION: u64 = 0x000;
const RESET: u64 = 0x110;
const LOCK: u64 = 0x120;
const RECONFIGURE: u64 = 0x800;
const ARRIA_10: u32 = 0xA0C0_0002;
/// The PLL's registers, in the order in which an aocx lists their values after the frequency: M, N, C0, C1,
/// loop filter and charge pump.
const COUNTERS: [u64; 6] = [144, 160, 192, 193, 64, 32];

pub(super) struct Settings(Vec<u32>);

impl Settings {
    pub(super) fn parse(text: &str) -> Result<Self, BoardError> {
        let numbers = text.split_whitespace().skip(1).map(|number| number.parse().ok());
        let numbers = numbers.collect::<Option<Vec<_>>>().filter(|all| all.len() == COUNTERS.len());
        numbers.map(Self).ok_or_else(|| bad_image("its clock settings are not seven numbers"))
    }
}

pub(super) fn set_up(handle: &Handle, settings: Option<&Settings>) -> Result<(), BoardError> {
    let Some(pll) = handle.pll else { return Ok(()) };
    match (handle.read_word(pll, VERSION)?, settings) {
        (ARRIA_10, None) => Ok(()),
        (ARRIA_10, Some(Settings(values))) => {
            let is_locked = || Ok(handle.read_word(pll, LOCK)? == 1);
            handle.reset(pll, RESET)?;
            wait_until("the kernel clock locks", is_locked)?;
            for (counter, &value) in COUNTERS.iter().zip(values) {
                handle.write_word(pll, RECONFIGURE + 4 * counter, value)?;
            }
            handle.write_word(pll, RECONFIGURE, 1)?;
            wait_until("the kernel clock locks", is_locked)?;
            // New settings can leave the 1x and 2x clocks out of phase until the next reset.
            handle.reset(pll, RESET)?;
            wait_until("the kernel clock locks", is_locked)
        }
        (u32::MAX, _) => Err(BoardError::Failed("the kernel clock does not answer".to_owned())),
        // An unknown PLL is an error, because its clock might be faster than the image was timed for.
        (other, _) => {
            Err(bad_image(format!("almacl cannot set this board's PLL, of the version {other:#x}")))
        }
    }
}
