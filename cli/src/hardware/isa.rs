//! The instructions and ports of `almaif_processor`, and an assembler for them.

use anyhow::{Result, ensure};

pub const FIRMWARE_SIZE: usize = 8 << 10;
/// Parameters, and results, that the ports from `Port::Words` on have room for.
pub const MAX_WORDS: usize = 1 << 10;

#[derive(Clone, Copy, Debug)]
pub enum Op {
    Add,
    Subtract,
    And,
    Halve,
    /// The immediate, in the upper half.
    Upper,
    /// From local memory.
    Load,
    In,
    Out,
    // The processor takes all from here on for branches.
    IfEqual,
    IfUnequal,
    IfBelow,
    IfNotBelow,
}

#[derive(Clone, Copy, Debug)]
pub enum Port {
    /// In: waits for a packet, and gives its address.
    Packet,
    /// In: waits until the launch is over and the bus is quiet, and gives whether the bus has failed.
    Outcome,
    /// In: the window's address.
    WindowLow,
    WindowHigh,
    /// Out: ends the packet with this completion word, and clears the parameters.
    Finish,
    /// Out: a bit for the kernel.
    Kernel,
    Run,
    /// Out: as for `almaif_sequencer`.
    Start,
    First,
    Last,
    ReadLast,
    /// Out: the word to write. In: waits for the word that was read.
    Word,
    /// Out: makes an access with these strobes; none is a read.
    Access,
    /// Out: the low and then the high word of its address.
    Address,
    /// Out: the same for each stream's buffer.
    Bases = 16,
    /// Out: the parameters. In: the results.
    Words = MAX_WORDS as isize,
}

#[derive(Clone, Copy)]
pub struct Register(pub u8);

pub const ZERO: Register = Register(0);

#[derive(Clone, Copy)]
pub struct Label(usize);

#[derive(Default)]
pub struct Assembler {
    /// A branch's target is filled in at the end.
    code: Vec<(u32, Option<Label>)>,
    label_addresses: Vec<usize>,
}

impl Assembler {
    pub fn label(&mut self) -> Label {
        self.label_addresses.push(0);
        Label(self.label_addresses.len() - 1)
    }

    pub fn place(&mut self, label: Label) {
        self.label_addresses[label.0] = self.code.len();
    }

    pub fn here(&mut self) -> Label {
        let label = self.label();
        self.place(label);
        label
    }

    /// `to = a op b`. With `ZERO` for `b` it takes an immediate of 0, which comes to the same.
    pub fn compute(&mut self, op: Op, to: Register, a: Register, b: Register) {
        self.emit(op, [to, a, b], 0, None);
    }

    /// `to = a op immediate`, where the immediate has 16 bits and a sign.
    pub fn compute_immediate(&mut self, op: Op, to: Register, a: Register, immediate: i32) {
        self.emit(op, [to, a, ZERO], immediate, None);
    }

    pub fn copy(&mut self, to: Register, from: Register) {
        self.compute_immediate(Op::Add, to, from, 0);
    }

    pub fn constant(&mut self, to: Register, value: u32) {
        let low = i32::from(value as i16);
        match value.wrapping_sub(low as u32) >> 16 {
            0 => self.compute_immediate(Op::Add, to, ZERO, low),
            upper => {
                self.compute_immediate(Op::Upper, to, ZERO, (upper as i16).into());
                self.compute_immediate(Op::Add, to, to, low);
            }
        }
    }

    pub fn double(&mut self, register: Register, times: u32) {
        (0..times).for_each(|_| self.compute(Op::Add, register, register, register));
    }

    pub fn input(&mut self, to: Register, port: Port) {
        self.compute_immediate(Op::In, to, ZERO, port as i32);
    }

    pub fn output(&mut self, port: Port, value: Register) {
        self.output_at(ZERO, port as usize, value);
    }

    /// To the port with the number `index + offset`.
    pub fn output_at(&mut self, index: Register, offset: usize, value: Register) {
        self.emit(Op::Out, [ZERO, index, value], offset as i32, None);
    }

    pub fn branch(&mut self, condition: Op, a: Register, b: Register, target: Label) {
        self.emit(condition, [ZERO, a, b], 0, Some(target));
    }

    pub fn jump(&mut self, target: Label) {
        self.branch(Op::IfEqual, ZERO, ZERO, target);
    }

    /// Runs `body` only if the condition fails.
    pub fn unless(
        &mut self,
        condition: Op,
        a: Register,
        b: Register,
        body: impl FnOnce(&mut Self),
    ) {
        let after = self.label();
        self.branch(condition, a, b, after);
        body(self);
        self.place(after);
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        ensure!(
            4 * self.code.len() <= FIRMWARE_SIZE,
            "the firmware does not fit in {FIRMWARE_SIZE} bytes; put fewer kernels in one image"
        );
        let resolve = |&(word, target): &(u32, Option<Label>)| {
            word | target.map_or(0, |label| self.label_addresses[label.0] as u32)
        };
        Ok(self.code.iter().map(resolve).flat_map(u32::to_le_bytes).collect())
    }

    fn emit(&mut self, op: Op, registers: [Register; 3], immediate: i32, target: Option<Label>) {
        let fields =
            registers.iter().fold(op as u32, |word, register| word << 4 | u32::from(register.0));
        let immediate = i16::try_from(immediate).expect("offsets and masks are small");
        self.code.push((fields << 16 | u32::from(immediate as u16), target));
    }
}
