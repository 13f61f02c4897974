//! Pure rules for how large a slice should be.

use std::time::Duration;

/// Slices of work-items start at multiples of this, which keeps them out of each other's cache lines.
const GRAIN: u32 = 256;
/// The same for the shares of a launch that is spread over several accelerators.
const SPREAD_GRAIN: u32 = 4096;
/// With fewer work-items, a measurement is mostly of the cost of a packet.
pub const FEWEST_MEASURED: u32 = 4096;
/// The work-items in a slice when nothing is known of a kernel's speed.
const FIRST_SLICE: u32 = 16 << 10;
/// What a packet is taken to cost beside its work-items.
const PACKET_TIME: Duration = Duration::from_micros(2);
/// A shorter share of a spread launch would cost more in packets and waits than it saves.
const SHORTEST_SHARE: Duration = Duration::from_micros(100);

/// How fast the launches of one run queue have been running.
#[derive(Default)]
pub struct ThroughputEstimate {
    seconds_per_item: Option<f64>,
}

impl ThroughputEstimate {
    /// How many work-items take about `time`. `stated` is the bitstream's speed, in items a second.
    pub fn items_in(&self, time: Duration, stated: Option<u64>) -> u32 {
        let items_at = |seconds_per_item: f64| (time.as_secs_f64() / seconds_per_item) as u32;
        let stated = stated.map(|speed| items_at(1.0 / speed as f64));
        let fewest = stated.map_or(FEWEST_MEASURED, |items| items.clamp(GRAIN, FEWEST_MEASURED));
        let items = self.seconds_per_item.map(items_at).or(stated).unwrap_or(FIRST_SLICE);
        items.max(fewest) / GRAIN * GRAIN
    }

    /// Takes in a measurement. A slow one counts at once, up to a factor of 4, and a quick one by halves.
    pub fn learn(&mut self, items: u64, took: Duration) {
        if items < FEWEST_MEASURED.into() {
            return;
        }
        let measured = took.as_secs_f64() / items as f64;
        self.seconds_per_item = Some(match self.seconds_per_item {
            Some(before) => measured.max((before + measured) / 2.0).min(4.0 * before),
            None => measured,
        });
    }
}

/// How long `units` take, if `units_per_slice` of them take `slice_time`.
pub fn estimate_time(units: u32, units_per_slice: u32, slice_time: Duration) -> Duration {
    PACKET_TIME + slice_time.mul_f64(f64::from(units) / f64::from(units_per_slice))
}

/// How long a launch of `items` would take on one accelerator, if it is large enough to be spread.
pub fn time_alone(items: u64, items_per_second: u64) -> Option<Duration> {
    if items < 2 * u64::from(SPREAD_GRAIN) {
        return None;
    }
    Some(Duration::from_nanos(items.saturating_mul(1_000_000_000).checked_div(items_per_second)?))
}

/// The units in each share of a launch that `free_rings` accelerators could divide, or `None` if it
/// should stay whole.
pub fn spread_share(
    unit_count: u32,
    items_per_unit: u32,
    time_alone: Duration,
    free_rings: usize,
) -> Option<u32> {
    let grain = (SPREAD_GRAIN / items_per_unit).max(1);
    let worthwhile = time_alone.as_micros() / SHORTEST_SHARE.as_micros();
    let shares = worthwhile.min((unit_count / grain).into()).min(free_rings as u128) as u32;
    (shares > 1).then(|| unit_count.div_ceil(shares).next_multiple_of(grain))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn a_slice_follows_the_measured_speed_and_otherwise_the_stated_one() {
        // The times that 100,000 items took, the stated speed, and the items in a slice of 1 ms.
        let cases: [(&[u32], Option<u64>, u32); 7] = [
            (&[], None, 16_384),
            (&[], Some(1_000_000), 768),
            (&[], Some(1000), 256),
            (&[1], Some(1000), 99_840),
            (&[1, 2], None, 49_920),
            (&[1, 100], None, 24_832),
            (&[3, 1], None, 49_920),
        ];
        for (times, stated, expected) in cases {
            let mut estimate = ThroughputEstimate::default();
            for &time in times {
                estimate.learn(100_000, time * MS);
            }
            assert_eq!(estimate.items_in(MS, stated), expected, "{times:?} {stated:?}");
        }
    }

    #[test]
    fn a_launch_is_spread_only_into_shares_that_are_long_and_aligned() {
        for (units, items_per_unit, time, rings, expected) in [
            (30_000, 1, MS, 3, Some(12_288)),
            (30_000, 1, MS, 1, None),
            (30_000, 1, MS / 4, 3, Some(16_384)),
            (30_000, 1, MS / 8, 3, None),
            (9000, 1, MS, 8, Some(8192)),
            (100, 256, MS, 2, Some(64)),
        ] {
            assert_eq!(spread_share(units, items_per_unit, time, rings), expected);
        }
    }
}
