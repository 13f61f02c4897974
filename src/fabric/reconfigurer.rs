//! Reconfiguration: deciding when, draining, loading. One swap runs at a time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use almacl_device::{Fault, FaultKind, Share};
use almacl_kernels::Kernel;

use super::cache::BitstreamCache;
use super::catalog::{Catalog, ImageId};
use super::context::BoardContext;
use super::health::HEARTBEAT;
use super::incidents::Incident;
use super::loader;
use super::message::{BitstreamKey, Files, Mailbox};
use super::placement::{Choice, demand_for};
use super::policy::Protect;
use super::region::{Active, Region, State};
use super::ring::Ring;
use super::run_queue::QueueId;
use super::scheduler::Scheduler;
use crate::boards::Window;
use crate::fabric::work::Launch;

/// An image in demand keeps its region for this many times as long as its swap took, and at least
/// for `SHORTEST_TURN`. That bounds both the time lost to loads and another image's wait.
const TURN_PER_LOAD: u32 = 4;
const SHORTEST_TURN: Duration = Duration::from_millis(20);
/// An image that would not load is not tried in that region for this many times as long as that took.
const ASIDE_PER_LOAD: u32 = 10;
const SHORTEST_ASIDE: Duration = Duration::from_secs(2);

pub(super) struct Reconfigurer {
    mailbox: Arc<Mailbox>,
    shelf: BitstreamCache,
    swap: Option<Swap>,
    /// Where each image that has only been expected is meant to go. Its file may fit no other region.
    expected: Vec<(ImageId, usize)>,
    /// Launches that are sure to come. Their images are loaded while there are empty regions.
    pub foreseen: VecDeque<Arc<Launch>>,
    is_claiming: bool,
    pub keeps_memory: bool,
}

struct Swap {
    region: usize,
    parcel: BitstreamKey,
    files: Arc<Files>,
    share: Option<Arc<Share>>,
    /// `None` while the regions drain.
    load_began: Option<Instant>,
}

impl Reconfigurer {
    pub(super) fn new(site: &BoardContext, mailbox: Arc<Mailbox>) -> Self {
        let (shelf, keeps_memory) = (
            BitstreamCache::new(site.number, mailbox.clone()),
            site.board.info().load_keeps_memory,
        );
        Self {
            shelf,
            mailbox,
            swap: None,
            expected: Vec::new(),
            foreseen: VecDeque::new(),
            is_claiming: false,
            keeps_memory,
        }
    }

    /// Whether a region may be given launches.
    pub(super) fn leaves_open(&self, region: usize) -> bool {
        self.swap.as_ref().is_none_or(|swap| swap.region != region && self.keeps_memory)
    }

    pub(super) fn is_draining(&self) -> bool {
        self.swap.as_ref().is_some_and(|swap| swap.load_began.is_none())
    }

    /// Whether `advance` might do something, other than at the end of a load.
    pub(super) fn has_work(&self, floor: &Scheduler) -> bool {
        let mut lines = 0..floor.jobs.lines.len();
        match self.swap {
            Some(_) => {
                (self.is_draining() && self.is_drained(floor))
                    || lines.any(|line| floor.is_for_cpu(line))
            }
            None => floor.jobs.has_backlog() && lines.any(|line| floor.is_unserved(line)),
        }
    }

    /// How soon the load under way runs out of time, or it is time to look for a lost board.
    pub(super) fn patience(&self, floor: &Scheduler) -> Option<Duration> {
        match &self.swap {
            Some(swap) => {
                Some(floor.site.load_timeout().saturating_sub(swap.load_began?.elapsed()))
            }
            None => Some(floor.health.outage.as_ref()?.next_look - Instant::now()),
        }
    }

    /// Moves reconfiguration on. Returns whether that may have let other work move too.
    pub(super) fn advance(&mut self, floor: &mut Scheduler) -> bool {
        let Some(catalog) = floor.site.catalog.get().cloned() else { return false };
        let is_due = self.patience(floor).is_some_and(|left| left.is_zero());
        let overdue = self.swap.as_ref().filter(|_| is_due).map(|swap| swap.region);
        let has_timed_out = overdue.is_some();
        if let Some(region) = overdue {
            floor.regions[region].state = State::Stuck;
            let limit = floor.site.load_timeout().as_millis();
            let message =
                format!("it took more than {limit} ms (the board option load-timeout-ms)");
            self.conclude(floor, Err(Fault::new(FaultKind::Failed, message)), Vec::new());
        } else if is_due {
            self.look_for_board(floor, &catalog);
        }
        let has_refused = self.plan(floor, &catalog);
        self.load_foreseen(floor, &catalog);
        self.load_once_drained(floor, &catalog) || has_refused || has_timed_out
    }

    /// Starts to fetch the image that a launch of this kernel would most likely get.
    pub(super) fn expect(&mut self, floor: &Scheduler, kernel: &Arc<Kernel>) {
        let Some(catalog) = floor.site.catalog.get() else { return };
        let images = catalog.likeliest(kernel);
        let loaded = floor.regions.iter().flat_map(Region::rings).map(|ring| ring.image);
        let coming = Vec::from_iter(
            self.expected
                .iter()
                .copied()
                .chain(self.swap.iter().map(|swap| (swap.parcel.image, swap.region))),
        );
        if loaded.chain(coming.iter().map(|&(image, _)| image)).any(|image| images.contains(&image))
        {
            return;
        }
        let spoken_for = Vec::from_iter(coming.iter().map(|&(_, region)| region));
        let choice =
            Choice { floor, catalog, shelf: &self.shelf, ready: &[], spoken_for: &spoken_for };
        if let Some((region, parcel)) = choice.best(images, kernel) {
            self.expected.push((parcel.image, region));
            // The launch will try again, and say what is wrong.
            let _ = self.shelf.order(catalog, parcel);
        }
    }

    pub(super) fn fetched(
        &mut self,
        floor: &mut Scheduler,
        parcel: BitstreamKey,
        files: Result<Files, Fault>,
    ) {
        if let Err(fault) = self.shelf.receive(
            parcel,
            files,
            demand_for(floor, parcel.image) > 0
                || floor.health.outage.is_some()
                || !self.foreseen.is_empty(),
        ) {
            fail(floor, parcel, &fault);
        }
    }

    /// If another process has kept the board, the launches that wait fail. Later ones try again.
    pub(super) fn claimed(&mut self, floor: &mut Scheduler, outcome: Result<(), Fault>) {
        self.is_claiming = false;
        if let Err(fault) = outcome {
            floor.load_time = None;
            floor.jobs.ready_lines().into_iter().for_each(|line| {
                if !floor.is_for_cpu(line) {
                    floor.refuse_line(line, &fault)
                }
            });
        }
    }

    pub(super) fn loaded(
        &mut self,
        floor: &mut Scheduler,
        region: usize,
        outcome: Result<Vec<Window>, Fault>,
    ) {
        floor.regions[region] = Region::default();
        // A load that came back after its deadline only frees its region.
        if let Some(swap) = self.swap.as_ref().filter(|swap| swap.region == region) {
            floor.load_time = swap.load_began.map(|began| began.elapsed());
            self.conclude(floor, outcome, Vec::new());
        }
    }

    /// Orders the image that each line lacks, and begins a swap for the first that can have one. Lines
    /// that could run now come first. Returns whether any launch has been refused.
    fn plan(&mut self, floor: &mut Scheduler, catalog: &Arc<Catalog>) -> bool {
        let ready = floor.jobs.ready_lines();
        let is_later = |line: &QueueId| {
            floor.load_time.is_some() && !ready.contains(line) && floor.is_unserved(*line)
        };
        let mut later = Vec::from_iter((0..floor.jobs.lines.len()).filter(is_later));
        later.sort_by_key(|&line| floor.jobs.lines[line].since);
        let mut spoken_for = Vec::from_iter(self.swap.iter().map(|swap| swap.region));
        let mut has_refused = false;
        for line in ready.iter().copied().chain(later) {
            if let Err(fault) = self.plan_line(floor, catalog, (line, &ready), &mut spoken_for) {
                has_refused |= ready.contains(&line);
                floor.load_time = None;
                if floor.is_unserved(line) {
                    floor.refuse_line(line, &fault);
                }
            }
        }
        has_refused
    }

    fn plan_line(
        &mut self,
        floor: &mut Scheduler,
        catalog: &Arc<Catalog>,
        (line, ready): (QueueId, &[QueueId]),
        spoken_for: &mut Vec<usize>,
    ) -> Result<(), Fault> {
        let head = floor.jobs.head(line);
        let (floor, waiting) = (&*floor, &floor.jobs.lines[line]);
        if floor.is_for_cpu(line)
            || self.swap.as_ref().is_some_and(|swap| waiting.images.contains(&swap.parcel.image))
        {
            return Ok(());
        }
        let choice = Choice { floor, catalog, shelf: &self.shelf, ready, spoken_for };
        let (index, parcel) = if floor.is_unserved(line) {
            let nowhere = || {
                floor
                    .obstacle_to(line)
                    .unwrap_or_else(|| Fault::new(FaultKind::Failed, "it fits no region"))
            };
            choice.best(&waiting.images, &waiting.kernel).ok_or_else(nowhere)?
        } else if let Some(spare) = head.as_ref().and_then(|head| floor.spare_region(line, head)) {
            spare
        } else {
            return Ok(());
        };
        let region = &floor.regions[index];
        let may_take = match head {
            Some(head) if head.behind.is_none() => choice.may_displace(waiting, index),
            // Loading ahead must hold nobody up.
            _ => {
                self.keeps_memory
                    && floor.load_time.is_some()
                    && !spoken_for.contains(&index)
                    && region.is_idle()
                    && region.rings().iter().all(|ring| demand_for(floor, ring.image) == 0)
            }
        };
        spoken_for.push(index);
        self.shelf.order(catalog, parcel)?;
        if !floor.site.is_claimed() && !self.is_claiming {
            loader::claim(floor.site.clone(), self.mailbox.clone())?;
            self.is_claiming = true;
        }
        if may_take && floor.site.is_claimed() {
            self.begin(floor, (index, parcel), waiting.share.clone());
        }
        Ok(())
    }

    /// Does nothing until the parcel is here, and the swap before has ended.
    fn begin(
        &mut self,
        floor: &Scheduler,
        (region, parcel): (usize, BitstreamKey),
        share: Option<Arc<Share>>,
    ) {
        if self.swap.is_none() {
            let files = self.shelf.take(parcel, |held| demand_for(floor, held.image) > 0);
            self.swap = files.map(|files| Swap { region, parcel, files, share, load_began: None });
        }
    }

    fn load_foreseen(&mut self, floor: &Scheduler, catalog: &Arc<Catalog>) {
        while let Some(launch) = self.foreseen.front().filter(|_| self.swap.is_none()) {
            if launch.images.is_empty()
                || floor
                    .regions
                    .iter()
                    .flat_map(Region::rings)
                    .any(|ring| launch.images.contains(&ring.image))
            {
                self.foreseen.pop_front();
                continue;
            }
            // Real work plans its own loads, and a card is not taken for what may never run.
            let is_free =
                !floor.jobs.has_backlog() && floor.load_time.is_some() && floor.site.is_claimed();
            let choice = Choice { floor, catalog, shelf: &self.shelf, ready: &[], spoken_for: &[] };
            let place = choice
                .best(&launch.images, &launch.kernel)
                .filter(|&(region, _)| is_free && floor.regions[region].active().is_none());
            return match place.filter(|&(_, parcel)| self.shelf.order(catalog, parcel).is_ok()) {
                Some(place) => self.begin(floor, place, None),
                None => self.foreseen.clear(),
            };
        }
    }

    /// The heartbeat of a lost board. Once it answers, only a load shows that it works.
    fn look_for_board(&mut self, floor: &mut Scheduler, catalog: &Arc<Catalog>) {
        let Some(outage) = &mut floor.health.outage else { return };
        outage.next_look = Instant::now() + HEARTBEAT;
        let (region, parcel) = outage.probe;
        let is_free =
            !floor.regions.iter().any(Region::is_loading) && !almacl_host::guest::is_exiting();
        if is_free
            && floor.site.board.stamp(region).is_ok()
            && self.shelf.order(catalog, parcel).is_ok()
        {
            self.begin(floor, (region, parcel), None);
        }
    }

    fn is_drained(&self, floor: &Scheduler) -> bool {
        let mut regions = floor.regions.iter().enumerate();
        (self.keeps_memory || !floor.has_trips_on_board())
            && regions.all(|(index, region)| region.is_idle() || self.leaves_open(index))
    }

    /// Returns whether that has let other work move.
    fn load_once_drained(&mut self, floor: &mut Scheduler, catalog: &Catalog) -> bool {
        let is_due = self.is_draining() && self.is_drained(floor);
        let Some(swap) = self.swap.as_mut().filter(|_| is_due) else { return false };
        // What has happened to the board while it was idle would not show after the load.
        let _ = floor.audit();
        swap.load_began = Some(Instant::now());
        floor.mark_busy(swap.region, false);
        let (outcome, running) = match floor.regions[swap.region].take_active() {
            // Other firmware for the same logic needs only a reset.
            Some(old) if old.parcel.bitstream == swap.parcel.bitstream => {
                (Ok(old.windows), old.rings)
            }
            old => match begin_load(floor, catalog, swap, old.as_deref(), &self.mailbox) {
                Ok(()) => return true,
                Err(fault) => (Err(fault), Vec::new()),
            },
        };
        self.conclude(floor, outcome, running);
        true
    }

    /// Ends the swap: starts the image's accelerators, or fails the launches that were waiting for it.
    /// Of the `running` ones, those that the image does not name go on as they are.
    fn conclude(
        &mut self,
        floor: &mut Scheduler,
        loaded: Result<Vec<Window>, Fault>,
        running: Vec<Ring>,
    ) {
        let (Some(swap), Some(catalog)) = (self.swap.take(), floor.site.catalog.get()) else {
            return;
        };
        let Swap { region: index, parcel, files, load_began, .. } = swap;
        let took = load_began.map_or(Duration::ZERO, |began| began.elapsed());
        self.expected.retain(|&(image, _)| image != parcel.image);
        let (image, site, mut rings) = (&catalog.images()[parcel.image], &floor.site, running);
        let started = loaded.and_then(|windows| {
            let stamp = floor.regions[index].confirm(site, index)?;
            for (place, accelerator) in
                loader::start_accelerators(site, index, &windows, (image, &files.firmware))?
            {
                rings.retain(|ring| ring.id.1 != place);
                rings.push(Ring::new(
                    site,
                    ((index, place), &windows[place]),
                    (parcel.image, image),
                    accelerator,
                ));
            }
            let mut common_banks = windows[rings[0].id.1].banks.clone();
            common_banks
                .retain(|bank| rings.iter().all(|ring| windows[ring.id.1].banks.contains(bank)));
            let (turn, now) = ((took * TURN_PER_LOAD).max(SHORTEST_TURN), Instant::now());
            let active =
                Active { parcel, windows, rings, common_banks, turn: (turn, now), quiet: (0, now) };
            Ok(Region { state: State::Active(Box::new(active)), stamp: Some(stamp), vouched: None })
        });
        match started {
            Ok(region) => {
                floor.regions[index] = region;
                if floor.health.outage.take().is_some() {
                    floor
                        .jobs
                        .lines
                        .iter_mut()
                        .for_each(|line| line.has_warned_of_fallback &= line.images.is_empty());
                    let job = floor
                        .jobs
                        .ready_lines()
                        .first()
                        .and_then(|&line| floor.jobs.head(line))
                        .map(|head| head.id);
                    floor.report(
                        job,
                        Incident::Return,
                        "the board is back, and work returns to it".to_owned(),
                    );
                }
            }
            Err(fault) => {
                let fault =
                    fault.during(format!("cannot load image {} into region {index}", image.name));
                give_way(floor, (index, parcel), took, fault);
            }
        }
    }
}

fn begin_load(
    floor: &mut Scheduler,
    catalog: &Catalog,
    swap: &Swap,
    old: Option<&Active>,
    mailbox: &Arc<Mailbox>,
) -> Result<(), Fault> {
    old.map_or(Ok(()), Active::reset)?;
    if !floor.site.board.info().load_keeps_memory {
        floor.memory.evict_all()?;
    }
    let image = &catalog.images()[swap.parcel.image];
    loader::load(
        floor.site.clone(),
        swap.region,
        (image, swap.share.as_ref().map(|share| &*share.user)),
        swap.files.clone(),
        mailbox.clone(),
    )?;
    floor.loads += 1;
    floor.regions[swap.region] = Region { state: State::Loading, ..Region::default() };
    Ok(())
}

/// Refuses the launches that could run now but for this parcel.
fn fail(floor: &mut Scheduler, parcel: BitstreamKey, fault: &Fault) {
    floor.load_time = None;
    floor.health.back_off();
    for line in floor.jobs.ready_lines() {
        if floor.jobs.lines[line].images.contains(&parcel.image)
            && floor.is_unserved(line)
            && !floor.is_for_cpu(line)
        {
            floor.refuse_line(line, fault);
        }
    }
}

/// A load that may succeed another time leaves its launches to other regions and to the CPU.
fn give_way(
    floor: &mut Scheduler,
    (region, parcel): (usize, BitstreamKey),
    took: Duration,
    fault: Fault,
) {
    if floor.site.policy.protect == Protect::None || fault.kind == FaultKind::Refused {
        return fail(floor, parcel, &fault);
    }
    let mut lines = floor.jobs.ready_lines().into_iter();
    let waiting = lines.find(|&line| floor.jobs.lines[line].images.contains(&parcel.image));
    let job = waiting.and_then(|line| floor.jobs.head(line)).map(|head| head.id);
    if floor.health.outage.is_some() || fault.kind == FaultKind::BoardLost {
        // A board whose only region was being loaded has nothing else to show its loss by.
        if floor.health.outage.is_none() && !floor.is_in_use() {
            floor.report(job, Incident::Loss, fault.to_string());
        }
        floor.lose_board(&fault);
        floor.health.begin_outage(&fault, (region, parcel));
        fail(floor, parcel, &fault);
    } else {
        floor.load_time = None;
        floor.set_aside(
            job,
            (Some(region), Some(parcel.image)),
            (took * ASIDE_PER_LOAD).max(SHORTEST_ASIDE),
            fault,
        );
    }
}
