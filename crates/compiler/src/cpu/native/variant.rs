//! The machine code of a kernel for one kind of gang, and the loop that calls it.

use super::body::FUEL;
use super::code::{self, Code};
use super::context::{Field, Input};
use super::shape::Gang;
use super::watchdog::{self, Watchdog};
use super::{group, plan};
use crate::ir::{Kernel, Object, ObjectKind, PRINT_BUFFER_SIZE, Space};
use crate::launch::{BadAccess, Launch, LaunchError, Outcome, Status};
use crate::printf;
use std::sync::Arc;

/// Each part of a run's memory starts at a cache line.
const ALIGNMENT: usize = 64;

pub struct Variant {
    kernel: Arc<Kernel>,
    gang: Gang,
    code: Code,
    /// `code` has the address of this.
    _watchdog_call: Code,
    inputs: Vec<Input>,
    frame_size: usize,
    has_barriers: bool,
}

impl Variant {
    /// The kernel must have passed the verifier.
    pub fn compile(kernel: &Arc<Kernel>, widest: Gang) -> Result<Variant, String> {
        let isa = code::host()?;
        let poll = Watchdog::poll as *const () as usize;
        let watchdog_call = Code::compile(&*isa, group::watchdog_call(&*isa, poll))?;
        let schedule = plan::schedule(kernel, widest);
        let group = group::translate(&*isa, kernel, &schedule, watchdog_call.address() as usize);
        Ok(Variant {
            kernel: Arc::clone(kernel),
            gang: schedule.gang,
            code: Code::compile(&*isa, group.function)?,
            _watchdog_call: watchdog_call,
            inputs: group.inputs,
            frame_size: group.frame_size as usize,
            has_barriers: group.has_barriers,
        })
    }

    pub fn lanes(&self) -> u32 {
        self.gang.lanes
    }

    pub fn run(&self, launch: &Launch) -> Result<Outcome, LaunchError> {
        let kernel = &*self.kernel;
        launch.check(kernel)?;
        let mut gangs = launch.range.local_size;
        gangs[self.gang.dimension] = gangs[self.gang.dimension].div_ceil(self.gang.lanes.into());
        let frames = if self.has_barriers { gangs.iter().product::<u64>() as usize } else { 1 };
        let mut memory = RunMemory::new(kernel, launch, frames * self.frame_size)?;

        let watchdog = Watchdog::new(launch);
        let mut context = vec![0; Field::COUNT];
        context[Field::FramePitch as usize] = if frames > 1 { self.frame_size as u64 } else { 0 };
        context[Field::Fuel as usize] = FUEL;
        context[Field::Watchdog as usize] = &raw const watchdog as u64;
        context[Field::Frames as usize] = memory.address(memory.frames);
        for &input in &self.inputs {
            context.push(match input {
                Input::Argument { index, offset, ty } => launch.value(index, offset, ty),
                Input::Address(object) => launch.address(kernel, object),
                Input::Query(query, dimension) => launch.range.query(query, dimension, [0; 3], 0),
                Input::Base(object) => match &kernel[object].kind {
                    ObjectKind::Constant { bytes } => bytes.as_ptr() as u64,
                    _ => match launch.buffer(kernel, object) {
                        Some(buffer) => buffer.pointer() as u64,
                        None => memory.address(memory.objects[object.index()]),
                    },
                },
                Input::Limit { object, span } => {
                    launch.size(kernel, object).saturating_sub(span - 1)
                }
            });
        }

        let counts = launch.range.group_counts();
        let mut group_id = launch.range.group_id(launch.groups.start);
        let mut status = Status::Done;
        for _ in launch.groups.clone() {
            watchdog.start_group();
            context[..3].copy_from_slice(&group_id);
            memory.clear_local();
            if self.has_barriers {
                memory.restart_frames(self.frame_size);
            }
            status = self.run_group(&mut context, &watchdog);
            if status != Status::Done {
                break;
            }
            for (id, count) in group_id.iter_mut().zip(counts) {
                *id += 1;
                if *id < count {
                    break;
                }
                *id = 0;
            }
        }
        let bad_read = bad_access(&context, Field::BadReadObject, Field::BadReadOffset);
        Ok(Outcome {
            status,
            bad_read,
            printed: printf::format(kernel, memory.print_buffer()),
            print_buffer: printf::used_part(memory.print_buffer()).to_vec(),
        })
    }

    /// Calls the code until no gang waits at a barrier.
    #[allow(unsafe_code)]
    fn run_group(&self, context: &mut [u64], watchdog: &Watchdog) -> Status {
        if watchdog.is_stopped() {
            return Status::Stopped;
        }
        loop {
            // SAFETY: the code is a function of this signature. It uses only the words of the
            // context and the memory that they point to, which `run`, the only caller, has filled
            // in for a checked launch and keeps alive. It checks each access of the kernel against
            // the limits there, and the verifier has refused stores to constant objects.
            unsafe {
                let function: extern "C" fn(*mut u64) = std::mem::transmute(self.code.address());
                function(context.as_mut_ptr());
            }
            if let Some(access) = bad_access(context, Field::BadWriteObject, Field::BadWriteOffset)
            {
                return Status::BadWrite(access);
            }
            if let Some(status) = watchdog::status(context[Field::IsInterrupted as usize]) {
                return status;
            }
            if std::mem::take(&mut context[Field::IsWaiting as usize]) == 0 {
                return Status::Done;
            }
        }
    }
}

fn bad_access(context: &[u64], object: Field, offset: Field) -> Option<BadAccess> {
    let object = Object::new(context[object as usize].checked_sub(1)? as usize);
    Some(BadAccess { object, offset: context[offset as usize] })
}

/// One allocation with the local memory, the print buffer and the frames, in that order.
struct RunMemory {
    bytes: Vec<u8>,
    /// By object, where it starts, if it is local or the print buffer.
    objects: Vec<usize>,
    /// Where the local memory ends and the print buffer starts.
    print: usize,
    frames: usize,
    /// The index of the first aligned byte, from which the positions above count.
    start: usize,
}

impl RunMemory {
    fn new(kernel: &Kernel, launch: &Launch, frames_size: usize) -> Result<RunMemory, LaunchError> {
        let mut objects = vec![0; kernel.objects.len()];
        let mut print = 0;
        for object in kernel.object_ids().filter(|&it| kernel[it].kind.space() == Space::Local) {
            objects[object.index()] = print;
            print += (launch.size(kernel, object) as usize).next_multiple_of(ALIGNMENT);
        }
        let mut frames = print;
        for object in kernel.object_ids().filter(|&it| kernel[it].kind == ObjectKind::Print) {
            objects[object.index()] = frames;
            frames += (launch.size(kernel, object) as usize).next_multiple_of(ALIGNMENT);
        }
        let mut bytes: Vec<u8> = Vec::new();
        let size = frames + frames_size;
        bytes.try_reserve_exact(size + ALIGNMENT).map_err(|_| LaunchError::Memory(size as u64))?;
        let start = bytes.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        bytes.resize(start + size, 0);
        Ok(RunMemory { bytes, objects, print, frames, start })
    }

    fn address(&mut self, position: usize) -> u64 {
        self.bytes.as_mut_ptr() as u64 + (self.start + position) as u64
    }

    fn clear_local(&mut self) {
        self.bytes[self.start..][..self.print].fill(0);
    }

    /// Sends each gang back to the start of the kernel.
    fn restart_frames(&mut self, frame_size: usize) {
        for frame in self.bytes[self.start + self.frames..].chunks_mut(frame_size) {
            frame[..8].fill(0);
        }
    }

    fn print_buffer(&self) -> &[u8] {
        let padded = &self.bytes[self.start..][self.print..self.frames];
        &padded[..padded.len().min(PRINT_BUFFER_SIZE as usize)]
    }
}
