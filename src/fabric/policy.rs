//! The options that every kind of board takes. To add one, give it a field and a line in `take_from`,
//! and a row in docs/configuration.md.

use std::time::Duration;

use super::kernel::board_kernel::BoardKernel;
use crate::boards::{Options, SpecError};

const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

/// The option `protect`. Each level includes the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protect {
    None,
    Retry,
    Checkpoint,
    Verify,
}

/// The option `synthesis`: what to do when a compiled kernel has no bitstream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Synthesis {
    /// Build one, and let the launches wait for it.
    Wait,
    /// Build one, and run the launches on the CPU meanwhile.
    Background,
    Off,
}

pub struct Policy {
    pub protect: Protect,
    /// Whether a launch that no region can run may run on the CPU.
    allows_fallback: bool,
    allows_inexact: bool,
    /// The default depends on the board.
    pub synthesis: Option<Synthesis>,
    /// Whether a shared region is loaded afresh for each user. The default depends on the bitstream.
    pub reloads_between_users: Option<bool>,
    /// How long to wait for another process to release the board.
    pub lock_timeout: Duration,
    /// The limits for a load, for a packet, for an accelerator to show progress, and for a work-group
    /// of a compiled kernel. The board has defaults for all four.
    pub load_timeout: Option<Duration>,
    pub run_timeout: Option<Duration>,
    pub stall_timeout: Option<Duration>,
    pub kernel_timeout: Option<Duration>,
    /// How long a region may be idle before it is cleared.
    pub blank_after: Option<Duration>,
    /// The most work-items in one packet, for accelerators that take slices.
    pub packet_items: Option<u32>,
}

impl Policy {
    /// Takes the options above out of `options`.
    pub fn take_from(options: &mut Options) -> Result<Self, SpecError> {
        let levels = [
            ("none", Protect::None),
            ("retry", Protect::Retry),
            ("checkpoint", Protect::Checkpoint),
            ("verify", Protect::Verify),
        ];
        let fallbacks = [("cpu", true), ("never", false)];
        let modes = [
            ("wait", Synthesis::Wait),
            ("background", Synthesis::Background),
            ("off", Synthesis::Off),
        ];
        Ok(Self {
            protect: options.choice("protect", &levels)?.unwrap_or(Protect::Retry),
            allows_fallback: options.choice("fallback", &fallbacks)?.unwrap_or(true),
            allows_inexact: options.flag("allow-inexact")?.unwrap_or(false),
            synthesis: options.choice("synthesis", &modes)?,
            reloads_between_users: options.flag("reload-between-users")?,
            load_timeout: options.milliseconds("load-timeout-ms")?,
            run_timeout: options.milliseconds("run-timeout-ms")?,
            stall_timeout: options.milliseconds("stall-timeout-ms")?,
            kernel_timeout: options.milliseconds("kernel-timeout-ms")?,
            lock_timeout: options.milliseconds("wait-ms")?.unwrap_or(LOCK_TIMEOUT),
            blank_after: options.milliseconds("blank-after-ms")?,
            packet_items: options
                .number("slice-items", 1..=u32::MAX.into())?
                .map(|items| items as u32),
        })
    }

    pub fn may_use_cpu(&self, kernel: &BoardKernel) -> bool {
        self.allows_fallback && kernel.has_cpu_implementation
    }

    /// Whether the host has a current copy of every buffer at all times.
    pub fn keeps_copies(&self) -> bool {
        self.protect >= Protect::Checkpoint
    }

    /// Whether bitstreams that are marked inexact may be used. Verification would reject their results.
    pub fn uses_inexact(&self) -> bool {
        self.allows_inexact && self.protect != Protect::Verify
    }
}
