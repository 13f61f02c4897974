//! Reconfiguration: choosing an image and a region, draining, loading. One swap runs at a time.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use bitstream_db::About;
use serde_json::json;

use super::catalog::Catalog;
use super::floor::Floor;
use super::jobs::Line;
use super::message::{Files, Mailbox, Message, Parcel};
use super::region::{self, Active, Region, State};
use super::ring::Ring;
use super::shelf::Shelf;
use crate::almaif::Accelerator;
use crate::boards::{Board, BoardError, Window};
use crate::device::{Fault, FaultKind};
use crate::guest;
use crate::trace::{self, Activity};

/// The pause before each further attempt at a load.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(100)];
/// An image in demand keeps its region for this many times as long as its swap took, and at least
/// for `SHORTEST_TURN`. That bounds both the time lost to loads and another image's wait.
const TURN_PER_LOAD: u32 = 4;
const SHORTEST_TURN: Duration = Duration::from_millis(20);

pub(super) struct Swapper {
    mailbox: Mailbox,
    shelf: Shelf,
    swap: Option<Swap>,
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
        Self { shelf: Shelf::new(board, mailbox.clone()), mailbox, swap: None }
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
            self.conclude(floor, Err(Fault::new(FaultKind::Failed, message)));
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

    pub(super) fn loaded(
        &mut self,
        floor: &mut Floor,
        region: usize,
        outcome: Result<Window, Fault>,
    ) {
        floor.regions[region] = Region::default();
        // A load that came back after its deadline only frees its region.
        if self.swap.as_ref().is_some_and(|swap| swap.region == region) {
            self.conclude(floor, outcome);
        }
    }

    /// Orders the image that each unserved line needs, and begins a swap for the oldest that is ready.
    fn plan(&mut self, floor: &mut Floor, catalog: &Arc<Catalog>) -> bool {
        let lines = floor.jobs.lines();
        let is_wanted = |parcel: Parcel| lines.iter().any(|line| line.contains(&parcel.image));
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
                |active: &Active| is_wanted(active.parcel) && Instant::now() < active.turn_ends;
            if self.swap.is_none()
                && floor.jobs.head(line).is_some_and(|head| head.behind.is_none())
                && !floor.regions[region].active().is_some_and(has_turn)
                && let Some(files) = self.shelf.take(parcel, is_wanted)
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
        is_wanted: impl Fn(Parcel) -> bool,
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
                active.is_some_and(|active| is_wanted(active.parcel)),
                active.is_some(),
                active.is_none_or(|active| active.parcel.bitstream != parcel.bitstream),
                !floor.regions[index].is_idle(),
                active.map(|active| active.ring.free_since),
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
        let old = floor.regions[swap.region].take_active();
        let begun = match old {
            // Other firmware for the same logic needs only a reset.
            Some(old) if old.parcel.bitstream == swap.parcel.bitstream => Ok(Some(old.window)),
            _ => (old.map_or(Ok(()), |old| old.ring.reset()).map_err(Fault::from))
                .and_then(|()| begin_load(floor, catalog, swap, self.mailbox.clone()))
                .map(|()| None),
        };
        let Some(outcome) = begun.transpose() else { return false };
        self.conclude(floor, outcome);
        true
    }

    /// Ends the swap: starts the accelerator, or fails the launches that were waiting for it.
    fn conclude(&mut self, floor: &mut Floor, loaded: Result<Window, Fault>) {
        let (Some(swap), Some(catalog)) = (self.swap.take(), floor.site.catalog.get()) else {
            return;
        };
        let Swap { region: index, parcel, files, load_began } = swap;
        let (name, board) = (catalog.images()[parcel.image].name.clone(), &floor.site.board);
        let started = loaded.and_then(|window| {
            let stamp = region::check_stamp(&**board, index, floor.regions[index].stamp)?;
            let accelerator = Accelerator::start(board.clone(), index, window, &files.firmware)?;
            if let Some(id) = catalog.images()[parcel.image].about.properties.get(About::IMAGE_ID) {
                accelerator.check_image(id)?;
            }
            let ring = Ring::new(index, name.clone(), accelerator, floor.site.slice_items);
            let turn = load_began.map_or(Duration::ZERO, |began| began.elapsed() * TURN_PER_LOAD);
            let active = Active {
                parcel,
                window,
                ring,
                turn_ends: Instant::now() + turn.max(SHORTEST_TURN),
            };
            Ok(Region { state: State::Active(Box::new(active)), stamp: Some(stamp) })
        });
        match started {
            Ok(region) => floor.regions[index] = region,
            Err(fault) => {
                refuse_those_needing(
                    floor,
                    parcel,
                    &fault.during(format!("cannot load image {name} into region {index}")),
                );
            }
        }
    }
}

fn is_served(floor: &Floor, line: &Line) -> bool {
    !floor.is_being_wiped()
        && floor
            .regions
            .iter()
            .filter_map(Region::active)
            .any(|active| line.contains(&active.parcel.image))
}

fn refuse_those_needing(floor: &mut Floor, parcel: Parcel, fault: &Fault) {
    for line in floor.jobs.lines() {
        if line.contains(&parcel.image) && !is_served(floor, &line) {
            floor.jobs.refuse_line(&line, fault);
        }
    }
}

/// Loads on a thread of its own, since a load may never return. It ends in `Message::Loaded`.
fn begin_load(
    floor: &mut Floor,
    catalog: &Catalog,
    swap: &Swap,
    mailbox: Mailbox,
) -> Result<(), Fault> {
    if !floor.site.board.info().load_keeps_memory {
        floor.memory.evict_all()?;
    }
    let (site, region, files) = (floor.site.clone(), swap.region, swap.files.clone());
    let image = &catalog.images()[swap.parcel.image];
    let (name, version) = (image.name.clone(), image.version.clone());
    let load = move || {
        let start = Instant::now();
        let outcome = guest::contain(|| load_with_retries(&*site.board, region, &files.bitstream))
            .map_err(Fault::bug)
            .flatten();
        log::info!(
            "board {}: the load of {name} {version} into region {region} took {:?}",
            site.number,
            start.elapsed()
        );
        trace::record(
            site.number,
            Activity::Load { region },
            &name,
            start..Instant::now(),
            || json!({ "region": region, "version": version, "bytes": files.bitstream.len(), "ok": outcome.is_ok() }),
        );
        let _ = mailbox.send(Message::Loaded { region, outcome });
    };
    guest::spawn("load", load).map_err(Fault::no_thread)?;
    floor.regions[region] = Region { state: State::Loading, stamp: None };
    Ok(())
}

fn load_with_retries(board: &dyn Board, region: usize, bitstream: &[u8]) -> Result<Window, Fault> {
    for pause in RETRY_PAUSES {
        match board.load(region, bitstream) {
            Err(error @ BoardError::Failed(_)) => {
                log::info!("a load into region {region} failed: {error}; trying again")
            }
            outcome => return Ok(outcome?),
        }
        thread::sleep(pause);
    }
    Ok(board.load(region, bitstream)?)
}
