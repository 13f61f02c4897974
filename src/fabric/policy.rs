//! The options that every board takes.

use std::time::Duration;

use almacl_kernels::Kernel;

use crate::boards::{Options, SpecError};

const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

/// Each includes the one before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Protect {
    None,
    Retry,
    Checkpoint,
    Verify,
}

pub(super) struct Policy {
    pub protect: Protect,
    has_fallback: bool,
    /// Whether images that are marked inexact may be used.
    pub allow_inexact: bool,
    /// How long to wait for another process to let go of the board.
    pub lock_timeout: Duration,
    /// For these three, the board has defaults.
    pub load_timeout: Option<Duration>,
    pub run_timeout: Option<Duration>,
    pub stall_timeout: Option<Duration>,
    pub blank_after: Option<Duration>,
    /// The most work-items in one packet, for images that take slices.
    pub slice_items: Option<u32>,
}

impl Policy {
    pub(super) fn take_from(options: &mut Options) -> Result<Self, SpecError> {
        let levels = [
            ("none", Protect::None),
            ("retry", Protect::Retry),
            ("checkpoint", Protect::Checkpoint),
            ("verify", Protect::Verify),
        ];
        Ok(Self {
            protect: options.choice("protect", &levels)?.unwrap_or(Protect::Retry),
            has_fallback: options
                .choice("fallback", &[("cpu", true), ("never", false)])?
                .unwrap_or(true),
            allow_inexact: options.flag("allow-inexact")?.unwrap_or(false),
            load_timeout: options.milliseconds("load-timeout-ms")?,
            run_timeout: options.milliseconds("run-timeout-ms")?,
            stall_timeout: options.milliseconds("stall-timeout-ms")?,
            lock_timeout: options.milliseconds("wait-ms")?.unwrap_or(LOCK_TIMEOUT),
            blank_after: options.milliseconds("blank-after-ms")?,
            slice_items: options
                .number("slice-items", 1..=u32::MAX.into())?
                .map(|items| items as u32),
        })
    }

    pub(super) fn may_use_cpu(&self, kernel: &Kernel) -> bool {
        self.has_fallback && kernel.cpu.is_some()
    }

    /// Whether the host has every buffer's bytes at all times.
    pub(super) fn keeps_copies(&self) -> bool {
        self.protect >= Protect::Checkpoint
    }
}
