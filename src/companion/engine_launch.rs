//! A launch or a series of them, as the runtime holds it.

use std::any::Any;
use std::sync::Arc;

use almacl_device::{Command, Joiner, MAX_STEP_ITEMS};

use super::engine::{Engine, Work};
use super::launch::Launch;

pub(super) struct EngineLaunch {
    engine: Arc<Engine>,
    work: Work,
}

struct SeriesJoiner(Arc<Engine>);

impl EngineLaunch {
    pub(super) fn new(engine: Arc<Engine>, launch: Launch) -> Self {
        Self { engine, work: Work::Launch(Arc::new(launch)) }
    }
}

impl almacl_device::Launch for EngineLaunch {
    fn submit(&self, command: Command<()>) {
        self.engine.submit(command.map_work(|()| self.work.clone()));
    }

    fn joiner(&self) -> Option<Arc<dyn Joiner>> {
        let can_begin = !self.engine.device.driver.is_serial() && as_step(self).is_some();
        can_begin.then(|| Arc::new(SeriesJoiner(self.engine.clone())) as _)
    }
}

impl Joiner for SeriesJoiner {
    fn accepts(&self, step: &dyn almacl_device::Launch) -> bool {
        as_step(step).is_some()
    }

    fn join(&self, steps: &[&dyn almacl_device::Launch]) -> Arc<dyn almacl_device::Launch> {
        let steps = steps.iter().map(|&step| as_step(step).expect("a step has been accepted"));
        let work = Work::Series(steps.cloned().collect());
        Arc::new(EngineLaunch { engine: self.0.clone(), work })
    }
}

/// The launch behind one that is short enough to be a step.
fn as_step(launch: &dyn almacl_device::Launch) -> Option<&Arc<Launch>> {
    let launch: &dyn Any = launch;
    let Work::Launch(launch) = &launch.downcast_ref::<EngineLaunch>()?.work else { return None };
    let items = launch.range.global.into_iter().fold(1, u64::saturating_mul);
    (items <= MAX_STEP_ITEMS).then_some(launch)
}
