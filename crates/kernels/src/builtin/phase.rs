//! A gradient's direction, as `floor(atan2(y, x) * 127.5 / pi + 128)` in exact arithmetic.

use std::f64::consts::TAU;
use std::sync::LazyLock;

use super::definition::{Definition, vectorised};
use crate::{Argument, Element, Extent, Rules, Shape, Slice};

/// The cosines and the sines of 0 to 127 times 2 pi / 255, which are the angles at which the
/// result changes. They are called steps here.
///
/// No pair of 16-bit integers comes within 5e-12 radians of a step, and doubles are good to 1e-15.
static STEPS: LazyLock<Steps> = LazyLock::new(|| {
    [f64::cos, f64::sin].map(|part| std::array::from_fn(|step| part(step as f64 * TAU / 255.0)))
});

type Steps = [[f64; 128]; 2];

pub(super) fn kernels() -> Vec<Definition> {
    let arguments = vec![
        Argument::input("x", Element::I16, Extent::PerItem)
            .described("each gradient's horizontal component, as pocl.sobel3x3.u8 writes it"),
        Argument::input("y", Element::I16, Extent::PerItem)
            .described("each gradient's vertical component"),
        Argument::output("out", Element::U8, Extent::PerItem).described(
            "the direction: 128 along the positive x axis, 191 along the positive y axis, 255 \
             along the negative x axis",
        ),
    ];
    let summary = "computes each gradient's direction, as floor(atan2(y, x) * 127.5 / pi + 128)";
    vec![Definition {
        id: 26,
        name: "pocl.phase.u8",
        summary,
        keywords: &["angle", "orientation", "direction", "arctangent", "edge detection", "image"],
        shape: Shape::ElementWise,
        arguments,
        rules: Rules::default(),
        cpu: vectorised!(run),
    }]
}

#[inline(always)]
fn run(slice: &Slice, outputs: &mut [&mut [u8]]) {
    let steps = &*STEPS;
    slice.combine(
        outputs[0],
        #[inline(always)]
        |x, y| [phase_by(steps, i16::from_le_bytes(x), i16::from_le_bytes(y))],
    );
}

pub(super) fn phase(x: i16, y: i16) -> u8 {
    phase_by(&STEPS, x, y)
}

#[inline(always)]
fn phase_by([cosines, sines]: &Steps, x: i16, y: i16) -> u8 {
    // First an approximate arctangent, accurate to a sixth of a step, finds a step next to the vector.
    // Then an exact comparison decides on which side of that step the vector lies.
    let (along, height) = (f32::from(x).abs(), f32::from(y).abs());
    let (short, long) = if height > along { (along, height) } else { (height, along) };
    let slope = short / if long > 0.0 { long } else { 1.0 };
    let octant = slope * (31.875 + 11.08 * (1.0 - slope));
    let quadrant = if height > along { 63.75 - octant } else { octant };
    let half = if x < 0 { 127.5 - quadrant } else { quadrant };
    // Adding 2^23 rounds, and leaves the whole number in the low bits.
    let step = ((half + 8_388_608.0).to_bits() & 0xFF).clamp(1, 127) as usize;
    // The cross product is positive once the vector has turned past a step; none lies on one.
    let is_past = cosines[step] * f64::from(height) > sines[step] * f64::from(x);
    let passed = step as u8 - 1 + u8::from(is_past);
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
