//! The passes keep what a kernel computes, and make the code that the back ends count on.

use crate::support::build;
use almacl_compiler::ir::{
    Access, AtomicOp, BinaryOp, Block, Builder, CastOp, CompareOp, Edge, Kernel, Object,
    ObjectKind, Op, Query, Terminator, Type, Value,
};
use almacl_compiler::launch::{Argument, Buffer, Launch, NdRange, Outcome};
use almacl_compiler::{interpreter, passes, text};
use fastrand::Rng;

const INTEGERS: [Type; 4] = [Type::I8, Type::I16, Type::I32, Type::I64];

/// Makes a kernel whose blocks jump to each other at random. Edges back use up a counter, so it ends.
struct Generator {
    rng: Rng,
    builder: Builder,
    /// Two buffers, which may be the same, and two private arrays. Each has 64 bytes.
    objects: Vec<Object>,
    /// The values that the current block can use.
    values: Vec<Value>,
}

impl Generator {
    fn kernel(seed: u64) -> Kernel {
        let mut builder = Builder::new("random");
        let mut objects = vec![builder.buffer_parameter("a"), builder.buffer_parameter("b")];
        objects.extend(
            [0, 1].map(|_| builder.kernel.add_object("", ObjectKind::Private { size: 64 })),
        );
        let values = vec![builder.query(Query::GlobalId, 0)];
        let mut generator = Generator { rng: Rng::with_seed(seed), builder, objects, values };
        generator.control_flow();
        generator.builder.finish()
    }

    fn control_flow(&mut self) {
        let counter = self.builder.kernel.add_object("", ObjectKind::Private { size: 4 });
        let counter = Access::new(counter, self.builder.constant(Type::I64, 0));
        self.statements(4);
        let from_entry = self.values.clone();
        let count = self.rng.usize(2..14);
        let blocks: Vec<Block> = (0..count)
            .map(|_| self.builder.add_block(&[Type::I32, Type::I64][..self.rng.usize(0..3)]).0)
            .collect();
        let first = self.edge(blocks[0]);
        self.builder.terminate(Terminator::Jump(first));
        for (index, &block) in blocks.iter().enumerate() {
            self.builder.switch_to(block);
            self.values =
                [&from_entry[..], &self.builder.kernel.function[block].parameters].concat();
            let statements = self.rng.usize(0..3) * self.rng.usize(0..5);
            self.statements(statements);
            if index + 1 == count {
                break;
            }
            let [near, mut other] =
                [count.min(index + 3), count].map(|end| blocks[self.rng.usize(index + 1..end)]);
            let mut condition = self.value(Type::I1);
            if self.rng.u8(..3) == 0 {
                other = blocks[self.rng.usize(..=index)];
                let taken = self.builder.load(counter, Type::I32);
                let taken = self.builder.binary_constant(BinaryOp::Add, taken, 1);
                self.builder.store(counter, taken);
                condition =
                    self.builder.compare_constant(CompareOp::ULt, taken, self.rng.u64(..12));
            }
            let edges = [self.edge(other), self.edge(near)];
            let terminator = match self.rng.u8(..6) {
                0 => Terminator::Jump(edges[1].clone()),
                1 => Terminator::Barrier { global: true, next: edges[1].clone() },
                _ => Terminator::Branch { condition, edges },
            };
            self.builder.terminate(terminator);
        }
        // The private arrays become part of the result.
        for offset in (0..64).step_by(8) {
            let offset = self.builder.constant(Type::I64, offset);
            let loads: Vec<Value> = self
                .objects
                .iter()
                .map(|&object| self.builder.load(Access::new(object, offset), Type::I64))
                .collect();
            let sum =
                loads.into_iter().reduce(|a, b| self.builder.binary(BinaryOp::Add, a, b)).unwrap();
            self.builder.store(Access::new(self.objects[0], offset), sum);
        }
    }

    fn edge(&mut self, target: Block) -> Edge {
        let parameters = self.builder.kernel.function[target].parameters.clone();
        Edge {
            target,
            arguments: parameters
                .into_iter()
                .map(|parameter| self.value(self.builder.ty(parameter)))
                .collect(),
        }
    }

    fn value(&mut self, ty: Type) -> Value {
        if self.rng.u8(..4) == 0 {
            let bits = [
                0,
                1,
                u64::MAX,
                ty.sign_bit(),
                u64::from(ty.bits()) - 1,
                1 << self.rng.u32(..7),
                self.rng.u64(..),
            ];
            return self.builder.constant(ty, self.rng.choice(bits).unwrap());
        }
        let count = self.values.len();
        let value = self.values[self.rng.usize(count.saturating_sub(6)..count)];
        if ty == Type::I1 && self.builder.ty(value) != ty {
            let other = self.value(self.builder.ty(value));
            return self.builder.compare(CompareOp::ALL[self.rng.usize(..6)], value, other);
        }
        self.builder.resize(value, ty, self.rng.bool())
    }

    fn access(&mut self, ty: Type) -> Access {
        let index = self.rng.usize(..4);
        let mut offset =
            self.builder.constant(Type::I64, self.rng.u64(..3) * u64::from(ty.bytes()));
        // One private array only ever has constant offsets, so that it is promoted.
        if index < 3 && self.rng.bool() {
            let base = if self.rng.bool() { self.values[0] } else { self.value(Type::I64) };
            let base = self.builder.binary_constant(BinaryOp::And, base, 24);
            offset = self.builder.binary(BinaryOp::Add, base, offset);
        }
        let condition = (index < 3 && self.rng.u8(..8) == 0).then(|| self.value(Type::I1));
        Access { condition, ..Access::new(self.objects[index], offset) }
    }

    fn statements(&mut self, count: usize) {
        for _ in 0..count {
            let ty = self.rng.choice(INTEGERS).unwrap();
            let [a, b] = [self.value(ty), self.value(ty)];
            let value = match self.rng.u8(..16) {
                0..=3 => {
                    let access = self.access(ty);
                    self.builder.load(access, ty)
                }
                4..=7 => {
                    let access = self.access(ty);
                    self.builder.store(access, a);
                    continue;
                }
                8 => {
                    let condition = self.value(Type::I1);
                    self.builder.select(condition, a, b)
                }
                9 => {
                    let [a, b] = [self.value(Type::I1), self.value(Type::I1)];
                    self.builder.binary(
                        self.rng.choice([BinaryOp::And, BinaryOp::Or, BinaryOp::Xor]).unwrap(),
                        a,
                        b,
                    )
                }
                10 => {
                    let access = Access::new(self.objects[1], self.builder.constant(Type::I64, 0));
                    let operand = self.builder.cast(CastOp::ZExt, a, Type::I64);
                    self.builder.push(Op::Atomic(AtomicOp::Add, access, operand), Type::I64)
                }
                _ => {
                    let operations = BinaryOp::ALL
                        .iter()
                        .filter(|op| !op.is_float())
                        .copied()
                        .collect::<Vec<_>>();
                    self.builder.binary(self.rng.choice(operations).unwrap(), a, b)
                }
            };
            self.values.push(value);
        }
    }
}

fn run(kernel: &Kernel, seed: u64) -> [[u64; 8]; 2] {
    let mut rng = Rng::with_seed(seed);
    let mut words = [[0; 8]; 2].map(|buffer: [u64; 8]| buffer.map(|_| rng.u64(..)));
    #[allow(unsafe_code)]
    // SAFETY: each pointer is that of 64 bytes in `words`, which nothing else uses until the run is over.
    let buffers =
        words.each_mut().map(|words| unsafe { Buffer::from_raw(words.as_mut_ptr().cast(), 64) });
    let arguments = [Argument::Buffer(buffers[0]), Argument::Buffer(buffers[rng.usize(..2)])];
    assert_eq!(
        interpreter::run(kernel, &Launch::new(NdRange::linear(2, 2), &arguments)).unwrap(),
        Outcome::default()
    );
    words
}

fn compare_random_kernels(seeds: std::ops::Range<u64>) {
    for seed in seeds {
        let kernel = Generator::kernel(seed);
        let finished = passes::finish(kernel.clone())
            .unwrap_or_else(|error| panic!("seed {seed}: {error}\n{}", text::print(&kernel)));
        for input in 0..4 {
            assert!(
                run(&kernel, input) == run(&finished, input),
                "seed {seed}:\n{}\n{}",
                text::print(&kernel),
                text::print(&finished)
            );
        }
    }
}

#[test]
fn random_kernels_compute_the_same_afterwards() {
    compare_random_kernels(0..2000);
}

#[test]
#[ignore = "long"]
fn many_random_kernels_compute_the_same_afterwards() {
    compare_random_kernels(2000..100_000);
}

fn count(kernel: &Kernel, is_counted: impl Fn(&Op) -> bool) -> usize {
    kernel.function.values.iter().filter(|instruction| is_counted(&instruction.op)).count()
}

#[test]
fn variables_calls_and_short_branches_leave_nothing_behind() {
    let program = build(
        "typedef struct { int a, b; } Pair;
        void order(Pair *p) { if (p->a > p->b && p->b > 0) { int t = p->a; p->a = p->b; p->b = t; } }
        kernel void k(global Pair *data) {
            int weights[4];
            Pair pair = data[get_global_id(0)];
            order(&pair);
            for (int i = 0; i < 4; i++) weights[i] = pair.a + i;
            for (int i = 0; i < 4; i++) pair.b += weights[3 - i];
            data[get_global_id(0)] = pair;
        }",
    );
    let kernel = &program.kernels()[0];
    let shape = (
        kernel.function.blocks.len(),
        kernel.objects.len(),
        count(kernel, |op| op.access().is_some()),
    );
    assert_eq!(shape, (1, 1, 4), "{}", text::print(kernel));
    assert_eq!(count(kernel, |op| matches!(op, Op::Address(_))), 0);
}

#[test]
fn a_sum_in_memory_is_loaded_once_and_invariants_leave_the_loop() {
    let program = build(
        "kernel void k(global float *sums, global float *terms, int n, int row) {
            sums[get_global_id(0)] *= 2;
            for (global float *term = terms; term < terms + n; term++) sums[get_global_id(0)] += term[row * n];
        }",
    );
    let kernel = &program.kernels()[0];
    assert_eq!(kernel.accesses(Object(0)).filter(|op| op.reads_memory()).count(), 1);
    assert_eq!(count(kernel, |op| matches!(op, Op::Address(_))), 0);
    let function = &kernel.function;
    let product = function
        .value_ids()
        .find(|&value| matches!(function[value].op, Op::Binary(BinaryOp::Mul, ..)))
        .unwrap();
    assert_eq!(function.defining_blocks()[product.index()], Block::ENTRY);
}
