//! How long a line's launches take, and so how much of one makes a short part.

use std::time::Duration;

/// Parts are multiples of this, which keeps them out of each other's bus words and cache lines.
const GRAIN: u32 = 256;
/// With fewer items, what is measured is mostly the cost of a packet.
pub(super) const FEWEST_MEASURED: u32 = 4096;
const FIRST_PART: u32 = 16 << 10;
/// What a packet is taken to cost beside its items.
const PACKET: Duration = Duration::from_micros(2);

#[derive(Default)]
pub(super) struct ThroughputEstimate {
    /// In seconds for an item.
    measured: Option<f64>,
}

impl ThroughputEstimate {
    /// How many items take about `time`. `stated` is the image's speed, in items a second.
    pub(super) fn items_in(&self, time: Duration, stated: Option<u64>) -> u32 {
        let by = |per_item: f64| (time.as_secs_f64() / per_item) as u32;
        let stated = stated.map(|speed| by(1.0 / speed as f64));
        let fewest = stated.map_or(FEWEST_MEASURED, |stated| stated.clamp(GRAIN, FEWEST_MEASURED));
        self.measured.map(by).or(stated).unwrap_or(FIRST_PART).max(fewest) / GRAIN * GRAIN
    }

    /// How long `items` take, if `per_part` of them take `time`.
    pub(super) fn time_for(items: u32, per_part: u32, time: Duration) -> Duration {
        PACKET + time.mul_f64(f64::from(items) / f64::from(per_part))
    }

    /// A slow part counts at once, and a quick one by degrees.
    pub(super) fn learn(&mut self, items: u32, took: Duration) {
        let per_item = took.as_secs_f64() / f64::from(items);
        self.measured =
            Some(self.measured.map_or(per_item, |before| {
                per_item.max((before + per_item) / 2.0).min(4.0 * before)
            }));
    }
}
