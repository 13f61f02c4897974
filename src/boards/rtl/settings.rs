//! The rtl board's options for its memory model, as the simulator's command line takes them.

use crate::boards::spec::parse_size;
use crate::boards::{Options, SpecError};

/// The longest stripe. An AXI burst never crosses a multiple of this.
const PAGE: u64 = 4096;

pub(super) struct MemorySettings {
    /// Each setting's name and value.
    pub values: Vec<(&'static str, u64)>,
    /// The first revision of the simulator that knows them all. An older one ignores the others.
    pub revision: u8,
}

impl MemorySettings {
    pub(super) fn take_from(options: &mut Options, bus_bits: usize) -> Result<Self, SpecError> {
        let faults = [("read-error", 1), ("write-error", 2)];
        let mut values = vec![
            ("latency", options.number("latency", 1..=10_000)?.unwrap_or(64)),
            ("stall", options.number("stall", 0..=95)?.unwrap_or(0)),
            ("seed", options.number("seed", 1..=u32::MAX.into())?.unwrap_or(1)),
            ("one-bus", options.flag("one-bus")?.unwrap_or(false).into()),
            ("fault", options.choice("fault", &faults)?.unwrap_or(0)),
        ];

        let is_ddr4 = options.choice("dram", &[("none", false), ("ddr4-2400", true)])?;
        let is_ddr4 = is_ddr4.unwrap_or(false);
        let beat = bus_bits as u64 / 8;
        let expected = format!("a power of two from {beat}, which is one beat of the bus, to 4KiB");
        let stripe = options.take("stripe", &expected, |text| {
            parse_size(text).filter(|size| size.is_power_of_two() && (beat..=PAGE).contains(size))
        })?;
        let stripe = stripe.unwrap_or(if is_ddr4 { PAGE } else { beat });
        values.extend([("ddr4", is_ddr4.into()), ("stripe", stripe)]);
        Ok(Self { values, revision: u8::from(is_ddr4 || stripe != beat) })
    }
}
