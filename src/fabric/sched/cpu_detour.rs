//! A pure rule for when a kernel's launches run on the CPU so that its bitstream need not be loaded again.
//!
//! They do until the time that they have lost there would have paid for the load. Whatever the program
//! goes on to do, that costs at most twice as much as the better choice would have.

use std::time::Duration;

/// A quicker load is not worth avoiding.
const SHORTEST_AVOIDED_LOAD: Duration = Duration::from_millis(25);
/// Until a launch has run on the CPU, it is taken to be this many times slower there than on the board.
const FIRST_SLOWDOWN: f64 = 8.0;

/// What one run queue's launches have cost on the board and on the CPU.
#[derive(Default)]
pub struct CpuDetour {
    board_seconds_per_item: Option<f64>,
    cpu_seconds_per_item: Option<f64>,
    /// The seconds that the CPU has taken beyond the board's time, since a launch last ran on the board.
    lost_seconds: f64,
    has_run_on_cpu: bool,
}

impl CpuDetour {
    /// Whether the next launch on the board must be timed, and given to `note_run_on_board`.
    pub fn needs_timing(&self) -> bool {
        self.board_seconds_per_item.is_none() || self.has_run_on_cpu
    }

    pub fn note_run_on_board(&mut self, items: u64, took: Duration) {
        self.board_seconds_per_item = Some(took.as_secs_f64() / items.max(1) as f64);
        (self.lost_seconds, self.has_run_on_cpu) = (0.0, false);
    }

    pub fn note_run_on_cpu(&mut self, items: u64, took: Duration) {
        let on_board = self.board_seconds_per_item.unwrap_or(0.0) * items as f64;
        self.cpu_seconds_per_item = Some(took.as_secs_f64() / items.max(1) as f64);
        self.lost_seconds += (took.as_secs_f64() - on_board).max(0.0);
        self.has_run_on_cpu = true;
    }

    /// Whether a launch of `items` should run on the CPU and spare a load. A kernel's first never does.
    pub fn is_cheaper_than(&self, load_time: Duration, items: u64) -> bool {
        let Some(on_board) = self.board_seconds_per_item else { return false };
        let on_cpu = self.cpu_seconds_per_item.unwrap_or(FIRST_SLOWDOWN * on_board);
        let loss = (on_cpu - on_board).max(0.0) * items as f64;
        load_time >= SHORTEST_AVOIDED_LOAD && self.lost_seconds + loss < load_time.as_secs_f64()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn only_a_short_launch_of_a_kernel_that_has_run_on_the_board_avoids_a_slow_load() {
        let mut detour = CpuDetour::default();
        assert!(!detour.is_cheaper_than(100 * MS, 1));
        detour.note_run_on_board(1000, MS);
        for (load_ms, items, expected) in
            [(100, 14_000, true), (100, 15_000, false), (24, 1, false)]
        {
            assert_eq!(detour.is_cheaper_than(load_ms * MS, items), expected);
        }
    }

    #[test]
    fn launches_return_to_the_board_once_they_have_lost_a_loads_time() {
        let mut detour = CpuDetour::default();
        for _ in 0..2 {
            assert!(detour.needs_timing());
            detour.note_run_on_board(1000, MS);
            assert!(!detour.needs_timing());
            let mut launches = 0;
            while detour.is_cheaper_than(100 * MS, 1000) {
                detour.note_run_on_cpu(1000, 31 * MS);
                launches += 1;
            }
            assert_eq!(launches, 3);
        }
    }
}
