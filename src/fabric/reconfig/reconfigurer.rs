//! The state machine that replaces one region's bitstream at a time.
//!
//! It is idle until a run queue lacks its bitstream and that has been fetched. It then drains the chosen
//! region, loads it on another thread, and starts its accelerators. Fetches run meanwhile.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use almacl_device::{Fault, FaultKind};
use almacl_host::guest;
use almaif::Window;

use super::cache::BitstreamCache;
use super::loader::{self, LoadRequest};
use super::placement::Turn;
use super::planner::{self, Placement};
use super::thrashing::ThrashingWatch;
use crate::fabric::bitstream::{BitstreamKey, Files};
use crate::fabric::context::BoardContext;
use crate::fabric::exec::record::RingId;
use crate::fabric::exec::regions::{LoadedLogic, Region, RegionState, Regions};
use crate::fabric::exec::ring::Ring;
use crate::fabric::kernel::board_kernel::{BitstreamSet, BoardKernel};
use crate::fabric::kernel::plan::LaunchPlan;
use crate::fabric::manager_queue::ManagerQueue;
use crate::fabric::memory::manager::MemoryManager;
use crate::fabric::recovery::availability::Availability;
use crate::fabric::recovery::handler::LoadFailure;
use crate::fabric::recovery::health::{Health, Probe};
use crate::fabric::sched::dispatcher::DispatchGate;
use crate::fabric::sched::job::QueueId;
use crate::fabric::sched::job_table::{JobTable, NextLaunch};
use crate::fabric::stopwatch::{Stopwatch, TICK};

/// How many queues that cannot run yet have their bitstreams fetched ahead. The limit keeps planning
/// cheap when hundreds of different kernels are pending.
const LOOKAHEAD: usize = 16;

/// How a reconfiguration has ended.
pub type LoadOutcome = Result<(), LoadFailure>;

pub struct Reconfigurer {
    context: Arc<BoardContext>,
    manager: Arc<ManagerQueue>,
    cache: BitstreamCache,
    state: State,
    /// For each region: the turn of the bitstream that was last loaded there.
    turns: Vec<Option<Turn>>,
    /// Where each bitstream that has only been prefetched is meant to go.
    prefetched: VecDeque<Placement>,
    /// Launches that are sure to come. Their bitstreams are loaded while there are empty regions.
    preloads: VecDeque<Arc<LaunchPlan>>,
    /// Whether a thread is waiting for another process to release the board.
    is_claiming: bool,
    last_load_time: Duration,
    /// False after a failure. Nothing is then loaded before a launch needs it, until a load succeeds.
    may_load_ahead: bool,
    load_count: u64,
    thrashing: ThrashingWatch,
}

enum State {
    Idle,
    /// The region takes no new work. Where a load wipes memory, nor does any other.
    Draining(Swap),
    Loading(Swap, Stopwatch),
}

struct Swap {
    placement: Placement,
    files: Arc<Files>,
    user: Option<String>,
}

/// The reconfigurer as the dispatcher sees it.
pub struct Gate<'a> {
    pub reconfigurer: &'a Reconfigurer,
    pub health: &'a Health,
}

impl DispatchGate for Gate<'_> {
    fn is_open(&self, region: usize) -> bool {
        self.reconfigurer.leaves_open(region)
    }

    fn awaits_another_copy(&self, jobs: &JobTable, regions: &Regions, next: &NextLaunch) -> bool {
        let view = Availability {
            context: &self.reconfigurer.context,
            jobs,
            regions,
            health: self.health,
        };
        self.reconfigurer.spare_copy(view, next).is_some()
    }
}

/// Questions about the state.
impl Reconfigurer {
    pub fn new(context: Arc<BoardContext>, manager: Arc<ManagerQueue>) -> Self {
        Self {
            cache: BitstreamCache::new(context.number, manager.clone()),
            turns: vec![None; context.board.info().regions],
            context,
            manager,
            state: State::Idle,
            prefetched: VecDeque::new(),
            preloads: VecDeque::new(),
            is_claiming: false,
            last_load_time: Duration::ZERO,
            may_load_ahead: true,
            load_count: 0,
            thrashing: ThrashingWatch::default(),
        }
    }

    pub fn load_count(&self) -> u64 {
        self.load_count
    }

    pub fn is_idle(&self) -> bool {
        matches!(self.state, State::Idle)
    }

    pub fn is_draining(&self) -> bool {
        matches!(self.state, State::Draining(_))
    }

    /// Whether the regions that a load must wait for have run dry.
    pub fn is_drained(&self, regions: &Regions) -> bool {
        let mut regions = regions.iter().enumerate();
        self.is_draining()
            && regions.all(|(index, region)| region.is_idle() || self.leaves_open(index))
    }

    /// How soon `check_deadline` must be called.
    pub fn time_to_deadline_check(&self) -> Option<Duration> {
        let State::Loading(_, stopwatch) = &self.state else { return None };
        Some(self.context.load_timeout().saturating_sub(stopwatch.elapsed()).min(TICK))
    }

    fn placement(&self) -> Option<&Placement> {
        match &self.state {
            State::Idle => None,
            State::Draining(swap) | State::Loading(swap, _) => Some(&swap.placement),
        }
    }

    fn leaves_open(&self, region: usize) -> bool {
        self.placement().is_none_or(|it| it.region != region && self.context.load_keeps_memory())
    }

    fn spare_copy(&self, view: Availability, next: &NextLaunch) -> Option<Placement> {
        planner::spare_copy(view, next, self.last_load_time).filter(|_| self.may_load_ahead)
    }
}

/// Deciding what to fetch and to load.
impl Reconfigurer {
    /// Requests the bitstream that each queue lacks, and starts to drain a region for the first that may
    /// have one. Queues that could run now come first. Returns those that cannot be served, and why.
    pub fn plan(&mut self, view: Availability, now: Instant) -> Vec<(QueueId, Fault)> {
        let queues = view.jobs.queues();
        let mut later = Vec::new();
        for (id, queue) in queues.iter() {
            if self.may_load_ahead && queue.first().is_none() && view.is_unserved(queue) {
                later.push(id);
            }
        }
        later.sort_by_key(|&id| queues[id].pending_since());
        later.truncate(LOOKAHEAD);
        let mut reserved = Vec::from_iter(self.placement().map(|placement| placement.region));
        let mut refusals = Vec::new();
        for id in queues.runnable().into_iter().chain(later) {
            if let Err(fault) = self.plan_queue(view, id, &mut reserved, now) {
                self.may_load_ahead = false;
                if view.is_unserved(&queues[id]) && queues[id].first().is_some() {
                    refusals.push((id, fault));
                }
            }
        }
        self.plan_preloads(view, now);
        refusals
    }

    /// Starts to fetch the bitstream that a launch of this kernel would most likely get.
    pub fn prefetch(&mut self, view: Availability, kernel: &BoardKernel, now: Instant) {
        let bitstreams = kernel.resolve(|_| Ok(())).bitstreams;
        let coming = || self.prefetched.iter().chain(self.placement());
        if is_loaded(view, &bitstreams) || coming().any(|it| bitstreams.contains(&it.key.bitstream))
        {
            return;
        }
        let reserved = Vec::from_iter(coming().map(|placement| placement.region));
        if let Some(placement) = planner::cheapest(view, &self.cache, &bitstreams, &reserved, now) {
            // After an error the launch tries again, and says what is wrong.
            let _ = self.cache.request(&placement.key);
            if self.prefetched.len() == LOOKAHEAD {
                self.prefetched.pop_front();
            }
            self.prefetched.push_back(placement);
        }
    }

    pub fn preload(&mut self, launch: Arc<LaunchPlan>, is_first: bool) {
        if is_first {
            self.preloads.clear();
        }
        self.preloads.push_back(launch);
    }

    /// Tries a lost board. Once it answers, only a load can show that it works.
    pub fn probe(&mut self, view: Availability, Probe { region, key }: Probe) {
        if !view.regions.iter().any(Region::is_loading)
            && !guest::is_exiting()
            && self.context.board.stamp(region).is_ok()
            && self.cache.request(&key).is_ok()
        {
            self.start_draining(view, Placement { region, key }, None);
        }
    }

    pub fn fetched(
        &mut self,
        view: Availability,
        key: &BitstreamKey,
        files: Result<Files, Fault>,
    ) -> Result<(), Fault> {
        let is_wanted = view.demand_for(&key.bitstream) > 0
            || view.health.outage().is_some()
            || !self.preloads.is_empty();
        self.may_load_ahead &= files.is_ok();
        self.cache.receive(key, files, is_wanted)
    }

    pub fn claimed(&mut self, has_succeeded: bool) {
        self.is_claiming = false;
        self.may_load_ahead &= has_succeeded;
    }

    fn plan_queue(
        &mut self,
        view: Availability,
        id: QueueId,
        reserved: &mut Vec<usize>,
        now: Instant,
    ) -> Result<(), Fault> {
        let queue = &view.jobs.queues()[id];
        let next = view.jobs.next_launch(id);
        let is_coming = |it: &Placement| queue.bitstreams.contains(&it.key.bitstream);
        if view.runs_on_cpu(queue)
            || view.awaits_synthesis(queue)
            || self.placement().is_some_and(is_coming)
        {
            return Ok(());
        }
        let placement = if view.is_unserved(queue) {
            let cheapest = planner::cheapest(view, &self.cache, &queue.bitstreams, reserved, now);
            cheapest.ok_or_else(|| why_unplaceable(view, id, now))?
        } else if let Some(spare) = next.as_ref().and_then(|next| self.spare_copy(view, next)) {
            spare
        } else {
            return Ok(());
        };
        let index = placement.region;
        let may_take = if next.is_some_and(|next| next.behind.is_none()) {
            planner::may_take(view, queue, index, self.turns[index], now)
        } else {
            // Loading ahead must hold nobody up.
            self.may_load_ahead
                && self.context.load_keeps_memory()
                && !reserved.contains(&index)
                && view.regions[index].is_idle()
                && !view.is_in_demand(&view.regions[index])
        };
        reserved.push(index);
        self.cache.request(&placement.key)?;
        if !self.context.is_claimed() {
            if !self.is_claiming {
                loader::spawn_claim(self.context.clone(), self.manager.clone())?;
                self.is_claiming = true;
            }
        } else if may_take {
            let user = queue.share.as_ref().map(|share| share.user.clone());
            self.start_draining(view, placement, user);
        }
        Ok(())
    }

    fn plan_preloads(&mut self, view: Availability, now: Instant) {
        while self.is_idle()
            && let Some(launch) = self.preloads.front()
        {
            let bitstreams = launch.resolve().bitstreams.clone();
            if bitstreams.is_empty() || is_loaded(view, &bitstreams) {
                self.preloads.pop_front();
                continue;
            }
            // Real work plans its own loads, and a card is not claimed for what may never run.
            if !view.jobs.queues().has_backlog()
                && self.may_load_ahead
                && self.context.is_claimed()
                && let Some(placement) = planner::cheapest(view, &self.cache, &bitstreams, &[], now)
                && view.regions[placement.region].logic().is_none()
                && self.cache.request(&placement.key).is_ok()
            {
                return self.start_draining(view, placement, None);
            }
            self.preloads.clear();
        }
    }

    /// Does nothing unless the reconfigurer is idle and the files have been fetched.
    fn start_draining(&mut self, view: Availability, placement: Placement, user: Option<String>) {
        let is_wanted = |held: &BitstreamKey| view.demand_for(&held.bitstream) > 0;
        if self.is_idle()
            && let Some(files) = self.cache.take(&placement.key, is_wanted)
        {
            self.state = State::Draining(Swap { placement, files, user });
        }
    }
}

/// Loading.
impl Reconfigurer {
    /// Starts the load for which a region has been drained. Returns an outcome if there is one at once.
    pub fn start_load(
        &mut self,
        regions: &mut Regions,
        memory: &mut MemoryManager,
        now: Instant,
    ) -> Option<LoadOutcome> {
        let State::Draining(swap) = &self.state else { return None };
        let region = swap.placement.region;
        let old = regions.take_logic(region);
        // Other firmware for the same logic needs only a reset, unless the logic may hold a user's data.
        let is_same_logic = !regions[region].has_owner()
            && old.as_ref().is_some_and(|old| old.key.file == swap.placement.key.file);
        let spawned = match old {
            Some(old) if is_same_logic => {
                return self.finish(regions, Ok(old.windows), old.rings, now);
            }
            old => self.spawn_load(swap, old.as_deref(), memory),
        };
        if let Err(fault) = spawned {
            return self.finish(regions, Err(fault), Vec::new(), now);
        }
        regions.set_state(region, RegionState::Loading);
        self.load_count += 1;
        if let State::Draining(swap) = mem::replace(&mut self.state, State::Idle) {
            self.state = State::Loading(swap, Stopwatch::started_at(now));
        }
        None
    }

    /// Takes the result of a load. One that comes back after its deadline only frees its region.
    pub fn loaded(
        &mut self,
        regions: &mut Regions,
        region: usize,
        windows: Result<Vec<Window>, Fault>,
        now: Instant,
    ) -> Option<LoadOutcome> {
        regions.set_state(region, RegionState::Empty);
        match &mut self.state {
            State::Loading(swap, stopwatch) if swap.placement.region == region => {
                self.last_load_time = stopwatch.tick(now);
                if windows.is_ok() {
                    regions.note_load_time(self.last_load_time);
                }
                self.finish(regions, windows, Vec::new(), now)
            }
            _ => None,
        }
    }

    /// Takes note of the load that has just succeeded in a region. Returns advice for the user, once, if
    /// loads take most of the time. A simulator's times say nothing of a card's.
    pub fn advise(&mut self, view: Availability, region: usize, now: Instant) -> Option<String> {
        let logic = view.regions[region].logic().filter(|_| !self.context.board.is_simulated());
        let bitstream = &logic?.key.bitstream;
        let kernels = view.jobs.queues().recent().map(|queue| queue.kernel.name.as_str());
        self.thrashing.note_load(bitstream, now - self.last_load_time..now, kernels)
    }

    /// Gives up on a load that has taken too long. Its region is stuck until it returns.
    pub fn check_deadline(&mut self, regions: &mut Regions, now: Instant) -> Option<LoadOutcome> {
        let State::Loading(swap, stopwatch) = &mut self.state else { return None };
        let limit = self.context.load_timeout();
        if stopwatch.tick(now) < limit {
            return None;
        }
        regions.set_state(swap.placement.region, RegionState::Stuck);
        let limit = limit.as_millis();
        let message = format!("it took more than {limit} ms (the board option load-timeout-ms)");
        self.finish(regions, Err(Fault::new(FaultKind::Failed, message)), Vec::new(), now)
    }

    /// Forgets what was planned or under way, after a panic.
    pub fn abandon(&mut self) {
        let load_count = self.load_count;
        *self = Self { load_count, ..Self::new(self.context.clone(), self.manager.clone()) };
    }

    fn spawn_load(
        &self,
        swap: &Swap,
        old: Option<&LoadedLogic>,
        memory: &mut MemoryManager,
    ) -> Result<(), Fault> {
        if let Some(old) = old {
            old.reset()?;
        }
        if !self.context.load_keeps_memory() {
            memory.evict_all()?;
        }
        let request = LoadRequest {
            region: swap.placement.region,
            bitstream: swap.placement.key.bitstream.clone(),
            files: swap.files.clone(),
            user: swap.user.clone(),
        };
        loader::spawn_load(self.context.clone(), self.manager.clone(), request)
    }

    /// Returns to `Idle`, and starts the accelerators if there are `windows`. Of the `running` ones,
    /// those that the new bitstream does not name go on as they are.
    fn finish(
        &mut self,
        regions: &mut Regions,
        windows: Result<Vec<Window>, Fault>,
        running: Vec<Ring>,
        now: Instant,
    ) -> Option<LoadOutcome> {
        let (swap, took) = match mem::replace(&mut self.state, State::Idle) {
            State::Idle => return None,
            State::Draining(swap) => (swap, Duration::ZERO),
            State::Loading(swap, stopwatch) => (swap, stopwatch.elapsed()),
        };
        let started = windows.and_then(|windows| self.start(regions, &swap, windows, running));
        let Placement { region, key } = swap.placement;
        self.prefetched.retain(|placement| placement.key.bitstream != key.bitstream);
        self.may_load_ahead = started.is_ok();
        self.turns[region] = Some(Turn::after_load(took, now));
        Some(started.map_err(|fault| {
            let name = key.bitstream.name();
            let fault = fault.during(format!("cannot load image {name} into region {region}"));
            LoadFailure { region, key, took, fault }
        }))
    }

    fn start(
        &self,
        regions: &mut Regions,
        swap: &Swap,
        windows: Vec<Window>,
        mut rings: Vec<Ring>,
    ) -> Result<(), Fault> {
        let Placement { region, key } = swap.placement.clone();
        regions.check(region)?;
        let (bitstream, firmware) = (&key.bitstream, &swap.files.firmware);
        for (window, accelerator) in
            loader::start_accelerators(&self.context, region, &windows, bitstream, firmware)?
        {
            let id = RingId { region, window };
            rings.retain(|ring| ring.id() != id);
            let context = self.context.clone();
            rings.push(Ring::new(context, id, &windows[window], bitstream.clone(), accelerator));
        }
        regions.install(region, LoadedLogic { key, windows, rings });
        Ok(())
    }
}

fn is_loaded(view: Availability, bitstreams: &BitstreamSet) -> bool {
    view.regions.rings().any(|ring| bitstreams.contains(ring.bitstream()))
}

fn why_unplaceable(view: Availability, queue: QueueId, now: Instant) -> Fault {
    let next = view.jobs.next_launch(queue);
    next.and_then(|next| view.jobs[next.id].launch().resolve().why_none.as_deref().cloned())
        .or_else(|| view.obstacle_to(&view.jobs.queues()[queue], now))
        .unwrap_or_else(|| Fault::new(FaultKind::Failed, "it fits no region"))
}
