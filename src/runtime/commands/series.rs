//! Gathers short launches into one task, which their device runs as a [series](almacl_device::Joiner).

use std::sync::Arc;

use almacl_device::{Effect, Joiner};
use smallvec::SmallVec;

use super::moves::StorageKey;
use super::task::{Series, Task, Use, Work};

/// The most distinct uses of buffers in a series, which bounds the search for each step's.
const MAX_USES: usize = 64;

pub struct SeriesBuilder {
    joiner: Arc<dyn Joiner>,
    steps: Vec<Arc<Task>>,
    /// What the steps need before the first starts, and what they change.
    uses: SmallVec<[Use; 3]>,
    /// The storage of each use.
    storages: Vec<StorageKey>,
    /// The size of the storages in `uses`. All must be on the device together.
    bytes: u64,
    max_bytes: u64,
}

impl SeriesBuilder {
    /// Begins a series with a task, if its device can. Later steps may add buffers up to `max_bytes` in all.
    pub fn begin(first: &Arc<Task>, max_bytes: u64) -> Option<Self> {
        let joiner = first.joinable_launch()?.joiner()?;
        let mut series = Self {
            joiner,
            steps: Vec::new(),
            uses: SmallVec::new(),
            storages: Vec::new(),
            bytes: 0,
            max_bytes: u64::MAX,
        };
        series.push(first.clone()).ok()?;
        series.max_bytes = series.bytes.max(max_bytes);
        Some(series)
    }

    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    /// Adds a step, or gives the task back if it cannot be one.
    pub fn push(&mut self, task: Arc<Task>) -> Result<(), Arc<Task>> {
        let is_repeat = self.steps.last().is_some_and(|last| Arc::ptr_eq(last, &task));
        let is_accepted = || task.joinable_launch().is_some_and(|it| self.joiner.accepts(it));
        if !(is_repeat || (is_accepted() && self.add_uses(&task.uses))) {
            return Err(task);
        }
        self.steps.push(task);
        Ok(())
    }

    /// The task that runs all the steps.
    pub fn finish(mut self) -> Arc<Task> {
        if self.steps.len() == 1 {
            return self.steps.swap_remove(0);
        }
        log::debug!("{} launches form a series", self.steps.len());
        let work = Work::Series(Arc::new(Series::new(self.joiner, self.steps)));
        Arc::new(Task { work: Some(work), uses: self.uses, ..Task::default() })
    }

    /// Adds a step's uses, unless that would pass a limit. Returns whether it has.
    fn add_uses(&mut self, uses: &[Use]) -> bool {
        let (count_before, bytes_before) = (self.uses.len(), self.bytes);
        let is_added = uses.iter().all(|usage| self.add_use(usage, count_before))
            && self.uses.len() <= MAX_USES
            && self.bytes <= self.max_bytes;
        if !is_added {
            self.uses.truncate(count_before);
            self.storages.truncate(count_before);
            self.bytes = bytes_before;
        }
        is_added
    }

    /// `earlier` counts the uses of the earlier steps. Bytes that one of those overwrites are not needed
    /// before the series starts, and may even be lost then. Returns false if only some of the bytes that
    /// `usage` needs are such.
    fn add_use(&mut self, usage: &Use, earlier: usize) -> bool {
        let storage = StorageKey::of(usage.buffer.storage());
        let mut is_new_storage = true;
        let mut is_partly_overwritten = false;
        for (index, known) in self.uses.iter().enumerate() {
            if self.storages[index] != storage {
                continue;
            }
            // One of them names memory that has been replaced since.
            if known.memory != usage.memory {
                return false;
            }
            is_new_storage = false;
            let is_overwritten = index < earlier && known.effect == Some(Effect::Overwrite);
            let is_same = known.effect == usage.effect && known.region == usage.region;
            if is_same || (is_overwritten && known.region.contains(&usage.region)) {
                return true;
            }
            is_partly_overwritten |= is_overwritten && known.region.overlaps(&usage.region);
        }
        if is_new_storage {
            self.bytes += usage.buffer.storage().size();
        }
        self.uses.push(usage.clone());
        self.storages.push(storage);
        !is_partly_overwritten || usage.needed().is_none()
    }
}
