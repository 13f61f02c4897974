//! The placement policy, as pure functions of plain values.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use crate::fabric::sched::run_queue::Rank;

/// A bitstream that is in demand keeps its region for this many times as long as its load took, and at
/// least for `SHORTEST_TURN`. That bounds both the time lost to loads and another bitstream's wait.
const TURN_PER_LOAD: u32 = 4;
const SHORTEST_TURN: Duration = Duration::from_millis(20);
/// What a load is taken to cost beside its own time: the fetch, threads, and starting the accelerator.
const LOAD_OVERHEAD: Duration = Duration::from_millis(2);

/// The cost of loading one bitstream into one region. The least is chosen, and an earlier field counts
/// for more than all the later ones.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LoadCost {
    /// How many pending launches the bitstream serves.
    pub demand: Reverse<usize>,
    /// How many of the kernels in recent use it serves, that no other region does.
    pub recent_use: Reverse<usize>,
    /// The kernel's stated speed in it.
    pub speed: Reverse<Option<u64>>,
    /// Whether the region has been promised to another bitstream.
    pub is_reserved: bool,
    /// Whether launches are waiting for what the region holds.
    pub is_in_demand: bool,
    /// The rank of the queue that is using the region, if one is.
    pub holder: Option<Reverse<Rank>>,
    pub is_occupied: bool,
    /// False if the region has the same logic, and needs only other firmware.
    pub needs_load: bool,
    pub is_busy: bool,
    pub last_use: Option<u64>,
    /// A small region is preferred, because it fits the fewest other bitstreams.
    pub region_size: usize,
    pub needs_fetch: bool,
    /// A bundle is larger than the image of one of its kernels, and may be slower.
    pub kernel_count: usize,
}

/// A run queue that wants a region, or is using one.
#[derive(Clone, Copy)]
pub struct Contender {
    pub rank: Rank,
    pub weight: u32,
}

/// The time for which a newly loaded bitstream is not displaced while launches wait for it.
#[derive(Clone, Copy)]
pub struct Turn {
    start: Instant,
    length: Duration,
}

impl Turn {
    pub fn after_load(load_time: Duration, now: Instant) -> Self {
        Self { start: now, length: (load_time * TURN_PER_LOAD).max(SHORTEST_TURN) }
    }
}

/// Whether `contender` may take a region from `holder` now. A holder of greater weight has a longer turn.
pub fn may_displace(contender: Contender, holder: Contender, turn: Turn, now: Instant) -> bool {
    let stretch = (f64::from(holder.weight) / f64::from(contender.weight)).max(1.0);
    let is_turn_over = now - turn.start >= turn.length.mul_f64(stretch);
    let is_more_urgent = contender.rank.priority.0 > holder.rank.priority.0;
    contender.rank <= holder.rank && (is_turn_over || is_more_urgent)
}

/// Whether to load one more copy of a bitstream for a launch that would take `time_alone` on one of its
/// `copies`. The copy must save twice what its load costs.
pub fn another_copy_pays(time_alone: Duration, copies: u32, load_time: Duration) -> bool {
    let saved = time_alone / (copies * (copies + 1));
    saved > 2 * (load_time + LOAD_OVERHEAD)
}

#[cfg(test)]
mod tests {
    use almacl_device::Priority::{self, High, Low, Medium};

    use super::*;

    const MS: Duration = Duration::from_millis(1);

    fn contender(standing: i64, priority: Priority, weight: u32) -> Contender {
        Contender { rank: Rank { standing, priority: Reverse(priority) }, weight }
    }

    #[test]
    fn loads_are_ordered_by_the_bitstream_and_then_by_what_they_displace() {
        let empty = LoadCost { needs_load: true, ..LoadCost::default() };
        let occupied = LoadCost { is_occupied: true, last_use: Some(5), ..empty.clone() };
        let wanted = LoadCost { is_in_demand: true, ..occupied.clone() };
        let held = |priority| Some(Reverse(contender(0, priority, 1).rank));
        let best_first = [
            LoadCost { demand: Reverse(2), ..wanted.clone() },
            LoadCost { recent_use: Reverse(2), ..wanted.clone() },
            LoadCost { speed: Reverse(Some(9)), ..wanted.clone() },
            empty.clone(),
            LoadCost { kernel_count: 2, ..empty.clone() },
            LoadCost { needs_fetch: true, ..empty.clone() },
            LoadCost { region_size: 1, ..empty.clone() },
            LoadCost { needs_load: false, last_use: Some(9), ..occupied.clone() },
            occupied.clone(),
            LoadCost { last_use: Some(9), ..occupied.clone() },
            LoadCost { is_busy: true, ..occupied.clone() },
            wanted.clone(),
            LoadCost { holder: held(Low), ..wanted.clone() },
            LoadCost { holder: held(High), ..wanted.clone() },
            LoadCost { is_reserved: true, ..empty.clone() },
        ];
        for pair in best_first.windows(2) {
            assert!(pair[0] < pair[1], "{pair:#?}");
        }
    }

    #[test]
    fn a_holder_keeps_its_region_for_its_turn_unless_the_contender_is_more_urgent() {
        let start = Instant::now();
        let holder = contender(100, Medium, 2);
        // The contender, how long the holder's load took, the time since, and the answer.
        for (contender, load_ms, now_ms, expected) in [
            (contender(100, Medium, 2), 100, 399, false),
            (contender(100, Medium, 2), 100, 400, true),
            (contender(100, Medium, 2), 0, 19, false),
            (contender(100, Medium, 2), 0, 20, true),
            (contender(50, Medium, 1), 100, 799, false),
            (contender(50, Medium, 1), 100, 800, true),
            (contender(50, Medium, 8), 100, 399, false),
            (contender(101, Medium, 2), 100, 9000, false),
            (contender(50, High, 2), 100, 0, true),
            (contender(101, High, 2), 100, 0, false),
        ] {
            let turn = Turn::after_load(load_ms * MS, start);
            assert_eq!(may_displace(contender, holder, turn, start + now_ms * MS), expected);
        }
    }

    #[test]
    fn another_copy_must_save_twice_its_load() {
        for (alone_ms, copies, load_ms, expected) in
            [(100, 1, 22, true), (100, 1, 23, false), (100, 2, 6, true), (100, 2, 7, false)]
        {
            assert_eq!(another_copy_pays(alone_ms * MS, copies, load_ms * MS), expected);
        }
    }
}
