//! The geometric functions.

use almacl_compiler::ir::{Type, Value};
use almacl_compiler::library;
use spirv::OpenclStd100Op as Name;

use crate::support::{FLOATS, Function, bits, number};

fn geometric(name: Name, ty: Type, vectors: &[&[f64]]) -> Vec<f64> {
    let operands: Vec<u64> = vectors.concat().iter().map(|&x| bits(ty, x)).collect();
    let mut count = 0;
    let mut function = Function::new(&vec![ty; operands.len()], |builder, values| {
        let vectors: Vec<&[Value]> = values.chunks(vectors[0].len()).collect();
        let results = library::geometric(builder, name as u32, &vectors).unwrap();
        count = results.len();
        results
    });
    function.run(&operands);
    (0..count).map(|index| number(ty, function.result(index))).collect()
}

#[test]
fn products_and_distances_are_right() {
    let (p, q) = ([1.0, 2.0, 3.0, 7.0], [3.0, 5.0, 9.0, 7.0]);
    for ty in FLOATS {
        assert_eq!(geometric(Name::cross, ty, &[&p, &q]), [3.0, 0.0, -1.0, 0.0]);
        assert_eq!(geometric(Name::cross, ty, &[&q[..3], &p[..3]]), [-3.0, 0.0, 1.0]);
        assert_eq!(geometric(Name::distance, ty, &[&p, &q]), [7.0]);
        assert_eq!(geometric(Name::fast_distance, ty, &[&p, &q]), [7.0]);
        assert_eq!(geometric(Name::fast_length, ty, &[&[3.0, -4.0]]), [5.0]);
        assert_eq!(geometric(Name::length, ty, &[&[-4.0]]), [4.0]);
        let mut dot =
            Function::new(&[ty; 8], |b, x| vec![library::dot(b, &x[..4], &x[4..]).unwrap()]);
        let operands: Vec<u64> = p.iter().chain(&q).map(|&x| bits(ty, x)).collect();
        assert_eq!(number(ty, dot.run(&operands)), 89.0);
    }
}

#[test]
fn lengths_neither_overflow_nor_underflow() {
    for ty in FLOATS {
        let mut unit = number(ty, 1);
        while number(ty, bits(ty, 8.0 * unit)).is_finite() {
            let p = [2.0 * unit, -3.0 * unit, 6.0 * unit];
            assert_eq!(geometric(Name::length, ty, &[&p]), [7.0 * unit]);
            let direction = geometric(Name::normalize, ty, &[&p]);
            for (component, expected) in direction.iter().zip([2.0 / 7.0, -3.0 / 7.0, 6.0 / 7.0]) {
                assert!(bits(ty, *component).abs_diff(bits(ty, expected)) <= 2, "{p:?}");
            }
            unit *= 8.0;
        }
    }
}

#[test]
fn normalize_keeps_every_bit_of_a_small_component_beside_a_large_one() {
    for (ty, large, small) in [(Type::F32, 50, -70), (Type::F64, 400, -600)] {
        let small = 1_234_567.0 * 2f64.powi(small - 20);
        let large = 2f64.powi(large);
        assert_eq!(geometric(Name::normalize, ty, &[&[large, small]]), [1.0, small / large]);
    }
}

#[test]
fn normalize_has_its_special_cases() {
    for ty in FLOATS {
        assert_eq!(geometric(Name::normalize, ty, &[&[0.0, 0.0]]), [0.0, 0.0]);
        assert_eq!(geometric(Name::fast_normalize, ty, &[&[0.0, 0.0]]), [0.0, 0.0]);
        assert_eq!(geometric(Name::normalize, ty, &[&[5.0, f64::NEG_INFINITY]]), [0.0, -1.0]);
        let with_nan = geometric(Name::normalize, ty, &[&[1.0, f64::NAN, f64::INFINITY]]);
        assert!(with_nan.iter().all(|x| x.is_nan()));
    }
}
