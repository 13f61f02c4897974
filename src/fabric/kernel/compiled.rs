//! Turns the launch of a compiled kernel into a [`LaunchPlan`].

use std::ops::Range;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use almacl_compiler::abi::{self, BoardArgument, BoardBuffer, BoardLaunch, PacketRange, Report};
use almacl_compiler::ir::{ObjectKind, Op, PRINT_BUFFER_SIZE, ParameterKind};
use almacl_compiler::launch::{self, BadAccess, Buffer, Launch, LaunchError, NdRange, Status};
use almacl_compiler::printf;
use almacl_device::{ALIGNMENT, Argument, BufferAccess, Effect, Fault, FaultKind, Notice};
use almacl_host::VolatileSliceMut;
use almacl_kernels::Few;
use almaif::{IndexSpace, wire};
use smallvec::SmallVec;

use super::board_kernel::{BoardKernel, Candidate};
use super::plan::{
    BufferUse, KernelCode, KernelFeedback, LaunchPlan, LaunchShape, Packet, PacketTarget, Packets,
    Repeatability, SliceScale, Writes,
};
use crate::cpu::CompiledFunction;
use crate::cpu::program::{ProgramInput, ProgramLaunch};

/// What all launches of one compiled kernel on one board share.
pub struct CompiledKernel {
    pub function: Arc<CompiledFunction>,
    pub board_kernel: Arc<BoardKernel>,
    pub repeatability: Repeatability,
    /// Each region has its own unit for atomic operations, so slices that share a buffer cannot overlap.
    has_global_atomics: bool,
    group_timeout: Duration,
    has_warned_of_read: AtomicBool,
}

pub(super) struct CompiledCode {
    kernel: Arc<CompiledKernel>,
    range: NdRange,
    bindings: SmallVec<[Binding; 6]>,
    /// The size of each of the plan's buffers.
    sizes: Few<u64>,
}

/// What a launch passes for one parameter.
enum Binding {
    Value(SmallVec<[u8; 16]>),
    Local(u64),
    /// The index of one of the plan's buffers.
    Buffer(usize),
    /// A pointer that the kernel may compare but never follows. It is 0 for a null pointer.
    Unused(u64),
}

impl CompiledKernel {
    pub fn new(function: impl Into<Arc<CompiledFunction>>, group_timeout: Duration) -> Self {
        let function = function.into();
        let code = function.kernel();
        let (mut has_atomics, mut has_global_atomics) = (false, false);
        for object in code.object_ids().filter(|&it| code.accesses(it).any(Op::is_atomic)) {
            has_atomics |= code[object].kind != ObjectKind::Print;
            has_global_atomics |= matches!(code[object].kind, ObjectKind::Buffer { .. });
        }
        Self {
            board_kernel: BoardKernel::new(code.name.clone(), true),
            repeatability: if has_atomics {
                Repeatability::Never
            } else {
                Repeatability::UnlessRacy
            },
            has_global_atomics,
            group_timeout,
            has_warned_of_read: AtomicBool::new(false),
            function,
        }
    }

    /// The terms are those of [`crate::board_compiler::RunnableKernel::admit`].
    pub fn plan_launch(
        self: &Arc<Self>,
        range: NdRange,
        arguments: &[Argument],
        accesses: &[BufferAccess],
    ) -> Arc<LaunchPlan> {
        let buffers = buffers_of(arguments, accesses);
        let mut bindings = SmallVec::new();
        for (parameter, argument) in self.function.kernel().parameters.iter().zip(arguments) {
            bindings.push(match argument {
                Argument::Bytes(bytes) => Binding::Value(bytes.clone()),
                Argument::Null { size } if parameter.kind == ParameterKind::Local => {
                    Binding::Local(*size as u64)
                }
                // A board's kernel has refused any image or sampler by now.
                Argument::Null { .. } | Argument::Image(_) | Argument::Sampler(_) => {
                    Binding::Unused(0)
                }
                Argument::Buffer(given) => {
                    let is_same =
                        |it: &BufferUse| it.memory == given.memory && it.range == given.window;
                    match buffers.iter().position(is_same) {
                        Some(index) => Binding::Buffer(index),
                        None => {
                            let first = arguments.iter().take_while(|it| *it != argument).count();
                            Binding::Unused((first as u64 + 1) * ALIGNMENT)
                        }
                    }
                }
            });
        }
        let sizes = buffers.iter().map(BufferUse::size).collect();
        let shape = LaunchShape {
            unit_count: range.group_count() as u32,
            items_per_unit: range.group_size() as u32,
            is_sequential: self.has_global_atomics,
            buffers,
        };
        let code = CompiledCode { kernel: self.clone(), range, bindings, sizes };
        LaunchPlan::new(self.board_kernel.clone(), shape, code)
    }

    fn warn_of_read(&self, access: BadAccess, notices: &mut Vec<Notice>) {
        if !self.has_warned_of_read.swap(true, Relaxed) {
            let code = self.function.kernel();
            let (verb, writes) = if code.ignores_bad_writes {
                ("accessed", ", and such writes are ignored")
            } else {
                ("read", "")
            };
            let sentence = format!(
                "{} {verb} {}, which is out of bounds or misaligned; such reads give zero{writes}",
                code.name,
                access.describe(code)
            );
            log::warn!("{sentence}");
            notices.push(Notice::Incident(sentence));
        }
    }
}

impl CompiledCode {
    /// The code for the launch of a built-in kernel that is written in OpenCL C. `sizes` has the size of
    /// each of its buffers.
    pub(super) fn of_built_in(
        launch: &ProgramLaunch,
        sizes: Few<u64>,
        group_timeout: Duration,
    ) -> Self {
        let binding_of = |input: &ProgramInput| match input {
            ProgramInput::Buffer(index) => Binding::Buffer(*index),
            ProgramInput::Value(bytes) => Binding::Value(SmallVec::from_slice(bytes)),
        };
        Self {
            kernel: Arc::new(CompiledKernel::new(launch.function.clone(), group_timeout)),
            range: launch.range,
            bindings: launch.inputs.iter().map(binding_of).collect(),
            sizes,
        }
    }

    pub(super) fn packet(&self, target: &PacketTarget) -> Result<Packet, Fault> {
        let argument_of = |binding: &Binding| match *binding {
            Binding::Value(ref bytes) => BoardArgument::Value(bytes.to_vec()),
            Binding::Local(size) => BoardArgument::Local(size),
            Binding::Buffer(index) => BoardArgument::Buffer(BoardBuffer {
                address: target.pointers[index],
                size: self.sizes[index],
            }),
            Binding::Unused(address) => BoardArgument::Buffer(BoardBuffer { address, size: 0 }),
        };
        let print_buffer =
            target.print_buffer.map(|address| BoardBuffer { address, size: PRINT_BUFFER_SIZE });
        let launch = BoardLaunch {
            range: self.range,
            arguments: self.bindings.iter().map(argument_of).collect(),
            print_buffer,
            cycle_limit: target.cycle_limit,
        };
        let refusal = |error| Fault::new(FaultKind::Refused, error);
        let function = &self.kernel.function;
        let PacketRange { dimensions, work_group, grid } =
            launch.packet_range().map_err(refusal)?;
        Ok(Packet {
            kernel_id: function.key().id(),
            space: IndexSpace { dimensions, work_group, grid },
            slice_scale: SliceScale::UNITS,
            arguments: target.accelerator.encode([])?,
            block: Some(wire::words_of(&launch.encode(function.kernel()).map_err(refusal)?)),
        })
    }
}

/// One entry for each window that the kernel touches, however many arguments name it.
fn buffers_of(arguments: &[Argument], accesses: &[BufferAccess]) -> Few<BufferUse> {
    let mut buffers = Few::<BufferUse>::new();
    for access in accesses.iter().filter(|access| !access.range.is_empty()) {
        let Argument::Buffer(given) = &arguments[access.argument] else { continue };
        let is_same = |it: &BufferUse| it.memory == given.memory && it.range == given.window;
        let index = buffers.iter().position(is_same).unwrap_or(buffers.len());
        if index == buffers.len() {
            buffers.push(BufferUse::new(
                given.memory,
                given.window.clone(),
                false,
                Writes::Nothing,
            ));
        }
        buffers[index].is_input |= matches!(access.effect, Effect::Read | Effect::Modify);
        if access.effect != Effect::Read {
            buffers[index].scatter_into(&access.range);
        }
    }
    buffers
}

impl KernelCode for CompiledCode {
    fn check_candidate(&self, _: &Candidate) -> Result<(), Fault> {
        match self.sizes.iter().find(|&&size| size > abi::MAX_BUFFER_SIZE) {
            Some(size) => {
                let limit = abi::MAX_BUFFER_SIZE;
                let message = format!("a buffer has {size} bytes and the limit is {limit}");
                Err(Fault::new(FaultKind::SizeLimit, message))
            }
            None => Ok(()),
        }
    }

    fn packets(&self, target: &PacketTarget) -> Result<Packets, Fault> {
        self.packet(target).map(Packets::Alike)
    }

    fn feedback(&self) -> Option<&dyn KernelFeedback> {
        Some(&*self.kernel)
    }

    #[expect(unsafe_code)]
    unsafe fn run_on_cpu(
        &self,
        units: Range<u32>,
        buffers: &[VolatileSliceMut],
        stop: &AtomicBool,
        notices: &mut Vec<Notice>,
    ) -> Result<(), Fault> {
        let mut arguments = SmallVec::<[launch::Argument; 8]>::new();
        for binding in &self.bindings {
            arguments.push(match *binding {
                Binding::Value(ref bytes) => launch::Argument::Value(bytes),
                Binding::Local(size) => launch::Argument::Local(size),
                // SAFETY: the caller gives the slice these bytes for the length of this call.
                Binding::Buffer(index) => launch::Argument::Buffer(unsafe {
                    Buffer::from_raw(buffers[index].as_mut_ptr(), buffers[index].len())
                }),
                // SAFETY: the buffer has no bytes.
                Binding::Unused(address) => launch::Argument::Buffer(unsafe {
                    Buffer::from_raw(ptr::without_provenance_mut(address as usize), 0)
                }),
            });
        }
        let launch = Launch {
            range: self.range,
            groups: units.start.into()..units.end.into(),
            arguments: &arguments,
            stop: Some(stop),
            group_timeout: Some(self.kernel.group_timeout),
        };
        let outcome = self.kernel.function.run(&launch).map_err(|error| match error {
            LaunchError::Memory(_) => Fault::new(FaultKind::HostMemory, error),
            _ => Fault::new(FaultKind::Refused, error),
        })?;
        if !outcome.printed.is_empty() {
            notices.push(Notice::Printed(outcome.printed));
        }
        let report = match outcome.status {
            Status::Done => outcome.bad_read.map_or(Report::Nothing, Report::BadRead),
            Status::BadWrite(access) => Report::BadWrite(access),
            Status::TimedOut => Report::TimedOut,
            Status::Stopped => return Err(Fault::new(FaultKind::Failed, "it was stopped")),
        };
        self.kernel.check_report(report, notices)
    }

    fn repeatability(&self) -> Repeatability {
        self.kernel.repeatability
    }
}

impl KernelFeedback for CompiledKernel {
    fn prints(&self) -> bool {
        self.function.prints()
    }

    fn format(&self, print_buffer: &[u8]) -> Vec<u8> {
        printf::format(self.function.kernel(), print_buffer)
    }

    fn check_report(&self, report: Report, notices: &mut Vec<Notice>) -> Result<(), Fault> {
        let message = match report {
            Report::Nothing => return Ok(()),
            Report::BadRead(access) => {
                self.warn_of_read(access, notices);
                return Ok(());
            }
            Report::BadWrite(access) => format!(
                "it wrote to {}, which is out of bounds or misaligned",
                access.describe(self.function.kernel())
            ),
            Report::TimedOut => format!(
                "a work-group ran for more than {} ms (the board option kernel-timeout-ms)",
                self.group_timeout.as_millis()
            ),
        };
        Err(Fault::new(FaultKind::Refused, message))
    }
}
