//! Runs a compiled kernel's dispatch packet on its CPU code. `almacl_compiler::abi` has the formats.

use std::ops::Range;
use std::ptr;
use std::time::{Duration, Instant};

use almacl_compiler::abi::{BoardArgument, BoardBuffer, BoardLaunch, Layout, PacketRange, Report};
use almacl_compiler::ir::{Kernel, Op, PRINT_BUFFER_SIZE};
use almacl_compiler::launch::{Argument, Buffer, Launch, Status};
use almacl_compiler::printf::{self, COUNT_SIZE};
use almaif::wire::Dispatch;
use smallvec::SmallVec;

use super::bus::{Bus, Stop};
use super::card::{flip_lowest_bit, time_for};
use super::settings::Fault;
use crate::cpu::CompiledFunction;

/// An injected fault or a limited rate counts work-items in order, about this many at a time.
const PIECE_ITEMS: u64 = 4096;

pub(super) fn launch(
    bus: &Bus,
    function: &CompiledFunction,
    dispatch: &Dispatch,
) -> Result<(), Stop> {
    let kernel = function.kernel();
    let block = bus.bytes(
        dispatch.arguments..dispatch.arguments.saturating_add(Layout::of(kernel).size as u64),
    )?;
    let &Dispatch { dimensions, work_group, grid, .. } = dispatch;
    let range = PacketRange { dimensions, work_group, grid };
    let mut report = Report::Nothing;
    let outcome = match BoardLaunch::decode(kernel, range, &block.read_only().to_vec()) {
        Ok(launch) => run(bus, function, &launch, dispatch.slice.clone(), &mut report),
        Err(error) => Err(Stop::violation(format!("a packet for {}: {error}", kernel.name))),
    };
    block.part(0..Report::SIZE as u64).copy_from(&report.encode()[..]);
    outcome
}

fn run(
    bus: &Bus,
    function: &CompiledFunction,
    launch: &BoardLaunch,
    slice: Option<Range<u32>>,
    report: &mut Report,
) -> Result<(), Stop> {
    let mut arguments = SmallVec::<[Argument; 8]>::new();
    for argument in &launch.arguments {
        arguments.push(match argument {
            BoardArgument::Value(bytes) => Argument::Value(bytes),
            BoardArgument::Local(size) => Argument::Local(*size),
            BoardArgument::Buffer(buffer) => Argument::Buffer(reach(bus, *buffer)?),
        });
    }
    let mut whole = Launch::new(launch.range, &arguments);
    // This board's cycles are nanoseconds.
    whole.group_timeout =
        (launch.cycle_limit > 0).then(|| Duration::from_nanos(launch.cycle_limit));
    let groups = slice.map_or(whole.groups.clone(), |it| it.start.into()..it.end.into());

    let settings = &bus.card.settings;
    let group_size = launch.range.group_size();
    let is_counted = settings.fault.is_some() || settings.kernel_rate.is_some();
    let step = if is_counted { PIECE_ITEMS.div_ceil(group_size) } else { u32::MAX.into() };
    let start = Instant::now();
    for first in groups.clone().step_by(step as usize) {
        let piece = first..groups.end.min(first + step);
        bus.checkpoint()?;
        let fault = bus.card.begin((piece.end - first) * group_size);
        match fault {
            Some((Fault::Fail, _)) => return Err(Stop::Failed),
            Some((Fault::Hang | Fault::Vanish, _)) => return Err(Stop::Hung),
            _ => {
                run_piece(bus, function, launch, Launch { groups: piece.clone(), ..whole }, report)?
            }
        }
        if let Some((Fault::Corrupt, place)) = fault {
            corrupt(bus, function.kernel(), launch, first * group_size + place)?;
        }
        if let Some(rate) = settings.kernel_rate {
            let done = (piece.end - groups.start) * group_size;
            bus.work_until(start + time_for(done, rate), piece.end == groups.end)?;
        }
    }
    Ok(())
}

fn run_piece<'a>(
    bus: &'a Bus,
    function: &CompiledFunction,
    launch: &BoardLaunch,
    piece: Launch<'a>,
    report: &mut Report,
) -> Result<(), Stop> {
    let outcome =
        bus.run_compiled_code(|reset| function.run(&Launch { stop: Some(reset), ..piece }));
    let outcome = outcome.map_err(|error| {
        Stop::violation(format!("a packet for {}: {error}", function.kernel().name))
    })?;
    if let Some(buffer) = launch.print_buffer {
        append_records(bus, buffer, &outcome.print_buffer)?;
    }
    if let (Report::Nothing, Some(access)) = (*report, outcome.bad_read) {
        *report = Report::BadRead(access);
    }
    *report = match outcome.status {
        Status::Done => return Ok(()),
        Status::Stopped => return Err(Stop::Reset),
        Status::BadWrite(access) => Report::BadWrite(access),
        Status::TimedOut => Report::TimedOut,
    };
    Err(Stop::Failed)
}

#[expect(unsafe_code)]
fn reach(bus: &Bus, buffer: BoardBuffer) -> Result<Buffer<'_>, Stop> {
    let pointer = match buffer.size {
        0 => ptr::without_provenance_mut(buffer.address as usize),
        _ => bus.bytes(buffer.range())?.as_mut_ptr(),
    };
    // SAFETY: there are no bytes, or they are the board's. Those live as long as the bus, and the host
    // leaves a packet's buffers alone until its completion word is written.
    Ok(unsafe { Buffer::from_raw(pointer, buffer.size as usize) })
}

/// Adds the records of one piece's print buffer to those in the launch's, if they all fit.
fn append_records(bus: &Bus, target: BoardBuffer, piece: &[u8]) -> Result<(), Stop> {
    let target = bus.bytes(target.address..target.address.saturating_add(PRINT_BUFFER_SIZE))?;
    let count = target.part(0..COUNT_SIZE as u64);
    let mut before = [0; COUNT_SIZE];
    count.read_only().copy_to(&mut before);
    let records = piece.get(COUNT_SIZE..).unwrap_or_default();
    let start = printf::used_size(before);
    let end = start + records.len() as u64;
    if end <= PRINT_BUFFER_SIZE {
        target.part(start..end).copy_from(records);
        count.copy_from(&(end - COUNT_SIZE as u64).to_le_bytes()[..]);
    }
    Ok(())
}

/// Flips a bit in the first buffer that the kernel writes, as far into it as `item` is into the launch.
fn corrupt(bus: &Bus, kernel: &Kernel, launch: &BoardLaunch, item: u64) -> Result<(), Stop> {
    let written =
        kernel.object_ids().filter(|&object| kernel.accesses(object).any(Op::writes_memory));
    let mut buffers = written.filter_map(|object| launch.buffer(kernel, object));
    if let Some(buffer) = buffers.find(|buffer| buffer.size > 0) {
        let items = launch.range.group_count() * launch.range.group_size();
        let offset = (u128::from(item) * u128::from(buffer.size) / u128::from(items)) as u64;
        flip_lowest_bit(bus.bytes(buffer.address + offset..buffer.range().end)?);
    }
    Ok(())
}
