//! What must hold for every kernel in the registry. Their results are checked against an
//! independent implementation in `tests/python`.

use std::collections::HashSet;

use super::*;

struct Case {
    kernel: &'static Kernel,
    grid: Grid,
    inputs: Vec<Vec<u8>>,
    scalars: Vec<u64>,
    output_sizes: Vec<usize>,
}

impl Case {
    fn random(kernel: &'static Kernel, rng: &mut fastrand::Rng) -> Self {
        let description = &kernel.description;
        let bindings: Vec<_> = (description.arguments.iter().enumerate())
            .map(|(storage, argument)| match &argument.kind {
                Kind::Buffer { .. } => Binding::Buffer { storage, window: 0..1 << 20 },
                Kind::Scalar { range } => {
                    let bound = rng.choice([2, 64, 600]).unwrap();
                    Binding::Scalar(rng.u64(*range.start()..=bound.min(*range.end())))
                }
            })
            .collect();
        // Wide ones reach the code that works in blocks, which single items never do.
        let size = if rng.u8(..4) == 0 {
            [rng.u64(60..200), rng.u64(1..5)]
        } else {
            [rng.u64(1..12), rng.u64(1..9)]
        };
        let plan = description.plan(&size, &[], &bindings).unwrap();
        // Few distinct bytes make ties and words likely. None is the top byte of a NaN.
        let alphabet = rng.choice([&b"aab "[..], b"\0\x01ez\x90\xc1"]).unwrap();
        let mut case =
            Self { kernel, grid: plan.grid, inputs: vec![], scalars: vec![], output_sizes: vec![] };
        for operand in plan.operands {
            match operand {
                Operand::Value(value) => case.scalars.push(value),
                Operand::Bytes { range, access: Access::Write, .. } => {
                    case.output_sizes.push(range.count());
                }
                Operand::Bytes { range, .. } => {
                    case.inputs.push(range.map(|_| *rng.choice(alphabet).unwrap()).collect());
                }
            }
        }
        case
    }

    /// Runs the slices between consecutive `cuts` on outputs that start out filled with `filler`.
    fn run(&self, cuts: &[usize], filler: u8) -> Vec<Vec<u8>> {
        let mut outputs: Vec<_> =
            self.output_sizes.iter().map(|&size| vec![filler; size]).collect();
        let inputs: Vec<_> = self.inputs.iter().map(Vec::as_slice).collect();
        for items in cuts.windows(2).map(|pair| pair[0]..pair[1]) {
            let ranges =
                self.kernel.description.slice_outputs(items.clone(), self.output_sizes.clone());
            let mut parts: Vec<_> =
                outputs.iter_mut().zip(ranges).map(|(output, range)| &mut output[range]).collect();
            let slice = Slice { grid: self.grid, items, inputs: &inputs, scalars: &self.scalars };
            self.kernel.cpu.unwrap()(&slice, &mut parts);
        }
        outputs
    }
}

#[test]
fn slices_equal_the_whole_launch_at_any_cut() {
    let mut rng = fastrand::Rng::with_seed(1);
    for kernel in all() {
        for _ in 0..40 {
            let case = Case::random(kernel, &mut rng);
            let (items, name) = (case.grid.items() as usize, &kernel.description.name);
            let whole = case.run(&[0, items], 0x00);
            for cut in 1..items {
                assert_eq!(case.run(&[0, cut, items], 0xEE), whole, "{name} cut at {cut}");
            }
            let every_item: Vec<_> = (0..=items).collect();
            assert_eq!(case.run(&every_item, 0x55), whole, "{name} item by item");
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
fn descriptions_survive_serialisation() {
    for kernel in all() {
        let json = serde_json::to_string(&kernel.description).unwrap();
        assert_eq!(serde_json::from_str::<Description>(&json).unwrap(), kernel.description);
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
