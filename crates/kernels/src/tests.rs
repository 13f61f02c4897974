//! What must hold for every kernel in the registry, and for a description from elsewhere. The kernels'
//! results are checked against an independent implementation in `tests/python`.

use std::collections::HashSet;

use serde_json::json;

use super::*;

struct Case {
    kernel: &'static Kernel,
    geometry: Geometry,
    /// What each buffer holds before the launch.
    buffers: Vec<Vec<u8>>,
}

impl Case {
    /// The kernel's first examples if it has any, and otherwise launches of random sizes.
    fn all_of(kernel: &'static Kernel, rng: &mut fastrand::Rng) -> Vec<Self> {
        let description = &kernel.description;
        let examples = description.rules.examples.iter();
        let mut geometries: Vec<_> =
            examples.map(|it| description.geometry_of(it).unwrap()).collect();
        if geometries.is_empty() {
            geometries.extend((0..40).map(|_| random_geometry(description, rng)));
        }
        geometries.retain(|geometry| geometry.work <= 1 << 18);
        assert!(!geometries.is_empty(), "{} has no small example", description.name);
        geometries.into_iter().map(|geometry| Self::new(kernel, geometry, rng)).collect()
    }

    fn new(kernel: &'static Kernel, geometry: Geometry, rng: &mut fastrand::Rng) -> Self {
        // Few distinct bytes make ties and words likely. None is the top byte of a NaN.
        let alphabet = rng.choice([&b"aab "[..], b"\0\x01ez\x90\xc1"]).unwrap();
        let mut buffers = Vec::new();
        for span in &geometry.buffers {
            buffers.push((0..span.size).map(|_| *rng.choice(alphabet).unwrap()).collect());
        }
        Self { kernel, geometry, buffers }
    }

    /// Runs the slices between consecutive `cuts`, which count steps. The outputs that are written whole
    /// start out filled with `filler`.
    fn run(&self, cuts: &[u32], filler: u8) -> Vec<Vec<u8>> {
        let Self { kernel: Kernel { description, .. }, geometry, .. } = self;
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        let buffers = description.buffer_arguments().zip(&geometry.buffers).zip(&self.buffers);
        for ((argument, span), bytes) in buffers {
            match argument.access() {
                Some(Access::Read) => inputs.push(bytes.as_slice()),
                Some(Access::Write) if !span.has_gaps() => outputs.push(vec![filler; bytes.len()]),
                _ => outputs.push(bytes.clone()),
            }
        }
        for pair in cuts.windows(2) {
            let indices = geometry.indices_of(pair[0]..pair[1]);
            let items = indices.start as usize..indices.end as usize;
            let ranges = description.slice_outputs(geometry, items.clone());
            let mut parts: Vec<_> =
                outputs.iter_mut().zip(ranges).map(|(output, range)| &mut output[range]).collect();
            let slice =
                Slice { grid: geometry.grid, items, inputs: &inputs, scalars: &geometry.scalars };
            self.kernel.function().unwrap()(&slice, &mut parts);
        }
        outputs
    }
}

fn random_geometry(description: &Description, rng: &mut fastrand::Rng) -> Geometry {
    let mut scalars = Vec::new();
    for argument in &description.arguments {
        if let Kind::Scalar { range } = &argument.kind {
            let bound = rng.choice([2, 64, 600]).unwrap();
            scalars.push(rng.u64(*range.start()..=bound.min(*range.end())));
        }
    }
    // Wide ones reach the code that works in blocks, which single items never do.
    let size = if rng.u8(..4) == 0 {
        [rng.u64(60..200), rng.u64(1..5)]
    } else {
        [rng.u64(1..12), rng.u64(1..9)]
    };
    description.geometry(description.grid(&size).unwrap(), &scalars).unwrap()
}

#[test]
fn slices_equal_the_whole_launch_at_any_cut() {
    let mut rng = fastrand::Rng::with_seed(1);
    for kernel in all().filter(|kernel| kernel.function().is_some()) {
        for case in Case::all_of(kernel, &mut rng) {
            let (steps, name) = (case.geometry.step_count(), &kernel.description.name);
            let whole = case.run(&[0, steps], 0x00);
            for cut in 1..steps {
                assert_eq!(case.run(&[0, cut, steps], 0xEE), whole, "{name} cut at {cut}");
            }
            let every_step: Vec<_> = (0..=steps).collect();
            assert_eq!(case.run(&every_step, 0x55), whole, "{name} step by step");
        }
    }
}

#[test]
fn ids_and_aliases_are_unique() {
    let (mut ids, mut aliases) = (HashSet::new(), HashSet::new());
    for description in all().map(|kernel| &kernel.description) {
        assert!(ids.insert(description.id), "{} repeats an id", description.name);
        assert!(aliases.insert(description.name.replace('.', "_")), "{}", description.name);
    }
}

#[test]
fn descriptions_are_valid_and_survive_serialisation() {
    for description in all().map(|kernel| &kernel.description) {
        assert_eq!(description.check_contents(), Ok(()), "{}", description.name);
        let entry = description.to_entry().to_string().parse().unwrap();
        assert_eq!(Description::parse_entry(&entry).as_ref(), Ok(description));
    }
}

#[test]
fn every_kernel_has_keywords_and_every_argument_a_description() {
    for description in all().map(|kernel| &kernel.description) {
        assert!(!description.keywords.is_empty(), "{}", description.name);
        for argument in &description.arguments {
            assert!(!argument.description.is_empty(), "{} {}", description.name, argument.name);
        }
    }
}

#[test]
fn documentation_does_not_make_a_different_kernel() {
    let kernel = by_name("pocl.canny.u8").unwrap();
    let mut other = Kernel { description: kernel.description.clone(), cpu: None };
    other.description.summary.clear();
    other.description.keywords.clear();
    other.description.arguments[2].description.clear();
    assert!(kernel.is_same_as(&other));
    other.description.arguments[2].element = Element::U32;
    assert!(!kernel.is_same_as(&other));
}

/// `C += A * B` for a batch of `depth` matrices, whose rows in `C` are `pitch` elements apart.
fn matrix_product() -> serde_json::Value {
    let buffer = |name, element, access, extent| json!({ "name": name, "element": element, "kind": "buffer", "access": access, "extent": extent });
    let scalar = |name| json!({ "name": name, "element": "i32", "kind": "scalar", "range": { "start": 0, "end": u32::MAX } });
    json!({ "version": 2, "name": "acme.gemm", "kernel": {
        "name": "acme.gemm", "id": 1, "summary": "", "shape": "volume",
        "arguments": [
            buffer("A", "f16", "read", json!({ "per_index": { "length": "K" } })),
            buffer("B", "f16", "read", json!({ "sized": "K * width" })),
            buffer("C", "f64", "write", json!({ "per_index": { "length": "width", "pitch": "pitch" } })),
            scalar("K"),
            scalar("pitch"),
        ],
        "derived": [{ "name": "rows", "value": "height * depth" }],
        "split": { "along": "rows", "step": 4 },
        "requires": ["K % 2 == 0", "width <= 100"],
        "work": "items * K",
        "examples": [{ "size": [1, 1, 1], "scalars": { "K": 2, "pitch": 1 } }],
    } })
}

#[test]
fn sizes_and_slices_follow_from_expressions() {
    let description = Description::from_entry("acme.gemm", &matrix_product()).unwrap();
    let plan = |size: [u64; 3], scalars: [i32; 2], bytes: u64| {
        let buffers = (0..3).map(|storage| Binding::Buffer { storage, window: 0..bytes });
        let scalars = scalars.map(|value| Binding::Scalar((value as u32).into()));
        description.plan(&size, &[], &Vec::from_iter(buffers.chain(scalars)))
    };
    let Plan { geometry, operands, .. } = plan([5, 3, 2], [4, 7], 320).unwrap();
    let bytes = |storage, end, access| Operand::Bytes { storage, range: 0..end, access };
    let expected =
        [bytes(0, 48, Access::Read), bytes(1, 40, Access::Read), bytes(2, 320, Access::ReadWrite)];
    assert_eq!(operands[..3], expected);
    assert_eq!((geometry.work, &geometry.scalars[..]), (120, &[4, 7, 6][..]));
    assert_eq!((geometry.step_count(), geometry.indices_of(1..2)), (2, 4..6));
    assert_eq!(description.slice_outputs(&geometry, 4..6).next(), Some(224..320));
    assert_eq!(plan([5, 3, 2], [4, 5], 320).unwrap().operands[2], bytes(2, 240, Access::Write));

    for (size, scalars, bytes, expected) in [
        ([5, 3, 2], [4, 7], 319, "needs 320 bytes of `C`, whose buffer has 319"),
        ([5, 3, 2], [3, 7], 320, "needs `K % 2 == 0`, but K is 3"),
        ([101, 1, 1], [2, 200], 9999, "needs `width <= 100`, but width is 101"),
        ([5, 3, 2], [4, 4], 320, "needs `pitch >= width`, but pitch is 4, width is 5"),
        ([5, 3, 2], [-2, 7], 320, "needs `items * K` to be 1 to"),
        ([1, 1 << 31, 1], [2, i32::MAX], 1 << 40, "needs 18446744073709551615 bytes of `C`"),
    ] {
        let refusal = plan(size, scalars, bytes).unwrap_err().to_string();
        assert!(refusal.starts_with(expected), "{refusal}");
    }
}

#[test]
fn a_description_with_wrong_rules_is_refused() {
    for (pointer, value, expected) in [
        ("/version", json!(3), "a later release"),
        ("/kernel/work", json!("items *"), "not a valid expression"),
        ("/kernel/work", json!("A"), "`A` in `A` is neither"),
        ("/kernel/derived/0/value", json!("rows + 1"), "`rows` in `rows + 1` is neither"),
        ("/kernel/derived/0/name", json!("depth"), "a name that is taken"),
        ("/kernel/arguments/3/element", json!("f32"), "`K` in `K % 2 == 0` is neither"),
        ("/kernel/split/step", json!(0), "at least 1"),
        ("/kernel/shape", json!("element_wise"), "make it a sequence"),
        ("/kernel/examples", json!([]), "at least one example"),
        ("/kernel/examples/0/scalars/K", json!(3), "example 1: the kernel needs `K % 2 == 0`"),
        ("/kernel/examples/0/scalars/K", json!(2.5), "`K` cannot be 2.5"),
        ("/kernel/examples/0/scalars", json!({ "K": 2 }), "it gives no `pitch`"),
    ] {
        let mut entry = matrix_product();
        *entry.pointer_mut(pointer).unwrap() = value;
        let error = Description::from_entry("acme.gemm", &entry).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

/// Release 0.1.0 reads an entry as a bare description, and ignores the keys that it does not know.
#[test]
fn only_an_entry_that_needs_no_rules_is_a_bare_description() {
    let mut description = by_name("almacl.fir.i32").unwrap().description.clone();
    assert_eq!(description.to_entry()["arguments"][1]["extent"], json!({ "counted_by": 3 }));
    description.rules = Rules::default().require("items > count");
    assert!(description.to_entry().get("arguments").is_none());
}
