//! Drives `bench.cpp` as a host would: through the registers, the ring and the argument block.

use crate::case::{BASE, Case};
use crate::tools::{Project, kernel_id};
use almacl_compiler::abi::Report;
use almacl_compiler::ir::Kernel;
use almacl_compiler::launch::Status;
use almacl_compiler::printf;
use almacl_compiler::verilog::Target;
use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use tempfile::NamedTempFile;

const MEMORY_SIZE: u64 = 32 << 20;
/// AlmaIF's registers and commands.
const COMMAND: u64 = 0x200;
const QUEUE_SIZE: u64 = 0x320;
const QUEUE_START: u64 = 0x328;
const DATA_START: u64 = 0x338;
const RESET: u32 = 1;
const RUN: u32 = 2;
const INVALID_HEADER: u32 = 1;
const DISPATCH_HEADER: u32 = 0x104;
const SLICE_BIT: u32 = 1 << 14;
/// A launch that takes longer has hung.
const MOST_CYCLES: u64 = 3_000_000;

/// Kernels in one region, compiled for simulation.
pub struct Image {
    pub kernels: Vec<Kernel>,
    program: PathBuf,
}

impl Image {
    /// `optimise` is the C++ compiler's level. 0 builds the fastest, and suits short runs.
    pub fn new(kernels: Vec<(Kernel, Target)>, optimise: u32) -> Image {
        let borrowed: Vec<_> = kernels.iter().map(|(kernel, target)| (kernel, *target)).collect();
        let program = Project::new(&borrowed).bench(optimise);
        Image { kernels: kernels.into_iter().map(|(kernel, _)| kernel).collect(), program }
    }

    /// Starts a bench whose memory has this latency, and stalls in this percentage of cycles.
    pub fn start(&self, latency: u64, stall: u64) -> Bench<'_> {
        let memory = NamedTempFile::new().unwrap();
        memory.as_file().set_len(MEMORY_SIZE).unwrap();
        let mut child = Command::new(&self.program)
            .arg(memory.path())
            .args([BASE, latency, stall, 1 + latency + stall].map(|number| number.to_string()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut bench = Bench { image: self, child, answers, memory, packets: 0 };
        bench.reset();
        bench
    }
}

pub struct Bench<'a> {
    image: &'a Image,
    child: Child,
    answers: BufReader<ChildStdout>,
    memory: NamedTempFile,
    packets: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Completion {
    pub succeeded: bool,
    pub report: Report,
    pub cycles: u64,
}

impl Drop for Bench<'_> {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        self.child.wait().unwrap();
    }
}

impl Bench<'_> {
    pub fn ask(&mut self, command: &str) -> u64 {
        let input = self.child.stdin.as_mut().unwrap();
        input.write_all(format!("{command}\n").as_bytes()).unwrap();
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        answer.trim().parse().unwrap_or_else(|_| panic!("the bench stopped at `{command}`"))
    }

    fn read(&mut self, offset: u64) -> u64 {
        self.ask(&format!("read {offset}"))
    }

    fn write(&mut self, offset: u64, words: &[u32]) {
        // The first word comes last, since in a packet it is the header.
        for (index, word) in words.iter().enumerate().rev() {
            self.ask(&format!("write {} {word}", offset + 4 * index as u64));
        }
    }

    /// Resets the accelerator, empties its ring and starts it.
    pub fn reset(&mut self) {
        self.write(COMMAND, &[RESET]);
        let (queue, size) = (self.read(QUEUE_START), self.read(QUEUE_SIZE));
        for packet in (queue + 64..queue + size).step_by(64) {
            self.write(packet, &[INVALID_HEADER]);
        }
        self.packets = 0;
        self.write(COMMAND, &[RUN]);
    }

    pub fn index(&self, name: &str) -> usize {
        let position = self.image.kernels.iter().position(|kernel| kernel.name == name);
        position.unwrap_or_else(|| panic!("the image has no kernel {name}"))
    }

    /// Fills memory, and lets the region reach the case's buffers and write those that the kernel writes.
    pub fn load(&mut self, index: usize, case: &Case) {
        self.memory.as_file().write_all_at(&case.memory, 0).unwrap();
        self.ask("forbid");
        let kernel = &self.image.kernels[index];
        for object in kernel.object_ids() {
            if let Some(buffer) = case.launch.buffer(kernel, object) {
                let is_written = kernel.accesses(object).any(|op| op.writes_memory());
                let Range { start, end } = buffer.range();
                self.ask(&format!("allow {start} {end} {}", u8::from(is_written)));
            }
        }
    }

    /// The packet for a launch, whose argument block and record this also writes.
    pub fn prepare(&mut self, index: usize, case: &Case, slice: Option<Range<u32>>) -> [u32; 16] {
        let block = case.launch.encode(&self.image.kernels[index]).unwrap();
        let words: Vec<u32> = block.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        let record = self.record();
        self.write(record, &[0; 8]);
        self.write(record + 32, &words);

        let range = case.launch.packet_range().unwrap();
        let [x, y, z] = range.work_group.map(u32::from);
        let mut packet = [0; 16];
        packet[0] = u32::from(range.dimensions) << 16 | DISPATCH_HEADER;
        packet[1..3].copy_from_slice(&[y << 16 | x, z]);
        packet[3..6].copy_from_slice(&range.grid);
        packet[8..10].copy_from_slice(&[kernel_id(index) as u32, (kernel_id(index) >> 32) as u32]);
        packet[10] = record as u32 + 32;
        packet[14] = record as u32;
        if let Some(slice) = slice {
            packet[0] |= SLICE_BIT;
            packet[12..14].copy_from_slice(&[slice.start, slice.end - slice.start]);
        }
        packet
    }

    fn record(&mut self) -> u64 {
        self.read(DATA_START) + 4096
    }

    pub fn submit(&mut self, packet: [u32; 16]) {
        let (queue, slots) = (self.read(QUEUE_START), self.read(QUEUE_SIZE) / 64 - 1);
        self.write(queue + 64 * (1 + self.packets % slots), &packet);
        self.packets += 1;
    }

    pub fn complete(&mut self, packet: [u32; 16]) -> Completion {
        self.submit(packet);
        assert_eq!(self.ask(&format!("run {MOST_CYCLES}")), 1, "the launch hangs");
        let record = self.record();
        let mut report = [0; Report::SIZE];
        for (offset, bytes) in (record + 32..).step_by(4).zip(report.chunks_mut(4)) {
            bytes.copy_from_slice(&(self.read(offset) as u32).to_le_bytes());
        }
        Completion {
            succeeded: self.read(record) == 1,
            report: Report::decode(&report).unwrap(),
            cycles: self.read(record + 16) - self.read(record + 8),
        }
    }

    /// Loads a case, and runs it whole.
    pub fn run(&mut self, name: &str, case: &Case) -> Completion {
        let index = self.index(name);
        self.load(index, case);
        let packet = self.prepare(index, case, None);
        self.complete(packet)
    }

    pub fn memory(&self, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        self.memory.as_file().read_exact_at(&mut bytes, 0).unwrap();
        bytes
    }

    /// Runs a case whole, and compares all of memory with the interpreter's.
    pub fn check(&mut self, name: &str, case: Case) -> Completion {
        self.check_slices(name, case, &[None])
    }

    /// The same for these slices. The completion has their total cycles, and the last report.
    pub fn check_slices(
        &mut self,
        name: &str,
        case: Case,
        slices: &[Option<Range<u32>>],
    ) -> Completion {
        let index = self.index(name);
        let kernel = &self.image.kernels[index];
        let compared = case.memory.len();
        let case = case.with_print_buffer(kernel);
        let (expected, outcome) = case.interpret(kernel);
        self.load(index, &case);
        let mut total = Completion { succeeded: true, report: Report::Nothing, cycles: 0 };
        for slice in slices {
            let packet = self.prepare(index, &case, slice.clone());
            let completion = self.complete(packet);
            total.succeeded &= completion.succeeded;
            total.cycles += completion.cycles;
            if completion.report != Report::Nothing {
                total.report = completion.report;
            }
        }
        let context =
            format!("{name} over {:?}: {total:?}, expected {outcome:?}", case.launch.range);
        if let Status::BadWrite(_) = outcome.status {
            assert!(!total.succeeded && matches!(total.report, Report::BadWrite(_)), "{context}");
            return total;
        }
        assert!(total.succeeded, "{context}");
        assert_eq!(total.report != Report::Nothing, outcome.bad_read.is_some(), "{context}");

        let found = self.memory(case.memory.len());
        if let Some(at) = (0..compared).find(|&at| found[at] != expected[at]) {
            let word = at / 4 * 4..at / 4 * 4 + 4;
            let (found, expected) = (&found[word.clone()], &expected[word]);
            let arguments = &case.launch.arguments;
            panic!("{context}: at {at} of memory, {found:x?} and not {expected:x?}; {arguments:?}");
        }
        if let Some(buffer) = case.launch.print_buffer {
            let records = &found[(buffer.address - BASE) as usize..][..buffer.size as usize];
            // Work-items print in any order.
            let sorted = |text: &[u8]| {
                let mut lines: Vec<String> =
                    String::from_utf8_lossy(text).lines().map(str::to_owned).collect();
                lines.sort();
                lines
            };
            assert_eq!(sorted(&printf::format(kernel, records)), sorted(&outcome.printed));
        }
        total
    }
}
