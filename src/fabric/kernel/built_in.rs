//! Turns the launch of a built-in kernel into a [`LaunchPlan`].

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use almacl_device::{Fault, FaultKind, MemoryId, Notice};
use almacl_host::VolatileSliceMut;
use almacl_kernels::{
    Description, Element, Few, Geometry, Kernel, Operand, Plan, Program, Refusal, Shape,
};
use almaif::Argument;
use bitstream_db::{Digest, Served};

use super::board_kernel::{BoardKernel, Candidate};
use super::compiled::CompiledCode;
use super::plan::{
    BufferUse, KernelCode, KernelFeedback, LaunchPlan, LaunchShape, Packet, PacketTarget, Packets,
    Repeatability, SliceScale, Writes,
};
use crate::cpu::Run;
use crate::cpu::program::ProgramLaunch;

struct BuiltInCode {
    kernel: Arc<Kernel>,
    plan: Plan<MemoryId>,
    /// The digests of the only images that may run the launch, if a lock file has pinned them.
    allowed: Option<Arc<[Digest]>>,
    program: Option<Box<ProgramCode>>,
}

/// What only a kernel with a program has. The CPU runs that, and so do the bitstreams that were generated
/// from it. The kernel's other bitstreams take the usual packets.
struct ProgramCode {
    launch: ProgramLaunch,
    code: CompiledCode,
}

/// `group_timeout` is for how long a work-group of a kernel in OpenCL C may run.
#[inline(always)]
pub fn plan_launch(
    group_timeout: Duration,
    board_kernel: Arc<BoardKernel>,
    kernel: Arc<Kernel>,
    mut plan: Plan<MemoryId>,
    allowed: Option<Arc<[Digest]>>,
) -> Result<Arc<LaunchPlan>, Fault> {
    let mut program = None;
    if let Some(source) = kernel.program() {
        let code = ProgramCode::new(group_timeout, &kernel.description, source, &plan.geometry)?;
        plan.geometry.step = code.launch.step;
        program = Some(Box::new(code));
    }
    let geometry = &plan.geometry;
    let mut buffers = Few::new();
    for operand in &plan.operands {
        let Operand::Bytes { storage, range, access } = operand else { continue };
        let writes = match geometry.buffers[buffers.len()].rows {
            _ if !access.writes() => Writes::Nothing,
            Some(rows) => {
                Writes::PerUnit { bytes: rows.pitch.saturating_mul(geometry.step.into()) }
            }
            None => Writes::State,
        };
        buffers.push(BufferUse::new(*storage, range.clone(), access.reads(), writes));
    }
    let unit_work = geometry.work_of(geometry.step.min(geometry.index_count).into());
    let shape = LaunchShape {
        unit_count: geometry.step_count(),
        items_per_unit: u32::try_from(unit_work).unwrap_or(u32::MAX),
        is_sequential: !kernel.description.splits_freely(),
        buffers,
    };
    Ok(LaunchPlan::new(board_kernel, shape, BuiltInCode { kernel, plan, allowed, program }))
}

impl ProgramCode {
    fn new(
        group_timeout: Duration,
        description: &Description,
        program: &Program,
        geometry: &Geometry,
    ) -> Result<Self, Fault> {
        let launch = ProgramLaunch::new(description, program, geometry).map_err(|why| {
            Fault::new(FaultKind::SizeLimit, format!("{} {why}", description.name))
        })?;
        let sizes = geometry.buffers.iter().map(|span| span.size).collect();
        let code = CompiledCode::of_built_in(&launch, sizes, group_timeout);
        Ok(Self { launch, code })
    }

    /// Whether a bitstream that was generated from the code with this name runs the same program.
    fn is_named(&self, name: &str) -> bool {
        name == Served::ANY_CODE || name == self.launch.function.key().name()
    }

    fn packet(&self, target: &PacketTarget) -> Result<Packet, Fault> {
        let slice_scale = SliceScale {
            per_unit: self.launch.groups_per_step,
            end: self.launch.range.group_count() as u32,
        };
        Ok(Packet { slice_scale, ..self.code.packet(target)? })
    }
}

impl KernelCode for BuiltInCode {
    fn check_candidate(&self, candidate: &Candidate) -> Result<(), Fault> {
        if let Some(allowed) = &self.allowed
            && !allowed.contains(candidate.bitstream.digest())
        {
            let why = "the lock file pins none of the images that the board has";
            return Err(Fault::new(FaultKind::NoBitstream, why));
        }
        if let Some(name) = &candidate.compiled_as
            && !self.program.as_ref().is_some_and(|program| program.is_named(name))
        {
            let why =
                "the image was generated from other code than this release has; build it again";
            return Err(Fault::new(FaultKind::Refused, why));
        }
        let limits = &candidate.limits;
        let description = &self.kernel.description;
        let width = u64::from(self.plan.geometry.grid.width);
        let height = u64::from(self.plan.geometry.grid.height);
        let bad_size = |message| Err(Fault::new(FaultKind::SizeLimit, message));
        if let Some(most) = limits.max_width
            && width > most
        {
            return bad_size(format!("the width is {width} and the limit is {most}"));
        }
        if let Some(step) = limits.width_multiple
            && !width.is_multiple_of(step)
        {
            return bad_size(format!("the width is {width} and must be a multiple of {step}"));
        }
        if let Some(least) = limits.min_height
            && description.shape == Shape::Picture
            && height < least
        {
            return bad_size(format!("the height is {height} and must be at least {least}"));
        }
        for (argument, operand) in description.arguments.iter().zip(&self.plan.operands) {
            if let Operand::Bytes { range: Range { start, end }, .. } = operand {
                let uses = || format!("it uses the bytes {start} to {end} of `{}`", argument.name);
                if let Some(step) = limits.buffer_alignment
                    && !(start.is_multiple_of(step) && end.is_multiple_of(step))
                {
                    return bad_size(format!("{}, and both must be multiples of {step}", uses()));
                }
                if let Some(most) = limits.max_buffer_bytes
                    && end - start > most
                {
                    return bad_size(format!("{}, and the limit is {most} bytes", uses()));
                }
            }
            if let Operand::Value(value) = operand
                && let Some(most) = limits.max_arguments.get(&argument.name)
                && value > most
            {
                let message = format!("`{}` is {value} and the limit is {most}", argument.name);
                return Err(Fault::new(FaultKind::ArgumentLimit, message));
            }
        }
        for condition in &limits.requires {
            description.check_condition(condition, &self.plan.geometry).map_err(|refusal| {
                let kind = match refusal {
                    Refusal::Rule { names_the_size: true, .. } => FaultKind::SizeLimit,
                    _ => FaultKind::ArgumentLimit,
                };
                Fault::new(kind, format!("the image {refusal}"))
            })?;
        }
        Ok(())
    }

    fn packets(&self, target: &PacketTarget) -> Result<Packets, Fault> {
        let description = &self.kernel.description;
        if let Some(program) = &self.program {
            let mut entries = target.bitstream.entry.kernels.iter();
            if entries.any(|it| description.answers_to(&it.name) && it.compiled_as.is_some()) {
                return program.packet(target).map(Packets::Alike);
            }
        }
        let mut pointers = target.pointers.iter().copied();
        let operands = description.arguments.iter().zip(&self.plan.operands);
        let arguments = operands.filter_map(|(argument, operand)| match *operand {
            Operand::Value(value) => {
                Some(Argument::Scalar { value, size: argument.element.wire_size() })
            }
            Operand::Bytes { .. } => pointers.next().map(Argument::Pointer),
        });
        let geometry = &self.plan.geometry;
        let derived = &geometry.scalars[geometry.scalars.len() - description.rules.derived.len()..];
        let derived = derived.iter().map(|&value| Argument::Scalar { value, size: 4 });
        Ok(Packets::Alike(Packet {
            kernel_id: description.id,
            space: geometry.grid.into(),
            slice_scale: SliceScale { per_unit: geometry.step, end: geometry.index_count },
            arguments: target.accelerator.encode(arguments.chain(derived))?,
            block: None,
        }))
    }

    fn feedback(&self) -> Option<&dyn KernelFeedback> {
        self.program.as_ref()?.code.feedback()
    }

    #[expect(unsafe_code)]
    unsafe fn run_on_cpu(
        &self,
        units: Range<u32>,
        buffers: &[VolatileSliceMut],
        stop: &AtomicBool,
        notices: &mut Vec<Notice>,
    ) -> Result<(), Fault> {
        if let Some(ProgramCode { launch, code }) = self.program.as_deref() {
            // SAFETY: the caller's promise holds for these work-groups, since they are the same slice.
            return unsafe { code.run_on_cpu(launch.groups_of(units), buffers, stop, notices) };
        }
        let geometry = &self.plan.geometry;
        let Some(run) = Run::new(&self.kernel, geometry, geometry.indices_of(units), buffers)
        else {
            return Err(Fault::bug("the kernel has no CPU function".to_owned()));
        };
        run.try_for_each_piece(false, |items| {
            if stop.load(Relaxed) {
                return Err(Fault::new(FaultKind::Failed, "it was stopped"));
            }
            // SAFETY: the caller gives the slice its bytes, and no two pieces write the same ones.
            unsafe { run.compute(items) };
            Ok(())
        })
    }

    fn repeatability(&self) -> Repeatability {
        Repeatability::Always
    }

    /// Boards may differ in the payloads of NaNs, and may treat subnormal numbers as zero.
    fn permits_difference(
        &self,
        buffer: usize,
        [ours, theirs]: [&[u8]; 2],
        inputs: &dyn Fn() -> Vec<Vec<u8>>,
    ) -> bool {
        /// Below this, a sum can change if one of its terms was flushed to zero.
        const TINY: f32 = f32::MIN_POSITIVE * (1 << 28) as f32;
        let argument = self.kernel.description.buffer_arguments().nth(buffer);
        if argument.is_none_or(|argument| argument.element != Element::F32) {
            return false;
        }
        let are_alike = |(a, b): (f32, f32)| {
            a == b || (a.is_nan() && b.is_nan()) || a.abs().max(b.abs()) < TINY
        };
        floats(ours).zip(floats(theirs)).all(are_alike)
            || inputs().iter().any(|input| floats(input).any(f32::is_subnormal))
    }
}

fn floats(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes))
}
