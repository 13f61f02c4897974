//! The board's reconfigurable regions: what each holds, and whether it still does.

use std::collections::VecDeque;
use std::mem;
use std::ops::Index;
use std::sync::Arc;
use std::time::{Duration, Instant};

use almacl_device::{Fault, FaultKind, Notice, Share, StepCounts};
use almacl_host::guest;
use almaif::{BoardError, Window, retry_transient};

use super::completion::{Completion, Interruption, WorkOutcome};
use super::damage::{self, Damage, InterruptedSlice};
use super::dispatch::DispatchRequest;
use super::record::RingId;
use super::ring::{AbortedDispatch, Ring, SubmitError, reprogrammed};
use super::slice::Slice;
use crate::fabric::bitstream::BitstreamKey;
use crate::fabric::context::{BoardContext, Effort};
use crate::fabric::incidents::Incident;
use crate::fabric::memory::manager::MemoryManager;

/// No FPGA can be reprogrammed in this time, so a check that recent need not be repeated.
const CHECK_STAYS_VALID: Duration = Duration::from_millis(1);

pub struct Regions {
    context: Arc<BoardContext>,
    regions: Vec<Region>,
    /// Counts the polls that found finished work, to order the regions by their last use.
    use_count: u64,
    /// The least that a load has taken. Any more may be the machine's doing.
    shortest_load: Option<Duration>,
}

#[derive(Default)]
pub struct Region {
    state: RegionState,
    /// The board's stamp on the region's contents. It is unknown after a loss, until the next check.
    stamp: Option<u128>,
    /// When the logic last proved to be the driver's, on a card where that check costs a register read.
    checked_at: Option<Instant>,
    /// The value of `Regions::use_count` when the loaded logic last finished work.
    last_use: u64,
    /// What the card's lock file says of the region.
    is_marked_busy: bool,
    /// The only user who may run in it until its next load, because it may hold their data.
    owner: Option<Arc<Share>>,
}

#[derive(Default)]
pub enum RegionState {
    /// It holds nothing that can be trusted.
    #[default]
    Empty,
    /// A load is under way, and nothing may touch the region.
    Loading,
    /// The same, but the load has missed its deadline.
    Stuck,
    Loaded(Box<LoadedLogic>),
}

pub struct LoadedLogic {
    pub key: BitstreamKey,
    pub windows: Vec<Window>,
    /// One for each window whose accelerator has been started; at least one.
    pub rings: Vec<Ring>,
}

/// A failure that an executor has noticed, and that needs recovery.
pub enum HardwareError {
    /// One accelerator has failed or hung. The cause may yet prove to be a lost board.
    Ring(RingError),
    BoardLost(Fault),
}

pub struct RingError {
    pub ring: RingId,
    /// `Hang` if the watchdog has found it, and otherwise `Failure`.
    pub incident: Incident,
    pub fault: Fault,
}

/// What a round of polling has found.
#[derive(Default)]
pub struct PollOutcome {
    /// A packet has finished, or a slot has come free.
    pub has_moved: bool,
    /// A ring has waited long enough for it to be worth checking that the board is there.
    pub is_check_due: bool,
}

impl HardwareError {
    pub fn failure(ring: RingId, fault: Fault) -> Self {
        Self::Ring(RingError { ring, incident: Incident::Failure, fault })
    }
}

impl LoadedLogic {
    /// Stops every accelerator, going on after one has failed to stop.
    pub fn reset(&self) -> Result<(), BoardError> {
        let mut outcome = Ok(());
        for ring in &self.rings {
            outcome = outcome.and(ring.accelerator().reset());
        }
        outcome
    }

    /// The banks that every accelerator's window reaches.
    pub fn common_banks(&self) -> Vec<usize> {
        let banks_of = |ring: &Ring| &self.windows[ring.id().window].banks;
        let mut banks = banks_of(&self.rings[0]).clone();
        banks.retain(|bank| self.rings.iter().all(|ring| banks_of(ring).contains(bank)));
        banks
    }
}

impl Region {
    pub fn state(&self) -> &RegionState {
        &self.state
    }

    pub fn logic(&self) -> Option<&LoadedLogic> {
        match &self.state {
            RegionState::Loaded(logic) => Some(logic),
            _ => None,
        }
    }

    pub fn rings(&self) -> &[Ring] {
        self.logic().map_or(&[], |logic| &logic.rings)
    }

    pub fn has_owner(&self) -> bool {
        self.owner.is_some()
    }

    /// Whether this user's launches may run in it without a load.
    pub fn is_open_to(&self, user: Option<&Arc<Share>>) -> bool {
        self.owner.as_ref().is_none_or(|owner| user.is_some_and(|user| Arc::ptr_eq(owner, user)))
    }

    pub fn is_loading(&self) -> bool {
        matches!(self.state, RegionState::Loading | RegionState::Stuck)
    }

    pub fn is_stuck(&self) -> bool {
        matches!(self.state, RegionState::Stuck)
    }

    pub fn is_idle(&self) -> bool {
        self.rings().iter().all(Ring::is_empty)
    }

    /// A number that is greater for a region that was used later. It is `None` without logic.
    pub fn last_use(&self) -> Option<u64> {
        self.logic().map(|_| self.last_use)
    }

    fn rings_mut(&mut self) -> &mut [Ring] {
        match &mut self.state {
            RegionState::Loaded(logic) => &mut logic.rings,
            _ => &mut [],
        }
    }

    /// Leaves the region empty, unless it is being loaded.
    fn take_logic(&mut self) -> Option<Box<LoadedLogic>> {
        match mem::take(&mut self.state) {
            RegionState::Loaded(logic) => Some(logic),
            other => {
                self.state = other;
                None
            }
        }
    }

    /// Keeps the card's lock file up to date, so that the next owner knows what to stop.
    fn mark_busy(&mut self, context: &BoardContext, index: usize, is_busy: bool) {
        if mem::replace(&mut self.is_marked_busy, is_busy) != is_busy
            && let Some(lock) = context.board.lock()
        {
            lock.mark_busy(index, is_busy);
        }
    }

    /// Fails unless the board is there and the region's stamp is unchanged.
    fn check_stamp(&mut self, context: &BoardContext, index: usize) -> Result<(), Fault> {
        let stamp = retry_transient(|| context.board.stamp(index)).map_err(board_lost)?;
        if *self.stamp.get_or_insert(stamp) == stamp { Ok(()) } else { Err(reprogrammed(index)) }
    }

    fn note_checked(&mut self, context: &BoardContext) {
        self.checked_at = context.board.lock().map(|_| Instant::now());
    }
}

impl Index<usize> for Regions {
    type Output = Region;

    fn index(&self, index: usize) -> &Region {
        &self.regions[index]
    }
}

/// What the regions hold.
impl Regions {
    pub fn new(context: Arc<BoardContext>) -> Self {
        let regions = (0..context.board.info().regions).map(|_| Region::default()).collect();
        Self { context, regions, use_count: 0, shortest_load: None }
    }

    pub fn count(&self) -> usize {
        self.regions.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Region> {
        self.regions.iter()
    }

    pub fn rings(&self) -> impl Iterator<Item = &Ring> {
        self.regions.iter().flat_map(Region::rings)
    }

    pub fn ring(&self, id: RingId) -> &Ring {
        let mut rings = self.regions[id.region].rings().iter();
        rings.find(|ring| ring.id() == id).expect("the ring's region is loaded")
    }

    /// A count that rises whenever packets are found to have finished.
    pub fn use_count(&self) -> u64 {
        self.use_count
    }

    pub fn shortest_load(&self) -> Duration {
        self.shortest_load.unwrap_or_default()
    }

    pub fn note_load_time(&mut self, took: Duration) {
        self.shortest_load = Some(self.shortest_load.map_or(took, |before| before.min(took)));
    }

    /// Whether a load is under way that destroys the contents of board memory.
    pub fn is_wiping_memory(&self) -> bool {
        self.iter().any(Region::is_loading) && !self.context.load_keeps_memory()
    }

    /// Whether the driver has seen the board answer since it was opened or last lost.
    pub fn has_seen_board(&self) -> bool {
        self.iter().any(|region| region.stamp.is_some())
    }

    /// Records that a user's launch is going to a ring, whose region may then hold their data.
    pub fn note_user(&mut self, ring: RingId, user: &Arc<Share>) {
        if self.ring(ring).needs_reload_between_users() {
            self.regions[ring.region].owner.get_or_insert_with(|| user.clone());
        }
    }

    /// Takes the logic out of a drained region, to replace it or its firmware.
    pub fn take_logic(&mut self, index: usize) -> Option<Box<LoadedLogic>> {
        self.regions[index].mark_busy(&self.context, index, false);
        self.regions[index].take_logic()
    }

    /// Gives a region without running work a new state, in which its old stamp means nothing.
    pub fn set_state(&mut self, index: usize, state: RegionState) {
        let is_marked_busy = self.regions[index].is_marked_busy;
        self.regions[index] = Region { state, is_marked_busy, ..Region::default() };
    }

    /// Puts started accelerators in a region. It must have been checked since its load.
    pub fn install(&mut self, index: usize, logic: LoadedLogic) {
        self.regions[index].state = RegionState::Loaded(Box::new(logic));
    }

    /// Fails if the board is gone, or a region no longer holds what the driver put there. A card that
    /// others can reach does not say when they reprogram it, so there the logic's seal is read too.
    pub fn check(&mut self, index: usize) -> Result<(), Fault> {
        let region = &mut self.regions[index];
        if region.is_loading() {
            return Ok(());
        }
        region.check_stamp(&self.context, index)?;
        if self.context.board.lock().is_some()
            && let Some(ring) = region.rings().first()
            && !ring.accelerator().is_sealed().map_err(board_lost)?
        {
            return Err(reprogrammed(index));
        }
        region.note_checked(&self.context);
        Ok(())
    }

    /// Like `check`, but trusts a region that has only just passed one.
    pub fn check_unless_recent(&mut self, index: usize) -> Result<(), Fault> {
        match self.regions[index].checked_at {
            Some(then) if then.elapsed() < CHECK_STAYS_VALID => Ok(()),
            _ => self.check(index),
        }
    }
}

/// Running work.
impl Regions {
    pub fn submit(
        &mut self,
        id: RingId,
        request: DispatchRequest,
        memory: &mut MemoryManager,
        effort: Effort,
    ) -> Result<(), SubmitError> {
        let region = &mut self.regions[id.region];
        region.mark_busy(&self.context, id.region, true);
        match region.rings_mut().iter_mut().find(|ring| ring.id() == id) {
            Some(ring) => ring.submit(request, memory, effort),
            None => Err(SubmitError::Busy),
        }
    }

    /// Collects the dispatches that have succeeded in one region. With `now`, it also runs the watchdogs.
    pub fn poll(
        &mut self,
        index: usize,
        now: Option<Instant>,
        memory: &mut MemoryManager,
        completions: &mut VecDeque<Completion>,
    ) -> Result<PollOutcome, HardwareError> {
        let region = &mut self.regions[index];
        let mut outcome = PollOutcome::default();
        for position in 0..region.rings().len() {
            let id = region.rings()[position].id();
            let failure = |fault| HardwareError::failure(id, fault);
            if now.is_none() && !region.rings()[position].is_worth_polling().map_err(failure)? {
                continue;
            }
            if region.rings_mut()[position].poll().map_err(failure)? {
                // A completion word shows that the logic is the driver's, so the seal need not be read.
                region.check_stamp(&self.context, index).map_err(failure)?;
                region.note_checked(&self.context);
                outcome.has_moved = true;
                self.use_count += 1;
                region.last_use = self.use_count;
                let ring = &mut region.rings_mut()[position];
                while let Some(completion) = ring.take_succeeded(memory).map_err(failure)? {
                    completions.push_back(completion);
                }
                ring.check_for_failure().map_err(failure)?;
            } else if let Some(now) = now {
                let hang = |fault| {
                    HardwareError::Ring(RingError { ring: id, incident: Incident::Hang, fault })
                };
                outcome.is_check_due |= region.rings_mut()[position].watch(now).map_err(hang)?;
            }
        }
        let is_busy = !region.is_idle();
        region.mark_busy(&self.context, index, is_busy);
        Ok(outcome)
    }
}

/// Stopping work.
impl Regions {
    /// Resets a region's accelerators, and adds a completion for each dispatch that was in them. With
    /// `must_reload`, or if they do not start again, the region is left empty. An error means that they
    /// could not be stopped, and may still be writing anywhere.
    pub fn reset(
        &mut self,
        index: usize,
        cause: Option<&RingError>,
        must_reload: bool,
        memory: &mut MemoryManager,
        completions: &mut VecDeque<Completion>,
    ) -> Result<(), Fault> {
        let region = &mut self.regions[index];
        let Some(logic) = region.logic() else { return Ok(()) };
        logic.reset().map_err(board_lost)?;
        let bystander = Fault::new(FaultKind::Failed, "its region had to be reset");
        let fault = cause.map_or(&bystander, |cause| &cause.fault);
        for ring in region.rings_mut() {
            let mut aborted = ring.drain_after_reset(memory, completions);
            if cause.is_none_or(|cause| cause.ring != ring.id()) {
                for dispatch in &mut aborted {
                    dispatch.is_first_failure = false;
                }
            }
            interrupt(aborted, index, fault, cause.map(|cause| cause.incident), completions);
        }
        if must_reload || region.rings_mut().iter_mut().any(|ring| ring.restart().is_err()) {
            region.take_logic();
        }
        Ok(())
    }

    /// Empties every region of a lost board, and adds a completion for each dispatch that was in them.
    pub fn lose_all(
        &mut self,
        fault: &Fault,
        memory: &mut MemoryManager,
        completions: &mut VecDeque<Completion>,
    ) {
        for index in 0..self.count() {
            // Logic that is no longer the driver's must not be touched.
            let may_reset = self.regions[index].logic().is_some() && self.check(index).is_ok();
            let region = &mut self.regions[index];
            if let Some(mut logic) = region.take_logic() {
                if may_reset {
                    let _ = logic.reset();
                }
                for ring in &mut logic.rings {
                    interrupt(ring.drain_after_loss(memory), index, fault, None, completions);
                }
            }
            region.stamp = None;
            region.checked_at = None;
        }
    }

    /// Stops and forgets all logic after a panic, relying on nothing that the rings say. A region that is
    /// being loaded counts as stuck until that load returns.
    pub fn abandon(&mut self) {
        for region in &mut self.regions {
            if region.is_loading() {
                region.state = RegionState::Stuck;
            } else if let Some(logic) = region.take_logic() {
                let _ = guest::contain(|| logic.reset());
            }
        }
    }
}

fn board_lost(error: BoardError) -> Fault {
    Fault::new(FaultKind::BoardLost, error)
}

/// Adds a completion for each of the dispatches that were aborted in one ring.
fn interrupt(
    aborted: Vec<AbortedDispatch>,
    region: usize,
    fault: &Fault,
    incident: Option<Incident>,
    completions: &mut VecDeque<Completion>,
) {
    let parts = Vec::from_iter(aborted.iter().map(parts_of));
    let mut damages = damage::assess(&parts.concat()).into_iter();
    let worst_of = |parts: &Vec<_>| damages.by_ref().take(parts.len()).max();
    let damages = Vec::from_iter(parts.iter().map(worst_of));
    for (dispatch, damage) in aborted.into_iter().zip(damages) {
        let AbortedDispatch { slice, may_have_written, is_first_failure, .. } = dispatch;
        let name = slice.launch.launch_of(slice.units.start).name();
        // If the series runs again, any of its later steps may begin.
        let steps = StepCounts { succeeded: slice.units.start, begun: u32::MAX };
        let notice = slice.launch.is_series().then_some(Notice::Steps(steps));
        let interruption = Interruption {
            fault: fault.clone().during(format!("{name} failed in region {region}")),
            may_have_written,
            damage: damage.unwrap_or(Damage::Repairable),
            is_suspect: is_first_failure,
            incident: incident.filter(|_| is_first_failure),
        };
        let outcome = WorkOutcome::Interrupted(Box::new(interruption));
        completions.push_back(Completion {
            job: slice.job,
            units: slice.units,
            outcome,
            notices: Vec::from_iter(notice),
        });
    }
}

/// What the damage to a dispatch is judged by: its slice, or each of the steps that it has of a series.
fn parts_of(dispatch: &AbortedDispatch) -> Vec<InterruptedSlice<'_>> {
    let &AbortedDispatch { ref slice, may_have_written, begun_end, .. } = dispatch;
    let Slice { launch, units, .. } = slice;
    if !launch.is_series() {
        let shape = &launch.shape;
        return vec![InterruptedSlice { shape, units: units.clone(), may_have_written }];
    }
    let part_of = |unit| {
        let shape = &launch.launch_of(unit).shape;
        let may_have_written = may_have_written && unit < begun_end;
        InterruptedSlice { shape, units: shape.all_units(), may_have_written }
    };
    units.clone().map(part_of).collect()
}
