//! A board's state at one moment, for its operator.

pub use almacl_device::{BoardState as Survey, RegionState as RegionSurvey};

use super::region::State;
use super::scheduler::Scheduler;

impl Scheduler {
    pub(super) fn survey(&self) -> Survey {
        let regions = self.regions.iter().enumerate().map(|(index, region)| {
            let running = region
                .rings()
                .iter()
                .find_map(|ring| ring.flights.front())
                .map(|flight| &self.jobs.lines[flight.order.line]);
            let state = match region.state {
                State::Loading => "loading",
                State::Stuck => "stuck",
                State::Empty if self.health.objection(index, None).is_some() => "set-aside",
                State::Empty => "empty",
                State::Active(_) if running.is_some() => "running",
                State::Active(_) => "idle",
            };
            RegionSurvey {
                state: state.to_owned(),
                image: region.rings().first().map(|ring| ring.image_name.to_string()),
                kernel: running.map(|line| line.kernel.description.name.clone()),
                user: running.and_then(|line| Some(line.share.as_ref()?.user.clone())),
            }
        });
        let (buffers, bytes_on_board) = self.memory.census();
        Survey {
            is_lost: self.health.outage.is_some(),
            regions: regions.collect(),
            queued: self.jobs.count(),
            ended: self.jobs.ended,
            loads: self.loads,
            buffers,
            bytes_on_board,
            incidents: self.incidents.counts(),
        }
    }
}
