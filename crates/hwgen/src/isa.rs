//! The instructions and ports of `almaif_processor`, and an assembler for them.

use anyhow::{Result, ensure};

pub const FIRMWARE_SIZE: usize = 8 << 10;
/// How many parameter words, and how many result words, the ports from [`Port::Words`] on can address.
pub const MAX_WORDS: usize = 1 << 10;

/// An instruction's operation. Its number is its place in this list.
#[derive(Clone, Copy, Debug)]
pub enum Op {
    Add,
    Subtract,
    And,
    /// Shifts right by one bit.
    Halve,
    /// Loads the immediate into the upper 16 bits of a register.
    Upper,
    /// Loads a word from local memory.
    Load,
    /// Reads a port.
    In,
    /// Writes a port.
    Out,
    // The processor treats every operation from here on as a branch. Comparisons are unsigned.
    IfEqual,
    IfUnequal,
    IfBelow,
    IfNotBelow,
}

/// The I/O ports through which the firmware controls `almaif_accelerator`.
#[derive(Clone, Copy, Debug)]
pub enum Port {
    /// Reading waits for the next packet, and returns its address.
    Packet,
    /// Reading waits until the launch has ended and the bus is idle. It returns 1 after a bus error.
    Outcome,
    /// Reading these two returns the address of the accelerator's window.
    WindowLow,
    WindowHigh,
    /// Writing ends the packet with that completion word, and clears the parameters.
    Finish,
    /// Writing selects the kernel, by one bit for each.
    Kernel,
    /// Writing starts the launch.
    Run,
    /// The first item to read, including the halo.
    Start,
    /// The first and the last item of the slice.
    First,
    Last,
    /// The last item to read, including the halo.
    ReadLast,
    /// Writing sets the data for the next access. Reading waits for the access, and returns its data.
    Word,
    /// Writing starts an access to one word of memory, with those byte strobes. No strobes means a read.
    Access,
    /// Two ports, for the low and the high word of that access's address.
    Address,
    /// Two ports for each stream, for the low and the high word of its buffer's address.
    Bases = 16,
    /// One port for each word. Writing sets a datapath's parameter, and reading returns a result.
    Words = MAX_WORDS as isize,
}

#[derive(Clone, Copy)]
pub struct Register(pub u8);

/// The register that the firmware keeps at zero.
pub const ZERO: Register = Register(0);

/// A branch target. It can be used before it is placed.
#[derive(Clone, Copy)]
pub struct Label(usize);

#[derive(Default)]
pub struct Assembler {
    code: Vec<Instruction>,
    /// For each label, the index of the instruction at which it is placed.
    label_addresses: Vec<usize>,
}

struct Instruction {
    word: u32,
    /// For a branch, the label whose address [`Assembler::finish`] adds to the word.
    target: Option<Label>,
}

impl Assembler {
    /// Makes a label that is to be placed later.
    pub fn label(&mut self) -> Label {
        self.label_addresses.push(0);
        Label(self.label_addresses.len() - 1)
    }

    pub fn labels<const N: usize>(&mut self) -> [Label; N] {
        std::array::from_fn(|_| self.label())
    }

    /// Places a label at the next instruction.
    pub fn place(&mut self, label: Label) {
        self.label_addresses[label.0] = self.code.len();
    }

    /// Makes a label at the next instruction.
    pub fn here(&mut self) -> Label {
        let label = self.label();
        self.place(label);
        label
    }

    /// `to = a op b`. If `b` is `ZERO`, the processor uses the immediate instead, which is also 0.
    pub fn compute(&mut self, op: Op, to: Register, a: Register, b: Register) {
        self.emit(op, [to, a, b], 0, None);
    }

    /// `to = a op immediate`, where the immediate is a signed 16-bit number.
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

    /// Shifts a register left by `times` bits.
    pub fn double(&mut self, register: Register, times: u32) {
        for _ in 0..times {
            self.compute(Op::Add, register, register, register);
        }
    }

    pub fn input(&mut self, to: Register, port: Port) {
        self.compute_immediate(Op::In, to, ZERO, port as i32);
    }

    pub fn output(&mut self, port: Port, value: Register) {
        self.output_at(ZERO, port as usize, value);
    }

    /// Writes `value` to the port whose number is the register `index` plus `offset`.
    pub fn output_at(&mut self, index: Register, offset: usize, value: Register) {
        self.emit(Op::Out, [ZERO, index, value], offset as i32, None);
    }

    pub fn branch(&mut self, condition: Op, a: Register, b: Register, target: Label) {
        self.emit(condition, [ZERO, a, b], 0, Some(target));
    }

    pub fn jump(&mut self, target: Label) {
        self.branch(Op::IfEqual, ZERO, ZERO, target);
    }

    /// Emits `body` behind a branch that skips it when the condition holds.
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

    /// Resolves the branches, and returns the firmware's bytes.
    pub fn finish(self) -> Result<Vec<u8>> {
        ensure!(
            4 * self.code.len() <= FIRMWARE_SIZE,
            "the firmware does not fit in {FIRMWARE_SIZE} bytes; put fewer kernels in one image"
        );
        let mut bytes = Vec::new();
        for Instruction { word, target } in self.code {
            let address = target.map_or(0, |label| self.label_addresses[label.0] as u32);
            bytes.extend((word | address).to_le_bytes());
        }
        Ok(bytes)
    }

    /// `registers` are the destination and the two sources.
    fn emit(&mut self, op: Op, registers: [Register; 3], immediate: i32, target: Option<Label>) {
        let [d, a, b] = registers.map(|register| u32::from(register.0));
        let immediate = i16::try_from(immediate).expect("offsets and masks are small");
        let word = (op as u32) << 28 | d << 24 | a << 20 | b << 16 | u32::from(immediate as u16);
        self.code.push(Instruction { word, target });
    }
}
