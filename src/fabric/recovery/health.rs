//! Which regions and bitstreams have been failing, and whether the board is there at all.

use std::sync::Arc;
use std::time::{Duration, Instant};

use almacl_device::Fault;

use crate::fabric::bitstream::{Bitstream, BitstreamKey};

/// The pause between probes for a lost board. It doubles after each load that fails there.
const SHORTEST_PROBE_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PROBE_PAUSE: Duration = Duration::from_secs(10);

pub struct Health {
    /// For each region: its failures since a launch last succeeded there.
    failures: Vec<u8>,
    quarantines: Vec<Quarantine>,
    outage: Option<Outage>,
}

/// What must not be used for a while.
#[derive(Clone)]
pub enum Quarantined {
    Region(usize),
    BitstreamInRegion(Arc<Bitstream>, usize),
    Bitstream(Arc<Bitstream>),
}

struct Quarantine {
    what: Quarantined,
    until: Instant,
    why: Fault,
}

/// The load with which to find out whether a lost board works again.
#[derive(Clone)]
pub struct Probe {
    pub region: usize,
    pub key: BitstreamKey,
}

/// The board counts as lost until a load succeeds.
struct Outage {
    why: Fault,
    probe: Probe,
    next_probe: Instant,
    pause: Duration,
}

impl Health {
    pub fn new(regions: usize) -> Self {
        Self { failures: vec![0; regions], quarantines: Vec::new(), outage: None }
    }

    /// Counts a failure of a region. Returns how many it has now had in a row.
    pub fn note_failure(&mut self, region: usize) -> u8 {
        self.failures[region] = self.failures[region].saturating_add(1);
        self.failures[region]
    }

    pub fn clear_failures(&mut self, region: usize) {
        self.failures[region] = 0;
    }

    pub fn quarantine(&mut self, what: Quarantined, why: Fault, now: Instant, time: Duration) {
        self.quarantines.retain(|quarantine| quarantine.until > now);
        self.quarantines.push(Quarantine { what, until: now + time, why });
    }

    /// Why `bitstream` may not be used in a region now. Without a bitstream, why none may.
    pub fn objection(
        &self,
        region: usize,
        bitstream: Option<&Bitstream>,
        now: Instant,
    ) -> Option<&Fault> {
        let applies = |what: &Quarantined| match what {
            Quarantined::Region(own) => *own == region,
            Quarantined::BitstreamInRegion(own, own_region) => {
                *own_region == region && bitstream == Some(own)
            }
            Quarantined::Bitstream(own) => bitstream == Some(own),
        };
        let found = self.quarantines.iter().find(|it| it.until > now && applies(&it.what));
        found.map(|quarantine| &quarantine.why)
    }

    /// Why the board counts as lost, if it does.
    pub fn outage(&self) -> Option<&Fault> {
        self.outage.as_ref().map(|outage| &outage.why)
    }

    pub fn begin_outage(&mut self, why: &Fault, probe: Probe, now: Instant) {
        if self.outage.is_none() {
            let (why, pause) = (why.clone(), SHORTEST_PROBE_PAUSE);
            self.outage = Some(Outage { why, probe, next_probe: now, pause });
        }
    }

    /// Returns whether there was an outage.
    pub fn end_outage(&mut self) -> bool {
        self.outage.take().is_some()
    }

    pub fn next_probe(&self) -> Option<Instant> {
        self.outage.as_ref().map(|outage| outage.next_probe)
    }

    /// The probe for a lost board, if it is time for one.
    pub fn take_due_probe(&mut self, now: Instant) -> Option<Probe> {
        let outage = self.outage.as_mut().filter(|outage| outage.next_probe <= now)?;
        outage.next_probe = now + SHORTEST_PROBE_PAUSE;
        Some(outage.probe.clone())
    }

    /// Lengthens the pause before the next probe, after one has failed.
    pub fn back_off(&mut self, now: Instant) {
        if let Some(outage) = &mut self.outage {
            outage.next_probe = now + outage.pause;
            outage.pause = LONGEST_PROBE_PAUSE.min(2 * outage.pause);
        }
    }
}
