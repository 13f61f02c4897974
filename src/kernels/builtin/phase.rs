//! A gradient's direction, as `floor(atan2(y, x) * 127.5 / pi + 128)` in exact arithmetic.

use std::sync::LazyLock;

use crate::kernels::{Argument, Element, Extent, Kernel, Shape, Slice};

/// The unit vectors at 1 to 127 times 2 pi / 255, where the result steps, scaled by 2^46.
///
/// No pair of 16-bit integers comes within 5e-12 radians of a step, and these are good to 2e-14.
/// A product with a 16-bit integer needs 62 bits.
static STEPS: LazyLock<[(i64, i64); 127]> = LazyLock::new(|| {
    let scaled = |unit: f64| (unit * (1_u64 << 46) as f64).round() as i64;
    std::array::from_fn(|index| {
        let (sin, cos) = ((index + 1) as f64 * std::f64::consts::TAU / 255.0).sin_cos();
        (scaled(cos), scaled(sin))
    })
});

pub(super) fn kernels() -> Vec<Kernel> {
    let arguments = [
        Argument::input("x", Element::I16, Extent::PerItem),
        Argument::input("y", Element::I16, Extent::PerItem),
        Argument::output("out", Element::U8, Extent::PerItem),
    ];
    let summary = "computes each gradient's direction, as floor(atan2(y, x) * 127.5 / pi + 128)";
    vec![super::kernel(26, "pocl.phase.u8", summary, Shape::ElementWise, arguments, run)]
}

fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    slice.combine(outputs[0], |x, y| [phase(i16::from_le_bytes(x), i16::from_le_bytes(y))]);
}

pub(super) fn phase(x: i16, y: i16) -> u8 {
    let (x, height) = (i64::from(x), i64::from(y).abs());
    // The cross product is positive once the vector has turned past a step; none lies on one.
    let passed = STEPS.partition_point(|&(cos, sin)| cos * height > sin * x) as u8;
    if y < 0 { 127 - passed } else { 128 + passed }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::{PI, TAU};

    #[test]
    fn agrees_with_atan2_on_both_sides_of_every_step() {
        // Doubles are good to 1e-15 here, which decides every input.
        let check = |x: i16, y: i16| {
            let expected = (f64::from(y).atan2(f64::from(x)) * 127.5 / PI + 128.0).floor();
            assert_eq!(f64::from(super::phase(x, y)), expected, "x {x}, y {y}");
        };
        for step in -127..=127 {
            let slope = (f64::from(step) * TAU / 255.0).tan();
            for x in i16::MIN..=i16::MAX {
                let y = (f64::from(x) * slope).floor();
                if (-32769.0..=32767.0).contains(&y) {
                    check(x, y as i16);
                    check(x, (y + 1.0) as i16);
                }
            }
        }
    }
}
