//! Chooses the work-group size of a launch whose application has left that open.

/// Neighbouring work-items share a vector on the CPU and the lanes of a datapath, and this many fill both.
pub(super) const PREFERRED_MULTIPLE: u64 = 16;

/// The largest work-group that divides `global` and has at most `max_items`. It is filled from the first
/// dimension on, since neighbours there mostly use neighbouring memory.
pub(super) fn choose(global: [u64; 3], max_items: u64) -> [u64; 3] {
    let mut room = max_items;
    let mut local = [1; 3];
    for (axis, size) in global.into_iter().enumerate() {
        let mut divisors = (1..=room).rev().filter(|&it| size.is_multiple_of(it));
        let fills_lanes =
            divisors.clone().find(|it| axis == 0 && it.is_multiple_of(PREFERRED_MULTIPLE));
        local[axis] = fills_lanes.or_else(|| divisors.next()).unwrap_or(1);
        room /= local[axis];
    }
    local
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_group_is_as_large_as_can_be_and_fills_the_lanes() {
        for (global, expected) in [
            ([1 << 20, 1, 1], [256, 1, 1]),
            ([10_000, 1, 1], [80, 1, 1]),
            ([1000, 1, 1], [250, 1, 1]),
            ([257, 600, 1], [1, 200, 1]),
            ([32, 4, 100], [32, 4, 2]),
        ] {
            assert_eq!(choose(global, 256), expected, "{global:?}");
        }
    }
}
