//! Turns a series of short launches into one [`LaunchPlan`], whose units are those launches.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use almacl_device::{Fault, Notice, StepCounts};
use almacl_host::VolatileSliceMut;
use almacl_kernels::Few;
use parking_lot::Mutex;

use super::board_kernel::Candidate;
use super::plan::{
    BufferUse, KernelCode, LaunchPlan, LaunchShape, PacketTarget, Packets, Repeatability,
    StepPackets, Writes,
};

struct SeriesCode {
    steps: Vec<Step>,
    /// A command buffer's series usually runs again in the same ring, with its buffers where they were.
    last_packets: Mutex<Option<EncodedSeries>>,
}

struct Step {
    launch: Arc<LaunchPlan>,
    /// For each of the launch's buffers, the index of the series' buffer that it is.
    buffers: Few<u32>,
}

struct EncodedSeries {
    ring_serial: u64,
    pointers: Vec<u64>,
    packets: Arc<StepPackets>,
}

/// There is at least one launch, and the same bitstreams can run them all.
pub fn plan_series<'a>(launches: impl Iterator<Item = &'a Arc<LaunchPlan>>) -> Arc<LaunchPlan> {
    let mut buffers = Few::new();
    let mut items = 0;
    let mut step_of = |launch: &Arc<LaunchPlan>| {
        let shape = &launch.shape;
        items += shape.items_in(&shape.all_units());
        let indices = shape.buffers.iter().map(|buffer| find_or_add(&mut buffers, buffer));
        Step { launch: launch.clone(), buffers: indices.collect() }
    };
    let steps = Vec::from_iter(launches.map(&mut step_of));
    let shape = LaunchShape {
        unit_count: steps.len() as u32,
        items_per_unit: items.div_ceil(steps.len() as u64) as u32,
        is_sequential: true,
        buffers,
    };
    let kernel = steps[0].launch.kernel.clone();
    LaunchPlan::new(kernel, shape, SeriesCode { steps, last_packets: Mutex::default() })
}

/// The index of a step's buffer among those of its series. Only some steps write an output, so the series
/// as a whole scatters into it.
fn find_or_add(buffers: &mut Few<BufferUse>, buffer: &BufferUse) -> u32 {
    let mut wanted = buffer.clone();
    if wanted.is_output() {
        wanted.writes = Writes::Scattered;
    }
    let index = buffers.iter().position(|known| *known == wanted).unwrap_or(buffers.len());
    if index == buffers.len() {
        buffers.push(wanted);
    }
    index as u32
}

impl Step {
    /// Takes this step's entries from a list that has one for each buffer of the series.
    fn select<T: Copy>(&self, all: &[T]) -> Few<T> {
        self.buffers.iter().map(|&index| all[index as usize]).collect()
    }
}

impl SeriesCode {
    fn encode(&self, target: &PacketTarget) -> Result<Arc<StepPackets>, Fault> {
        let mut packets = Vec::with_capacity(self.steps.len());
        for step in &self.steps {
            let pointers = step.select(target.pointers);
            let own = step.launch.code.packets(&PacketTarget { pointers: &pointers, ..*target })?;
            packets.push(own.of_unit(0).clone());
        }
        Ok(Arc::new(StepPackets::new(packets)))
    }
}

impl KernelCode for SeriesCode {
    fn check_candidate(&self, candidate: &Candidate) -> Result<(), Fault> {
        let kernel = &self.steps[0].launch.kernel;
        let mut launches = self.steps.iter().map(|step| &step.launch);
        launches.try_for_each(|launch| {
            // A candidate states the limits of one kernel alone.
            if Arc::ptr_eq(&launch.kernel, kernel) {
                launch.code.check_candidate(candidate)
            } else {
                launch.check_bitstream(&candidate.bitstream)
            }
        })
    }

    fn packets(&self, target: &PacketTarget) -> Result<Packets, Fault> {
        let mut last = self.last_packets.lock();
        if let Some(last) = &*last
            && last.ring_serial == target.ring_serial
            && last.pointers == target.pointers
        {
            return Ok(Packets::PerStep(last.packets.clone()));
        }
        let packets = self.encode(target)?;
        *last = Some(EncodedSeries {
            ring_serial: target.ring_serial,
            pointers: target.pointers.to_vec(),
            packets: packets.clone(),
        });
        Ok(Packets::PerStep(packets))
    }

    fn step(&self, unit: u32) -> Option<&LaunchPlan> {
        Some(&self.steps.get(unit as usize)?.launch)
    }

    #[expect(unsafe_code)]
    unsafe fn run_on_cpu(
        &self,
        units: Range<u32>,
        buffers: &[VolatileSliceMut],
        stop: &AtomicBool,
        notices: &mut Vec<Notice>,
    ) -> Result<(), Fault> {
        for unit in units {
            let step = &self.steps[unit as usize];
            let LaunchPlan { shape, code, .. } = &*step.launch;
            // SAFETY: the step's bytes are among those that the caller gives the series.
            let outcome =
                unsafe { code.run_on_cpu(shape.all_units(), &step.select(buffers), stop, notices) };
            outcome.inspect_err(|_| notices.push(Notice::Steps(StepCounts::stopped_in(unit))))?;
        }
        Ok(())
    }

    /// No series is made for a board that compares runs.
    fn repeatability(&self) -> Repeatability {
        Repeatability::Never
    }
}
