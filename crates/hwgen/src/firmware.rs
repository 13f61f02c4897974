//! Generates an image's firmware. The firmware reads each packet, and sets up the launch as its kernel's
//! description requires. A packet that it cannot run exactly as asked gets a failure completion.
//!
//! The processor has no stack and no calls, so every function here emits its code in line. The named
//! registers keep their meaning throughout a packet. A to E are scratch registers, and a function's
//! comment says when it passes a value in one.

use almacl::boards::rtl::WINDOW_BITS;
use almacl_kernels::{Extent, Kind, Shape};
use almaif::wire::{Record, header, queue};
use anyhow::Result;

use crate::design::{ADDRESS_BITS, Datapath, Design, Route};
use crate::isa::Op::{
    Add, And, Halve, IfBelow, IfEqual, IfNotBelow, IfUnequal, In, Load, Subtract,
};
use crate::isa::{Assembler, Label, Port, Register, ZERO};
use crate::manifest::Halo;

const ONE: Register = Register(1);
/// The addresses in local memory of the packet, and of its arguments.
const PACKET: Register = Register(2);
const ARGUMENTS: Register = Register(3);
/// The launch's size.
const WIDTH: Register = Register(4);
const HEIGHT: Register = Register(5);
const ITEMS: Register = Register(6);
/// The first and the last item of the slice.
const FIRST: Register = Register(7);
const LAST: Register = Register(8);
/// The two halves of a 64-bit address, or of a kernel id.
const LOW: Register = Register(9);
const HIGH: Register = Register(10);
const A: Register = Register(11);
const B: Register = Register(12);
const C: Register = Register(13);
const D: Register = Register(14);
const E: Register = Register(15);

struct Firmware<'a> {
    design: &'a Design,
    /// The code that ends the packet with a failure.
    fail: Label,
    /// The code that waits for the launch, and ends the packet with success unless the bus failed.
    succeed: Label,
}

/// A buffer that goes through a DMA engine.
#[derive(Clone, Copy)]
struct Stream {
    element_size: usize,
    route: Route,
    /// The offset of its pointer among the packet's arguments.
    offset: usize,
}

/// Generates the firmware, and returns its bytes.
pub fn build(design: &Design) -> Result<Vec<u8>> {
    let mut assembler = Assembler::default();
    let code = &mut assembler;
    let firmware = Firmware { design, fail: code.label(), succeed: code.label() };
    let [barrier, multiply, counted, sliced, ranged, finish] = code.labels();
    code.compute_immediate(And, ZERO, ZERO, 0);
    code.constant(ONE, 1);

    // The main loop. The most common packet, a whole 1-D launch, takes no branch until its kernel is
    // known. The code for the others follows the loop. E holds the header, and D the launch's depth.
    let next = code.here();
    code.input(PACKET, Port::Packet);
    load_field(code, E, 0);
    code.compute_immediate(And, A, E, header::DISPATCH as i32);
    code.branch(IfEqual, A, ZERO, barrier);
    load_field(code, WIDTH, queue::GRID_WORD);
    load_field(code, HEIGHT, queue::GRID_WORD + 1);
    load_field(code, D, queue::GRID_WORD + 2);
    code.copy(ITEMS, WIDTH);
    code.branch(IfUnequal, HEIGHT, ONE, multiply);
    code.branch(IfUnequal, D, ONE, multiply);
    code.place(counted);
    code.copy(FIRST, ZERO);
    code.compute(Subtract, LAST, ITEMS, ONE);
    code.compute_immediate(And, A, E, header::SLICED as i32);
    code.branch(IfUnequal, A, ZERO, sliced);
    code.place(ranged);
    load_field(code, ARGUMENTS, queue::ARGUMENTS_WORD);
    load_field(code, LOW, queue::KERNEL_WORD);
    load_field(code, HIGH, queue::KERNEL_WORD + 1);
    for (index, datapath) in design.datapaths.iter().enumerate() {
        firmware.kernel(code, index, datapath);
    }

    // If no kernel has the packet's id, execution falls through to here.
    code.place(firmware.fail);
    code.input(A, Port::Outcome);
    code.constant(A, Record::FAILURE);
    code.jump(finish);
    code.place(firmware.succeed);
    code.input(A, Port::Outcome);
    code.branch(IfUnequal, A, ZERO, firmware.fail);
    code.constant(A, Record::SUCCESS);
    code.place(finish);
    code.output(Port::Finish, A);
    code.jump(next);

    code.place(multiply);
    firmware.multiply_items(code, HEIGHT);
    firmware.multiply_items(code, D);
    code.jump(counted);
    code.place(sliced);
    firmware.slice(code);
    code.jump(ranged);
    code.place(barrier);
    firmware.barrier(code);
    assembler.finish()
}

impl Firmware<'_> {
    /// Multiplies ITEMS by `factor`, by shifting and adding. An overflow fails the packet.
    fn multiply_items(&self, code: &mut Assembler, factor: Register) {
        let done = code.label();
        code.copy(A, ITEMS);
        code.copy(B, factor);
        code.copy(ITEMS, ZERO);
        let again = code.here();
        code.compute(And, C, B, ONE);
        code.unless(IfEqual, C, ZERO, |code| {
            code.compute(Add, ITEMS, ITEMS, A);
            code.branch(IfBelow, ITEMS, A, self.fail);
        });
        code.compute(Halve, B, B, ZERO);
        code.branch(IfEqual, B, ZERO, done);
        code.copy(C, A);
        code.double(A, 1);
        code.branch(IfNotBelow, A, C, again);
        code.jump(self.fail);
        code.place(done);
    }

    /// Sets FIRST and LAST from a sliced packet. An empty slice, or one outside its launch, fails.
    fn slice(&self, code: &mut Assembler) {
        load_field(code, FIRST, queue::SLICE_WORD);
        load_field(code, A, queue::SLICE_WORD + 1);
        code.branch(IfEqual, A, ZERO, self.fail);
        code.branch(IfNotBelow, FIRST, ITEMS, self.fail);
        code.compute(Subtract, B, ITEMS, FIRST);
        code.branch(IfBelow, B, A, self.fail);
        code.compute(Add, LAST, FIRST, A);
        code.compute(Subtract, LAST, LAST, ONE);
    }

    /// Handles a barrier packet, whose header is in E: waits until each of its signals is not zero. A
    /// signal may be in local memory, or `far` away in the board's memory.
    fn barrier(&self, code: &mut Assembler) {
        code.compute_immediate(And, A, E, header::BARRIER_AND as i32);
        code.branch(IfEqual, A, ZERO, self.fail);
        for word in queue::SIGNAL_WORDS.step_by(2) {
            let [used, far, done] = code.labels();
            load_field(code, LOW, word);
            load_field(code, HIGH, word + 1);
            code.branch(IfUnequal, HIGH, ZERO, used);
            code.branch(IfEqual, LOW, ZERO, done);
            code.place(used);
            if self.design.on_chip.is_none() {
                code.input(A, Port::WindowHigh);
                code.branch(IfUnequal, A, HIGH, far);
                code.input(A, Port::WindowLow);
                code.compute(Subtract, A, LOW, A);
                code.constant(B, 1 << WINDOW_BITS);
                code.branch(IfNotBelow, A, B, far);
            }
            let again = code.here();
            code.compute_immediate(Load, A, LOW, 0);
            code.branch(IfEqual, A, ZERO, again);
            code.jump(done);
            code.place(far);
            self.check_address(code, 4);
            access(code, ZERO);
            code.input(A, Port::Outcome);
            code.branch(IfUnequal, A, ZERO, self.fail);
            code.input(A, Port::Word);
            code.branch(IfEqual, A, ZERO, far);
            code.place(done);
        }
        code.jump(self.succeed);
    }

    /// Runs the launch if LOW and HIGH hold this kernel's id, and otherwise falls through.
    fn kernel(&self, code: &mut Assembler, index: usize, datapath: &Datapath) {
        let description = &datapath.kernel.description;
        let other = code.label();
        for (register, half) in
            [(LOW, description.id as u32), (HIGH, (description.id >> 32) as u32)]
        {
            if half != 0 {
                code.constant(A, half);
            }
            code.branch(IfUnequal, register, if half == 0 { ZERO } else { A }, other);
        }
        code.branch(IfEqual, ITEMS, ZERO, self.succeed);
        code.constant(A, 1 << index);
        code.output(Port::Kernel, A);
        if description.shape == Shape::ElementWise {
            self.offset_range(code, datapath)
        } else {
            self.halo_range(code, datapath)
        }
        self.streams(code, datapath);
        self.parameters(code, datapath);
        code.output(Port::Run, ZERO);
        for (_, route, at) in datapath.arguments() {
            if let Route::State { bytes, result, .. } = route {
                code.input(A, Port::Outcome);
                load_pointer(code, at);
                self.check_address(code, 4);
                store_words(code, result, bytes);
            }
        }
        code.jump(self.succeed);
        code.place(other);
    }

    /// Sets the range of items for an element-wise kernel.
    ///
    /// A global offset moves every pointer by the same number of items, so the buffers no longer start
    /// at a beat of the bus. Numbering the items from that many earlier aligns them all again. The
    /// number is left in E, for [`Self::streams`].
    fn offset_range(&self, code: &mut Assembler, datapath: &Datapath) {
        match streams_by_size(datapath).first() {
            Some(smallest) => {
                code.compute_immediate(Load, E, ARGUMENTS, smallest.offset as i32);
                code.compute_immediate(And, E, E, self.design.width as i32 / 8 - 1);
                for _ in 0..smallest.element_size.ilog2() {
                    code.compute(Halve, E, E, ZERO);
                }
            }
            None => code.copy(E, ZERO),
        }
        code.compute(Add, A, FIRST, E);
        code.compute(Add, B, LAST, E);
        code.branch(IfBelow, B, E, self.fail);
        code.output(Port::Start, A);
        code.output(Port::First, A);
        code.output(Port::Last, B);
        code.output(Port::ReadLast, B);
    }

    /// Sets the range of items for a sequence or a picture. It widens the slice by the kernel's halos,
    /// and tells the datapath where the widened slice starts. D holds the launch's depth.
    fn halo_range(&self, code: &mut Assembler, datapath: &Datapath) {
        let is_picture = datapath.kernel.description.shape == Shape::Picture;
        if is_picture {
            code.branch(IfUnequal, D, ONE, self.fail);
        }
        if let Some(most) = datapath.entry.max_width {
            code.constant(A, most);
            code.branch(IfBelow, A, WIDTH, self.fail);
        }
        code.output(Port::First, FIRST);
        code.output(Port::Last, LAST);
        code.compute(Subtract, B, ITEMS, LAST);
        code.compute(Subtract, B, B, ONE);
        halo_within(code, datapath.entry.after, B);
        code.compute(Add, A, LAST, A);
        code.output(Port::ReadLast, A);
        halo_within(code, datapath.entry.before, FIRST);
        code.compute(Subtract, E, FIRST, A);
        code.compute_immediate(And, E, E, -(datapath.lanes as i32));
        code.output(Port::Start, E);

        // E is the first item to read. Put its column in C, its row in D, and `is_fresh` in A.
        code.copy(C, E);
        code.copy(D, ZERO);
        if is_picture {
            code.unless(IfBelow, E, WIDTH, divide_by_width);
        }
        code.copy(A, ZERO);
        code.unless(IfUnequal, FIRST, ZERO, |code| code.copy(A, ONE));
        // In the order of `design::CONTEXT`.
        for (word, value) in [WIDTH, HEIGHT, ITEMS, E, C, D, A].into_iter().enumerate() {
            code.output_at(ZERO, Port::Words as usize + word, value);
        }
    }

    /// Gives each DMA engine its buffer's address. For an element-wise kernel, the address is moved
    /// back by the E items that [`Self::offset_range`] has added to the range.
    fn streams(&self, code: &mut Assembler, datapath: &Datapath) {
        let readers = self.design.most(|datapath| datapath.readers);
        let streams = streams_by_size(datapath);
        // E is converted from items to bytes in steps, as the element sizes rise.
        let mut shift_so_far = 0;
        for &Stream { element_size, route, offset } in &streams {
            load_pointer(code, offset);
            if datapath.kernel.description.shape == Shape::ElementWise {
                code.double(E, element_size.ilog2() - shift_so_far);
                shift_so_far = element_size.ilog2();
                // E came from the low bits of a pointer to the smallest elements, so only a stream of
                // larger ones can need a borrow.
                if element_size > streams[0].element_size {
                    code.unless(IfNotBelow, LOW, E, |code| code.compute(Subtract, HIGH, HIGH, ONE));
                }
                code.compute(Subtract, LOW, LOW, E);
            }
            self.check_address(code, self.design.width / 8);
            let stream = match route {
                Route::Writer(writer) => readers + writer,
                Route::Reader(reader) => reader,
                _ => continue,
            };
            code.output_at(ZERO, Port::Bases as usize + 2 * stream, LOW);
            code.output_at(ZERO, Port::Bases as usize + 2 * stream + 1, HIGH);
        }
    }

    /// Copies the scalars, the small inputs and the previous slice's state into the parameters.
    fn parameters(&self, code: &mut Assembler, datapath: &Datapath) {
        for (argument, route, at) in datapath.arguments() {
            match route {
                Route::Reader(_) | Route::Writer(_) => {}
                Route::Value { word, bytes } => {
                    for part in 0..bytes.div_ceil(4) {
                        code.compute_immediate(Load, A, ARGUMENTS, (at + 4 * part) as i32);
                        code.output_at(ZERO, Port::Words as usize + word + part, A);
                    }
                }
                Route::Table { word, bytes } => {
                    code.constant(C, bytes as u32);
                    if let Kind::Buffer { extent: Extent::CountedBy(index), .. } = argument.kind
                        && let Some((.., count_at)) = datapath.arguments().nth(index)
                    {
                        code.compute_immediate(Load, C, ARGUMENTS, count_at as i32);
                        code.constant(A, datapath.largest(index) as u32);
                        code.branch(IfBelow, A, C, self.fail);
                        code.double(C, argument.element.size().ilog2());
                    }
                    self.load_words(code, at, word);
                }
                Route::State { word, bytes, .. } => code.unless(IfEqual, FIRST, ZERO, |code| {
                    code.constant(C, bytes as u32);
                    self.load_words(code, at, word);
                }),
            }
        }
    }

    /// Copies C bytes into the parameters from `word` on. They come from the buffer whose pointer is at
    /// the offset `at` among the arguments.
    fn load_words(&self, code: &mut Assembler, at: usize, word: usize) {
        let done = code.label();
        load_pointer(code, at);
        self.check_address(code, 4);
        code.copy(D, ZERO);
        let again = code.here();
        code.branch(IfEqual, C, ZERO, done);
        access(code, ZERO);
        code.input(E, Port::Word);
        // If fewer than four bytes remain, build a mask for them in A and clear the rest of the word.
        code.compute_immediate(And, A, C, -4);
        code.unless(IfUnequal, A, ZERO, |code| {
            let byte = code.here();
            code.double(A, 8);
            code.compute_immediate(Add, A, A, 0xFF);
            code.compute(Subtract, C, C, ONE);
            code.branch(IfUnequal, C, ZERO, byte);
            code.compute(And, E, E, A);
            code.constant(C, 4);
        });
        code.output_at(D, Port::Words as usize + word, E);
        next_word(code);
        code.compute_immediate(Subtract, C, C, 4);
        code.jump(again);
        code.place(done);
    }

    /// Fails the packet if the address in LOW and HIGH is misaligned or too high. The bus has fewer bits
    /// than a pointer, so such an address would wrap onto other data.
    fn check_address(&self, code: &mut Assembler, alignment: usize) {
        code.compute_immediate(And, A, LOW, alignment as i32 - 1);
        code.branch(IfUnequal, A, ZERO, self.fail);
        code.compute_immediate(And, A, HIGH, -1 << (ADDRESS_BITS - 32));
        code.branch(IfUnequal, A, ZERO, self.fail);
    }
}

/// A datapath's streams, with the smallest elements first.
fn streams_by_size(datapath: &Datapath) -> Vec<Stream> {
    let mut streams = Vec::new();
    for (argument, route, offset) in datapath.arguments() {
        if let Route::Reader(_) | Route::Writer(_) = route {
            streams.push(Stream { element_size: argument.element.size(), route, offset });
        }
    }
    streams.sort_by_key(|stream| stream.element_size);
    streams
}

/// Loads the packet's word with this index.
fn load_field(code: &mut Assembler, to: Register, word: usize) {
    code.compute_immediate(Load, to, PACKET, 4 * word as i32);
}

/// Loads LOW and HIGH with the pointer at the offset `at` among the arguments.
fn load_pointer(code: &mut Assembler, at: usize) {
    code.compute_immediate(Load, LOW, ARGUMENTS, at as i32);
    code.compute_immediate(Load, HIGH, ARGUMENTS, at as i32 + 4);
}

/// Leaves the halo's number of items in A, or `most` if that is less.
fn halo_within(code: &mut Assembler, halo: Halo, most: Register) {
    code.constant(A, u32::from(halo.items) + u32::from(halo.rows));
    for _ in 0..halo.rows {
        code.compute(Add, A, A, WIDTH);
    }
    code.unless(IfBelow, A, most, |code| code.copy(A, most));
}

/// Divides C by WIDTH, and leaves the quotient in D and the remainder in C. It is used only on pictures
/// of two rows or more, so twice the width fits in a word.
fn divide_by_width(code: &mut Assembler) {
    code.copy(D, C);
    code.copy(C, ZERO);
    code.constant(B, 32);
    let again = code.here();
    code.copy(A, D);
    code.double(D, 1);
    code.double(C, 1);
    code.unless(IfNotBelow, D, A, |code| code.compute(Add, C, C, ONE));
    code.unless(IfBelow, C, WIDTH, |code| {
        code.compute(Subtract, C, C, WIDTH);
        code.compute(Add, D, D, ONE);
    });
    code.compute(Subtract, B, B, ONE);
    code.branch(IfUnequal, B, ZERO, again);
}

/// Starts an access to the word at the address in LOW and HIGH.
fn access(code: &mut Assembler, strobes: Register) {
    code.output(Port::Address, LOW);
    code.output_at(ONE, Port::Address as usize, HIGH);
    code.output(Port::Access, strobes);
}

/// Advances the address in LOW and HIGH by one word, and the word index in D by one.
fn next_word(code: &mut Assembler) {
    code.compute(Add, D, D, ONE);
    code.compute_immediate(Add, LOW, LOW, 4);
    code.unless(IfUnequal, LOW, ZERO, |code| code.compute(Add, HIGH, HIGH, ONE));
}

/// Copies `bytes` bytes of the results, from the word `result` on, to the address in LOW and HIGH.
fn store_words(code: &mut Assembler, result: usize, bytes: usize) {
    let words = bytes.div_ceil(4);
    code.copy(D, ZERO);
    code.constant(C, words as u32 - 1);
    let again = code.here();
    code.compute_immediate(In, E, D, (Port::Words as usize + result) as i32);
    code.output(Port::Word, E);
    code.constant(B, 0b1111);
    code.unless(IfUnequal, D, C, |code| code.constant(B, 0b1111 >> (4 * words - bytes)));
    access(code, B);
    next_word(code);
    code.branch(IfNotBelow, C, D, again);
}
