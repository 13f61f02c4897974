//! Reconfiguration: choosing an image and a region, draining, loading. One swap runs at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::catalog::{Catalog, ImageId};
use super::floor::Floor;
use super::jobs::Line;
use super::loader;
use super::message::{Files, Mailbox, Parcel};
use super::region::{Active, Region, State};
use super::ring::Ring;
use super::shelf::Shelf;
use crate::boards::Window;
use crate::device::{Fault, FaultKind};

/// An image in demand keeps its region for this many times as long as its swap took, and at least
/// for `SHORTEST_TURN`. That bounds both the time lost to loads and another image's wait.
const TURN_PER_LOAD: u32 = 4;
const SHORTEST_TURN: Duration = Duration::from_millis(20);

pub(super) struct Swapper {
    mailbox: Mailbox,
    shelf: Shelf,
    swap: Option<Swap>,
    is_claiming: bool,
}

struct Swap {
    region: usize,
    parcel: Parcel,
    files: Arc<Files>,
    /// `None` while the regions drain.
    load_began: Option<Instant>,
}

impl Swapper {
    pub(super) fn new(board: usize, mailbox: Mailbox) -> Self {
        Self { shelf: Shelf::new(board, mailbox.clone()), mailbox, swap: None, is_claiming: false }
    }

    /// Whether a region may be given launches.
    pub(super) fn leaves_open(&self, region: usize, load_keeps_memory: bool) -> bool {
        self.swap.as_ref().is_none_or(|swap| swap.region != region && load_keeps_memory)
    }

    /// How soon the load under way runs out of time.
    pub(super) fn patience(&self, floor: &Floor) -> Option<Duration> {
        Some(floor.site.load_timeout.saturating_sub(self.swap.as_ref()?.load_began?.elapsed()))
    }

    /// Moves reconfiguration on. Returns whether that may have let other work move too.
    pub(super) fn advance(&mut self, floor: &mut Floor) -> bool {
        let Some(catalog) = floor.site.catalog.get().cloned() else { return false };
        if self.patience(floor).is_some_and(|left| left.is_zero()) {
            let limit = floor.site.load_timeout.as_millis();
            let message =
                format!("it took more than {limit} ms (the board option load-timeout-ms)");
            self.conclude(floor, Err(Fault::new(FaultKind::Failed, message)), Vec::new());
        }
        let has_refused = self.plan(floor, &catalog);
        self.load_once_drained(floor, &catalog) || has_refused
    }

    pub(super) fn fetched(
        &mut self,
        floor: &mut Floor,
        parcel: Parcel,
        files: Result<Files, Fault>,
    ) {
        if let Err(fault) = self.shelf.receive(parcel, files) {
            refuse_those_needing(floor, parcel, &fault);
        }
    }

    /// If another process has kept the board, the launches that wait fail. Later ones try again.
    pub(super) fn claimed(&mut self, floor: &mut Floor, outcome: Result<(), Fault>) {
        self.is_claiming = false;
        if let Err(fault) = outcome {
            floor.jobs.lines().iter().for_each(|line| floor.jobs.refuse_line(line, &fault));
        }
    }

    pub(super) fn loaded(
        &mut self,
        floor: &mut Floor,
        region: usize,
        outcome: Result<Vec<Window>, Fault>,
    ) {
        floor.regions[region] = Region::default();
        // A load that came back after its deadline only frees its region.
        if self.swap.as_ref().is_some_and(|swap| swap.region == region) {
            self.conclude(floor, outcome, Vec::new());
        }
    }

    /// Orders the image that each unserved line needs, and begins a swap for the oldest that is ready.
    fn plan(&mut self, floor: &mut Floor, catalog: &Arc<Catalog>) -> bool {
        let lines = floor.jobs.lines();
        let is_wanted = |image: ImageId| lines.iter().any(|line| line.contains(&image));
        let mut spoken_for: Vec<_> = self.swap.iter().map(|swap| swap.region).collect();
        let mut has_refused = false;
        for line in &lines {
            let is_coming =
                self.swap.as_ref().is_some_and(|swap| line.contains(&swap.parcel.image));
            if is_coming || is_served(floor, line) {
                continue;
            }
            let ordered = self.choose(floor, catalog, line, &spoken_for, is_wanted).and_then(
                |(region, parcel)| {
                    self.shelf.order(catalog, parcel)?;
                    if !floor.site.is_claimed() && !self.is_claiming {
                        loader::claim(floor.site.clone(), self.mailbox.clone())?;
                        self.is_claiming = true;
                    }
                    Ok((region, parcel))
                },
            );
            let (region, parcel) = match ordered {
                Ok(choice) => choice,
                Err(fault) => {
                    floor.jobs.refuse_line(line, &fault);
                    has_refused = true;
                    continue;
                }
            };
            spoken_for.push(region);
            let has_turn =
                |active: &Active| active.serves(is_wanted) && Instant::now() < active.turn_ends;
            if self.swap.is_none()
                && floor.site.is_claimed()
                && floor.jobs.head(line).is_some_and(|head| head.behind.is_none())
                && !floor.regions[region].active().is_some_and(has_turn)
                && let Some(files) = self.shelf.take(parcel, |held| is_wanted(held.image))
            {
                self.swap = Some(Swap { region, parcel, files, load_began: None });
            }
        }
        has_refused
    }

    /// The cheapest place for one of a line's images.
    fn choose(
        &self,
        floor: &Floor,
        catalog: &Catalog,
        line: &Line,
        spoken_for: &[usize],
        is_wanted: impl Fn(ImageId) -> bool,
    ) -> Result<(usize, Parcel), Fault> {
        let is_stuck = |index: usize| {
            floor.regions[index].is_loading()
                && self.swap.as_ref().is_none_or(|swap| swap.region != index)
        };
        let regions = 0..floor.regions.len();
        let all_stuck = floor.is_being_wiped() && regions.clone().any(is_stuck);
        let places = regions.filter(|&index| !all_stuck && !is_stuck(index)).flat_map(|index| {
            line.iter().filter_map(move |&image| {
                Some((
                    index,
                    Parcel {
                        image,
                        bitstream: *catalog.images()[image].bitstream.for_region(index)?,
                    },
                ))
            })
        });
        let cost = |&(index, parcel): &(usize, Parcel)| {
            let active = floor.regions[index].active();
            (
                spoken_for.contains(&index),
                active.is_some_and(|active| active.serves(&is_wanted)),
                active.is_some(),
                active.is_none_or(|active| active.bitstream != parcel.bitstream),
                !floor.regions[index].is_idle(),
                floor.regions[index].rings().iter().map(|ring| ring.free_since).max(),
                !self.shelf.has_or_expects(parcel),
            )
        };
        (places.min_by_key(cost)).ok_or_else(|| {
            Fault::new(FaultKind::Failed, "an earlier load has not returned, and holds the region")
        })
    }

    /// Returns whether the swap has ended.
    fn load_once_drained(&mut self, floor: &mut Floor, catalog: &Catalog) -> bool {
        let keeps_memory = floor.site.board.info().load_keeps_memory;
        let is_drained = (floor.regions.iter().enumerate())
            .all(|(index, region)| region.is_idle() || self.leaves_open(index, keeps_memory));
        let Some(swap) = self.swap.as_mut().filter(|swap| is_drained && swap.load_began.is_none())
        else {
            return false;
        };
        swap.load_began = Some(Instant::now());
        floor.mark_busy(swap.region, false);
        let (outcome, running) = match floor.regions[swap.region].take_active() {
            // Other firmware for the same logic needs only a reset.
            Some(old) if old.bitstream == swap.parcel.bitstream => (Ok(old.windows), old.rings),
            old => match begin_load(floor, catalog, swap, old.as_deref(), &self.mailbox) {
                Ok(()) => return false,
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
        floor: &mut Floor,
        loaded: Result<Vec<Window>, Fault>,
        running: Vec<Ring>,
    ) {
        let (Some(swap), Some(catalog)) = (self.swap.take(), floor.site.catalog.get()) else {
            return;
        };
        let Swap { region: index, parcel, files, load_began } = swap;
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
            let turn = load_began.map_or(Duration::ZERO, |began| began.elapsed() * TURN_PER_LOAD);
            let turn_ends = Instant::now() + turn.max(SHORTEST_TURN);
            let active =
                Active { bitstream: parcel.bitstream, windows, rings, common_banks, turn_ends };
            Ok(Region { state: State::Active(Box::new(active)), stamp: Some(stamp) })
        });
        match started {
            Ok(region) => floor.regions[index] = region,
            Err(fault) => {
                let fault =
                    fault.during(format!("cannot load image {} into region {index}", image.name));
                refuse_those_needing(floor, parcel, &fault);
            }
        }
    }
}

fn begin_load(
    floor: &mut Floor,
    catalog: &Catalog,
    swap: &Swap,
    old: Option<&Active>,
    mailbox: &Mailbox,
) -> Result<(), Fault> {
    old.map_or(Ok(()), Active::reset)?;
    if !floor.site.board.info().load_keeps_memory {
        floor.memory.evict_all()?;
    }
    let image = &catalog.images()[swap.parcel.image];
    loader::load(floor.site.clone(), swap.region, image, swap.files.clone(), mailbox.clone())?;
    floor.regions[swap.region] = Region { state: State::Loading, stamp: None };
    Ok(())
}

fn is_served(floor: &Floor, line: &Line) -> bool {
    !floor.is_being_wiped()
        && floor
            .regions
            .iter()
            .filter_map(Region::active)
            .any(|active| active.serves(|image| line.contains(&image)))
}

fn refuse_those_needing(floor: &mut Floor, parcel: Parcel, fault: &Fault) {
    for line in floor.jobs.lines() {
        if line.contains(&parcel.image) && !is_served(floor, &line) {
            floor.jobs.refuse_line(&line, fault);
        }
    }
}
