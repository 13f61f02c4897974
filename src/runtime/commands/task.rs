//! What a command does: the work for its device, and the bytes that it needs and changes.

use std::sync::Arc;

use almacl_device::{
    Argument, Effect, Error, ImageFill, Joiner, Kernel, Launch, MemoryId, NdRange, PreparedLaunch,
    RanOn, Result, StepCounts, SvmArguments, Transfer,
};
use opencl_sys as cl;
use smallvec::SmallVec;

use crate::runtime::callbacks::CallbackThread;
use crate::runtime::memory::{Holder, Region, Storage};
use crate::summary::Tally;

/// A buffer, which a task keeps alive for as long as it needs the storage.
pub trait StorageOwner: Send + Sync {
    fn storage(&self) -> &Storage;
}

/// The default task does nothing, as a marker does. Launches that repeat one another share a task.
#[derive(Clone, Default)]
pub struct Task {
    pub work: Option<Work>,
    pub uses: SmallVec<[Use; 3]>,
    /// Whether it is a map or an unmap, after which the host, not the command, writes the bytes.
    pub is_mapping: bool,
    /// A command on shared virtual memory waits for its leader's end. The leader may be writing the same
    /// bytes at another holder, though on the same device.
    pub uses_svm: bool,
}

#[derive(Clone)]
pub enum Work {
    Transfer(Arc<Transfer>),
    FillImage(Arc<ImageFill>),
    Launch(Arc<KernelCall>),
    Series(Arc<Series>),
    Host(Arc<HostWork>),
}

/// Work that needs no device. It may take long or call the application, so it has a thread.
pub struct HostWork {
    pub(super) thread: CallbackThread,
    pub(super) run: Box<dyn Fn() + Send + Sync>,
}

/// A prepared launch, and what it was prepared from.
pub struct KernelCall {
    pub kernel: Arc<dyn Kernel>,
    pub range: NdRange,
    pub arguments: SmallVec<[Argument; 4]>,
    svm: Option<Arc<SvmArguments>>,
    pub prepared: PreparedLaunch,
    /// Where its launches are counted, if there is to be a summary.
    pub tally: Option<Arc<Tally>>,
}

/// Launches that their device runs as one.
pub struct Series {
    joiner: Arc<dyn Joiner>,
    steps: Vec<Arc<Task>>,
    pub(super) launch: Arc<dyn Launch>,
}

/// Some bytes of one copy of a buffer, and what a task does to them.
#[derive(Clone)]
pub struct Use {
    pub buffer: Arc<dyn StorageOwner>,
    pub holder: Holder,
    /// The memory by which the task's work names the copy, if it does.
    pub memory: Option<MemoryId>,
    /// The bytes that are used, as a region of the buffer's storage.
    pub region: Region,
    /// `None` for an unmap, which needs no bytes, and which the host may have written before.
    pub effect: Option<Effect>,
}

impl Use {
    /// The bytes that must be current at the holder before the task can start.
    pub(super) fn needed(&self) -> Option<&Region> {
        match self.effect {
            Some(Effect::Read | Effect::Write | Effect::Modify) => Some(&self.region),
            Some(Effect::Overwrite) | None => None,
        }
    }

    pub(super) fn is_ready(&self) -> bool {
        self.region.is_empty() || self.buffer.storage().is_ready(self.holder, self.needed())
    }

    /// The device's index and the memory that the task names, if that memory has been replaced.
    fn replaced_memory(&self) -> Option<(usize, MemoryId)> {
        let (Holder::Device(device), Some(memory)) = (self.holder, self.memory) else {
            return None;
        };
        self.buffer.storage().is_replaced(device, memory).then_some((device, memory))
    }

    fn is_written(&self) -> bool {
        self.effect != Some(Effect::Read) && !self.region.is_empty()
    }
}

impl Task {
    /// The tally of a launch, or of a series' first.
    pub(super) fn tally(&self) -> Option<&Tally> {
        match &self.work {
            Some(Work::Launch(call)) => call.tally.as_deref(),
            Some(Work::Series(series)) => series.steps[0].tally(),
            _ => None,
        }
    }

    /// Counts the task's launches for the summary. `failure` is how far it had got, if it has failed.
    pub(super) fn count_launches(&self, place: RanOn, failure: Option<Progress>) {
        if let Some(Work::Series(series)) = &self.work {
            for (index, step) in series.steps.iter().enumerate() {
                step.count_launches(place, failure.and_then(|it| it.of_step(index)));
            }
        } else if let Some(tally) = self.tally() {
            tally.count(failure.is_none().then_some(place));
        }
    }

    /// The task's launch, if it could be a step of a series.
    pub(super) fn joinable_launch(&self) -> Option<&dyn Launch> {
        match &self.work {
            Some(Work::Launch(call)) if !self.uses_svm => Some(&*call.prepared.launch),
            _ => None,
        }
    }

    pub fn on_host(run: impl Fn() + Send + Sync + 'static) -> Result<Arc<Self>> {
        let work = HostWork { thread: CallbackThread::for_commands()?, run: Box::new(run) };
        Ok(Arc::new(Self {
            work: Some(Work::Host(Arc::new(work))),
            uses_svm: true,
            ..Self::default()
        }))
    }

    /// The number of buffers that the task uses. All of its shared memory counts as one.
    pub(super) fn buffer_count(&self) -> usize {
        if self.uses_svm {
            self.uses.chunk_by(|one, next| one.memory == next.memory).count()
        } else {
            self.uses.len()
        }
    }

    /// Whether the task names memory that has been replaced since it was made.
    pub fn is_outdated(&self) -> bool {
        self.uses.iter().any(|usage| usage.replaced_memory().is_some())
    }

    /// Whether the task needs nothing of the runtime between its leader's end and its own start. One
    /// without work must not move bytes later either, since its followers do not wait for that.
    pub(super) fn can_follow(&self) -> bool {
        let only_marks =
            || !self.is_mapping && self.uses.iter().all(|it| it.holder != Holder::Host);
        (self.work.is_some() || only_marks())
            && !self.uses_svm
            && !self.is_outdated()
            && self.uses.iter().all(Use::is_ready)
    }

    /// Replaces a task that is outdated. The new one holds the same buffers, so none is dropped here.
    pub(super) fn renew(task: &mut Arc<Self>) -> Result<()> {
        if task.is_outdated() {
            *task = Arc::new(task.on_present_memories()?);
        }
        Ok(())
    }

    /// The same task on the buffers' present memories.
    fn on_present_memories(&self) -> Result<Self> {
        let mut task = self.clone();
        let mut replacements = Vec::new();
        for usage in &mut task.uses {
            if let Some((device, old)) = usage.replaced_memory() {
                let new = usage.buffer.storage().on_device(device);
                usage.memory = Some(new);
                replacements.push((old, new));
            }
        }
        let replace = |memory: MemoryId| {
            let replacement = replacements.iter().find(|&&(old, _)| old == memory);
            replacement.map_or(memory, |&(_, new)| new)
        };
        task.work = match &self.work {
            None | Some(Work::Host(_)) => self.work.clone(),
            Some(Work::Launch(call)) => call.with_memories(replace)?.map(Work::Launch),
            Some(Work::Series(series)) => {
                let mut steps = series.steps.clone();
                steps.iter_mut().try_for_each(Self::renew)?;
                Some(Work::Series(Arc::new(Series::new(series.joiner.clone(), steps))))
            }
            Some(Work::FillImage(fill)) => {
                let mut fill = ImageFill::clone(fill);
                fill.image.memory = replace(fill.image.memory);
                Some(Work::FillImage(Arc::new(fill)))
            }
            Some(Work::Transfer(transfer)) => {
                let transfer = transfer.with_memories(replace).ok_or_else(|| {
                    let why = "the board was lost while the buffer was mapped in its memory";
                    Error::new(cl::CL_DEVICE_NOT_AVAILABLE, why)
                })?;
                Some(Work::Transfer(Arc::new(transfer)))
            }
        };
        Ok(task)
    }

    /// Gives up the copy in a memory that the task's device has lost.
    pub(super) fn replace_copy(&self, memory: MemoryId, cause: &str) {
        for usage in self.uses.iter().filter(|usage| usage.memory == Some(memory)) {
            if let Holder::Device(device) = usage.holder {
                usage.buffer.storage().replace_copy(device, memory, cause);
            }
        }
    }

    /// Records which copies are current now that the task has succeeded.
    pub(super) fn record_success(&self) {
        for usage in self.uses.iter().filter(|usage| usage.is_written()) {
            let storage = usage.buffer.storage();
            if storage.is_only_at(usage.holder) {
                continue;
            }
            storage.update_residency(|residency| match usage.effect {
                Some(_) => residency.mark_written(usage.holder, &usage.region),
                None => residency.mark_maybe_written(usage.holder, &usage.region),
            });
        }
    }

    /// Records that the task may have written some of its outputs on its device, and will be run again.
    pub(super) fn record_interruption(&self, cause: &str) {
        for usage in self.uses.iter().filter(|usage| usage.is_written()) {
            if usage.replaced_memory().is_none() {
                usage.buffer.storage().update_residency(|residency| {
                    residency.mark_damaged(usage.holder, &usage.region, cause);
                });
            }
        }
    }

    /// Records which bytes are lost now that the task has failed for good.
    pub(super) fn record_failure(&self, progress: Progress, cause: &str) {
        if let Some(Work::Series(series)) = &self.work {
            for (index, step) in series.steps.iter().enumerate() {
                match progress.of_step(index) {
                    Some(progress) => step.record_failure(progress, cause),
                    None => step.record_success(),
                }
            }
            return;
        }
        for usage in self.uses.iter().filter(|usage| usage.is_written()) {
            let is_lost = match (usage.effect, progress) {
                // What the host wrote through a map counts, unless it could not reach the device.
                (None, Progress::Started) => true,
                (None, _) => usage.replaced_memory().is_some(),
                _ if self.is_mapping => false,
                (_, Progress::Started | Progress::Steps(_)) => true,
                (_, Progress::NotStarted) => self.is_result(usage),
                (_, Progress::Cancelled) => false,
            };
            usage.buffer.storage().update_residency(|residency| {
                if is_lost {
                    residency.mark_lost(&usage.region, cause);
                } else if usage.effect.is_none() {
                    residency.mark_maybe_written(usage.holder, &usage.region);
                }
            });
        }
    }

    /// Whether a use is an output that a launch or a copy computes, and no input of it. The old bytes of
    /// such an output would pass for the result. Those of an input are still the application's data.
    fn is_result(&self, output: &Use) -> bool {
        let is_computed = match &self.work {
            Some(Work::Launch(_) | Work::Series(_)) => true,
            Some(Work::Transfer(transfer)) => matches!(**transfer, Transfer::Copy { .. }),
            Some(Work::FillImage(_) | Work::Host(_)) | None => false,
        };
        let reads_output = |other: &Use| {
            matches!(other.effect, Some(Effect::Read | Effect::Modify))
                && std::ptr::eq(other.buffer.storage(), output.buffer.storage())
                && other.region.overlaps(&output.region)
        };
        is_computed && !self.uses.iter().any(reads_output)
    }
}

/// How far a task that has failed had got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    /// The application called it off, by failing a user event, before it could start.
    Cancelled,
    NotStarted,
    /// It may have written some of its outputs.
    Started,
    /// It is a series, whose device has said how far it had got.
    Steps(StepCounts),
}

impl Progress {
    /// How far one step of a series had got, unless it has succeeded.
    fn of_step(self, index: usize) -> Option<Self> {
        match self {
            Self::Steps(counts) if index < counts.succeeded as usize => None,
            Self::Steps(counts) if index < counts.begun as usize => Some(Self::Started),
            Self::Steps(_) => Some(Self::NotStarted),
            other => Some(other),
        }
    }
}

impl Series {
    /// Each step has a launch that the joiner has accepted.
    pub(super) fn new(joiner: Arc<dyn Joiner>, steps: Vec<Arc<Task>>) -> Self {
        let launches = Vec::from_iter(steps.iter().filter_map(|step| step.joinable_launch()));
        Self { launch: joiner.join(&launches), joiner, steps }
    }
}

impl KernelCall {
    /// Prepares a launch. There is none for an empty range.
    #[inline(always)]
    pub fn prepare(
        kernel: Arc<dyn Kernel>,
        range: NdRange,
        arguments: SmallVec<[Argument; 4]>,
        svm: Option<Arc<SvmArguments>>,
        tally: Option<Arc<Tally>>,
    ) -> Result<Option<Arc<Self>>> {
        let prepared = match &svm {
            None => kernel.prepare(&range, &arguments)?,
            Some(svm) => kernel.prepare_with_svm(&range, &arguments, svm)?,
        };
        let Some(prepared) = prepared else { return Ok(None) };
        Ok(Some(Arc::new(Self { kernel, range, arguments, svm, prepared, tally })))
    }

    fn with_memories(&self, replace: impl Fn(MemoryId) -> MemoryId) -> Result<Option<Arc<Self>>> {
        let mut arguments = self.arguments.clone();
        for argument in &mut arguments {
            match argument {
                Argument::Buffer(buffer) => buffer.memory = replace(buffer.memory),
                Argument::Image(image) => image.memory = replace(image.memory),
                _ => {}
            }
        }
        Self::prepare(
            self.kernel.clone(),
            self.range,
            arguments,
            self.svm.clone(),
            self.tally.clone(),
        )
    }
}
