//! Which regions and images have been failing, and whether the board is there at all.

use std::time::{Duration, Instant};

use almacl_device::Fault;

use super::catalog::ImageId;
use super::message::BitstreamKey;

/// Between looks for a lost board. It doubles after each load that fails there.
pub(super) const HEARTBEAT: Duration = Duration::from_millis(100);
const SLOWEST_HEARTBEAT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Health {
    /// For each region: its failures since a launch last succeeded there.
    strikes: Vec<(usize, u8)>,
    aside: Vec<Aside>,
    pub outage: Option<Outage>,
}

struct Aside {
    /// `None` stands for all.
    region: Option<usize>,
    image: Option<ImageId>,
    until: Instant,
    why: Fault,
}

/// The board is lost until a load succeeds again.
pub(super) struct Outage {
    pub why: Fault,
    /// What to try that with.
    pub probe: (usize, BitstreamKey),
    pub next_look: Instant,
    pause: Duration,
}

impl Health {
    /// Returns how many there now are.
    pub(super) fn strike(&mut self, region: usize) -> u8 {
        let count = self
            .strikes
            .iter()
            .find(|(own, _)| *own == region)
            .map_or(1, |(_, count)| count.saturating_add(1));
        self.clear_failures(region);
        self.strikes.push((region, count));
        count
    }

    pub(super) fn clear_failures(&mut self, region: usize) {
        self.strikes.retain(|(own, _)| *own != region);
    }

    pub(super) fn set_aside(
        &mut self,
        region: Option<usize>,
        image: Option<ImageId>,
        time: Duration,
        why: Fault,
    ) {
        let now = Instant::now();
        self.aside.retain(|aside| aside.until > now);
        self.aside.push(Aside { region, image, until: now + time, why });
    }

    /// Why an image may not go in a region now. Without an image, why none may.
    pub(super) fn objection(&self, region: usize, image: Option<ImageId>) -> Option<&Fault> {
        let applies = |aside: &&Aside| {
            aside.region.is_none_or(|own| own == region)
                && (aside.image.is_none() || aside.image == image)
                && aside.until > Instant::now()
        };
        self.aside.iter().find(applies).map(|aside| &aside.why)
    }

    pub(super) fn begin_outage(&mut self, why: &Fault, probe: (usize, BitstreamKey)) {
        self.outage.get_or_insert_with(|| Outage {
            why: why.clone(),
            probe,
            next_look: Instant::now(),
            pause: HEARTBEAT,
        });
    }

    pub(super) fn back_off(&mut self) {
        if let Some(outage) = &mut self.outage {
            (outage.next_look, outage.pause) =
                (Instant::now() + outage.pause, SLOWEST_HEARTBEAT.min(2 * outage.pause));
        }
    }
}
