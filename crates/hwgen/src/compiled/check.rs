//! Runs a compiled kernel on the rtl board, and compares it with the interpreter.

use std::ops::Range;
use std::sync::Arc;

use almacl::boards::Board;
use almacl_compiler::abi::{self, BoardArgument, BoardBuffer, BoardLaunch, KernelKey, Report};
use almacl_compiler::ir::{Kernel, PRINT_BUFFER_SIZE, ParameterKind};
use almacl_compiler::launch::Status;
use almacl_compiler::printf;
use almacl_device::ALIGNMENT;
use almaif::wire::{self, Dispatch, Record, queue, register};
use anyhow::{Context, Result, ensure};

use super::trials::{self, Trial};
use crate::testbench::Testbench;

/// A trial that takes longer shows nothing, since the interpreter is far faster than the simulation.
const CYCLE_LIMIT: u64 = 50_000;
/// Even with that limit, a launch that takes longer than this has hung.
const MOST_CYCLES: u64 = 50 * CYCLE_LIMIT;

/// Puts buffers in board memory, one after another.
pub(super) struct Placer {
    board: Arc<dyn Board>,
    free: u64,
}

/// How a packet has ended.
pub(super) struct Ended {
    pub succeeded: bool,
    pub report: Report,
    pub cycles: u64,
}

impl Placer {
    pub fn new(bench: &Testbench) -> Self {
        Self { board: bench.board.clone(), free: bench.board.info().memory.start }
    }

    pub fn place(&mut self, bytes: &[u8]) -> Result<BoardBuffer> {
        let address = self.free.next_multiple_of(ALIGNMENT);
        let buffer = BoardBuffer { address, size: bytes.len() as u64 };
        self.board.write_memory(address, bytes[..].into())?;
        self.free = buffer.range().end;
        Ok(buffer)
    }

    pub fn read(&self, buffer: BoardBuffer) -> Result<Vec<u8>> {
        let mut bytes = vec![0; buffer.size as usize];
        self.board.read_memory(buffer.address, bytes.as_mut_slice().into())?;
        Ok(bytes)
    }
}

/// Gives the number of launches that it compared.
pub fn check(bench: &mut Testbench, kernel: &Kernel) -> Result<usize> {
    let mut compared = 0;
    for trial in trials::trials(kernel)? {
        let [x, y, _] = trial.range.global_size;
        let group_size = trial.range.group_size();
        let context = || format!("with {x}x{y} work-items in work-groups of {group_size}");
        compared += usize::from(run(bench, kernel, &trial).with_context(context)?);
    }
    Ok(compared)
}

/// Says whether the trial ended in time to be compared.
fn run(bench: &mut Testbench, kernel: &Kernel, trial: &Trial) -> Result<bool> {
    let mut placer = Placer::new(bench);
    let mut arguments = Vec::new();
    for (parameter, bytes) in kernel.parameters.iter().zip(&trial.before) {
        arguments.push(match parameter.kind {
            ParameterKind::Value { .. } => BoardArgument::Value(bytes.clone()),
            ParameterKind::Local => BoardArgument::Local(bytes.len() as u64),
            _ => BoardArgument::Buffer(placer.place(bytes)?),
        });
    }
    let mut print_buffer = None;
    if abi::print_object(kernel).is_some() {
        print_buffer = Some(placer.place(&vec![0; PRINT_BUFFER_SIZE as usize])?);
    }
    let launch =
        BoardLaunch { range: trial.range, arguments, print_buffer, cycle_limit: CYCLE_LIMIT };

    let Ended { succeeded, report, .. } = dispatch(bench, kernel, &launch, None, MOST_CYCLES)?;
    let expected = &trial.outcome;
    let agrees = match (report, expected.status) {
        (Report::TimedOut, _) => return Ok(false),
        (Report::BadWrite(_), Status::BadWrite(_)) => return Ok(true),
        (Report::BadRead(_), Status::Done) => expected.bad_read.is_some(),
        (Report::Nothing, Status::Done) => expected.bad_read.is_none(),
        _ => false,
    };
    ensure!(succeeded && agrees, "it reported {report:?}, and the interpreter {expected:?}");

    for (index, argument) in launch.arguments.iter().enumerate() {
        if let BoardArgument::Buffer(buffer) = argument {
            let found = placer.read(*buffer)?;
            let wrong = found.iter().zip(&trial.after[index]).position(|(a, b)| a != b);
            ensure!(wrong.is_none(), "byte {} of argument {index} is wrong", wrong.unwrap_or(0));
        }
    }
    if let Some(buffer) = print_buffer {
        // Work-items print in any order, and a line may come from several calls.
        let (mut found, mut expected) =
            (printf::format(kernel, &placer.read(buffer)?), expected.printed.clone());
        found.sort();
        expected.sort();
        ensure!(found == expected, "it printed other text than the interpreter");
    }
    Ok(true)
}

/// Restarts the accelerator, and runs a launch, or a slice of one, from the first slot of its ring.
pub(super) fn dispatch(
    bench: &mut Testbench,
    kernel: &Kernel,
    launch: &BoardLaunch,
    slice: Option<Range<u32>>,
    most_cycles: u64,
) -> Result<Ended> {
    bench.accelerator.reset()?;
    bench.accelerator.restart()?;
    let mut identity = [0; register::Identity::WORDS];
    bench.board.read_window(0, register::IDENTITY, &mut identity)?;
    let identity = register::Identity::decode(&identity);
    let record = identity.data.start + register::FIRMWARE_CONSTANTS_SIZE;
    let block = record + Record::SIZE;
    let range = launch.packet_range()?;
    let packet = Dispatch {
        dimensions: range.dimensions,
        work_group: range.work_group,
        grid: range.grid,
        slice,
        kernel: KernelKey::of(kernel).id(),
        arguments: block,
        record,
    }
    .encode();

    let in_window = |pointer: u64| pointer % (1 << almacl::boards::rtl::WINDOW_BITS);
    let slot = in_window(identity.queue.start) + queue::PACKET_SIZE;
    let board = bench.board.clone();
    board.write_window(0, in_window(record), &[0; Record::WORDS])?;
    board.write_window(0, in_window(block), &wire::words_of(&launch.encode(kernel)?))?;
    board.write_window(0, slot + 4, &packet[1..])?;
    board.write_window(0, slot, &packet[..1])?;
    let completion = bench.wait(most_cycles, |_| {
        let mut word = [0];
        board.read_window(0, in_window(record), &mut word)?;
        Ok((word[0] != 0).then_some(word[0]))
    })?;
    let completion =
        completion.with_context(|| format!("it did not end in {most_cycles} cycles"))?;

    let mut words = [0; Report::SIZE / 4];
    board.read_window(0, in_window(block), &mut words)?;
    let bytes = words.map(u32::to_le_bytes);
    let report = bytes.as_flattened().first_chunk().and_then(Report::decode);
    let mut record_words = [0; Record::WORDS];
    board.read_window(0, in_window(record), &mut record_words)?;
    let Record { start, finish, .. } = Record::decode(&record_words);
    Ok(Ended {
        succeeded: completion == Record::SUCCESS,
        report: report.context("its report is not valid")?,
        cycles: finish.saturating_sub(start),
    })
}
