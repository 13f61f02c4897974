//! Damaged SPIR-V and binaries are refused, or give kernels that are safe to run. Nothing panics or allocates much.

use crate::{il, language};
use almacl_compiler::ir::ParameterKind;
use almacl_compiler::launch::{Argument, Buffer, Launch, NdRange};
use almacl_compiler::{Compiler, Il, Program, Source, interpreter};
use fastrand::Rng;
use sha2::{Digest, Sha256};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ops::Range;
use std::time::Duration;

thread_local! {
    static LARGEST_ALLOCATION: Cell<usize> = const { Cell::new(0) };
}

struct Watched;

#[global_allocator]
static ALLOCATOR: Watched = Watched;

#[allow(unsafe_code)]
// SAFETY: each call goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST_ALLOCATION.set(LARGEST_ALLOCATION.get().max(layout.size()));
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

const MORE_SOURCE: &str = r#"
kernel void functions(global float4 *data, float3 v, Record record, local double *l) {
    float4 c, x = data[record.values[1]];
    data[0] = sincos(x, &c) + c * dot(v, cross(v, x.xyz)) + normalize(x) + convert_float4_rtn(convert_int4_sat(x));
    data[1].x = fmod(x.x, x.y) + (isnan(x.z) || isless(x.z, x.w) ? ldexp(x.w, record.tag) : (float)rint(*l));
    printf("%s %v4hlf\n", "x", x);
}"#;

/// Modules with one kernel each, so that most mutations touch what is translated.
fn modules() -> Vec<Vec<u8>> {
    let source = format!("{}{MORE_SOURCE}", language::SOURCE);
    let mut modules = vec![il::fibonacci()];
    let whole =
        Compiler::default().compile(Source::new(&source), &[], "").unwrap().program.modules()[0]
            .to_bytes();
    let words = to_words(&whole);
    let all = instructions(&words);
    let is_entry_point = |instruction: &Range<usize>| {
        words[instruction.start] as u16 == spirv::Op::EntryPoint as u16
    };
    for kept in all.iter().filter(|instruction| is_entry_point(instruction)) {
        let rest =
            all.iter().filter(|&instruction| instruction == kept || !is_entry_point(instruction));
        let module =
            words[..5].iter().chain(rest.flat_map(|instruction| &words[instruction.clone()]));
        modules.push(module.flat_map(|word| word.to_le_bytes()).collect());
    }
    modules
}

fn to_words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

fn instructions(words: &[u32]) -> Vec<Range<usize>> {
    let mut instructions = Vec::new();
    let mut start = 5;
    while let Some(first) = words.get(start) {
        instructions.push(start..start + (first >> 16) as usize);
        start += (first >> 16) as usize;
    }
    instructions
}

fn mutate_module(rng: &mut Rng, module: &[u8]) -> Vec<u8> {
    let mut words = to_words(module);
    let mut all = instructions(&words);
    all.retain(|instruction| {
        ![spirv::Op::Name, spirv::Op::Line]
            .iter()
            .any(|&op| words[instruction.start] as u16 == op as u16)
    });
    for _ in 0..1 << rng.u32(..5) {
        let [instruction, other] = [0, 1].map(|_| all[rng.usize(..all.len())].clone());
        let index = rng.usize((instruction.start + 1).min(instruction.end - 1)..instruction.end);
        match rng.u8(..16) {
            0 => words[index] ^= 1 << rng.u32(..32),
            1 => words[index] = rng.choice([0, 1, 3, 16, 1 << 16, 1 << 31, u32::MAX]).unwrap(),
            2..=4 => {
                words[instruction.start] =
                    words[instruction.start] & 0xffff_0000 | words[other.start] & 0xffff
            }
            5 => {
                words[instruction.start] =
                    words[instruction.start].wrapping_add_signed(rng.i32(-3..4))
            }
            6 => words[instruction].fill(1 << 16),
            7..=9 => words[index] = words[rng.usize(other)],
            _ => words[index] = words[index].wrapping_add_signed(rng.i32(-6..7)),
        }
    }
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// Changes the contents of a binary, and corrects its digest as an attacker would.
fn mutate_binary(rng: &mut Rng, binary: &[u8]) -> Vec<u8> {
    let mut contents = binary[44..].to_vec();
    for _ in 0..rng.usize(1..4) {
        let index = rng.usize(..contents.len());
        match rng.u8(..6) {
            0 => contents[index] = rng.u8(..),
            1 => drop(
                contents.splice(index..=index, vec![0xff; rng.usize(..9)].into_iter().chain([1])),
            ),
            _ => contents[index] = contents[index].wrapping_add_signed(rng.i8(-3..4)),
        }
    }
    [&binary[..12], &Sha256::digest(&contents)[..], &contents].concat()
}

fn run(program: &Program) {
    for kernel in program.kernels() {
        let mut bytes = [1; 256];
        let buffer = Buffer::from_slice(&mut bytes);
        let zeros = vec![0; 1 << 16];
        let argument = |kind| match kind {
            ParameterKind::Value { size } => Argument::Value(&zeros[..size as usize]),
            ParameterKind::Local => Argument::Local(64),
            _ => Argument::Buffer(buffer),
        };
        let arguments: Vec<Argument> =
            kernel.parameters.iter().map(|parameter| argument(parameter.kind)).collect();
        let launch = Launch {
            group_timeout: Some(Duration::from_millis(1)),
            ..Launch::new(NdRange::linear(2, 2), &arguments)
        };
        let _ = interpreter::run(kernel, &launch);
    }
}

fn fuzz(seeds: Range<u64>) {
    let modules = modules();
    let binaries: Vec<Vec<u8>> = modules
        .iter()
        .map(|module| il::build(Il::new(module).unwrap()).unwrap().to_binary())
        .collect();
    let mut accepted = [0; 2];
    for seed in seeds.clone() {
        let mut rng = Rng::with_seed(seed);
        let index = rng.usize(..modules.len());
        let (module, binary) =
            (mutate_module(&mut rng, &modules[index]), mutate_binary(&mut rng, &binaries[index]));
        let attempt = || {
            [Il::new(&module).and_then(il::build), Program::from_binary(&binary)]
                .map(|program| program.map(|program| run(&program)).is_ok())
        };
        let results = std::panic::catch_unwind(attempt).unwrap_or_else(|_| panic!("seed {seed}"));
        assert!(
            LARGEST_ALLOCATION.get() <= 64 << 20,
            "seed {seed} allocated {} bytes",
            LARGEST_ALLOCATION.get()
        );
        for (count, is_accepted) in accepted.iter_mut().zip(results) {
            *count += u64::from(is_accepted);
        }
    }
    // Both outcomes must be common, or the mutations are too gentle or too rough to show anything.
    let total = seeds.end - seeds.start;
    assert!(
        accepted.iter().all(|count| (total / 20..total * 19 / 20).contains(count)),
        "{accepted:?} of {total} were accepted"
    );
}

#[test]
fn mutations_are_refused_or_harmless() {
    fuzz(0..1500);
}

#[test]
#[ignore = "long"]
fn many_mutations_are_refused_or_harmless() {
    fuzz(1500..50_000);
}
