//! A launch that has been checked, as the runtime holds it, and which of those can form a series.

use std::any::Any;
use std::sync::Arc;

use almacl_device::{Command, Fault, FaultKind, Joiner, Launch, MAX_STEP_ITEMS};

use super::engine_lock::EngineLock;
use super::kernel::board_kernel::{BitstreamSet, Resolution};
use super::kernel::plan::LaunchPlan;
use super::kernel::series::plan_series;
use super::manager_queue::ManagerRequest;
use super::message::Message;
use super::sched::job::Work;

struct PreparedLaunch {
    engine: Arc<EngineLock>,
    plan: Arc<LaunchPlan>,
}

/// Joins the launches that would be scheduled alike, whatever their kernels.
struct SeriesJoiner {
    engine: Arc<EngineLock>,
    bitstreams: BitstreamSet,
    has_cpu_implementation: bool,
}

/// Refuses a launch that has no bitstream, unless one is being built or the CPU may run it instead.
pub fn prepare(engine: &Arc<EngineLock>, plan: Arc<LaunchPlan>) -> Result<Arc<dyn Launch>, Fault> {
    let policy = &engine.context().policy;
    if let Resolution { why_none: Some(why), is_being_built: false, .. } = &*plan.resolve()
        && (why.kind == FaultKind::NoBitstream || !policy.may_use_cpu(&plan.kernel))
    {
        let is_named = why.message.contains(plan.name());
        let why = Fault::clone(why);
        return Err(if is_named { why } else { why.during(format!("cannot run {}", plan.name())) });
    }
    Ok(Arc::new(PreparedLaunch { engine: engine.clone(), plan }))
}

impl Launch for PreparedLaunch {
    fn submit(&self, command: Command<()>) {
        self.engine.post(Message::Submit(command.map_work(|()| Work::Launch(self.plan.clone()))));
    }

    fn preload(&self, is_first: bool) {
        self.engine.ask_manager(ManagerRequest::Preload { launch: self.plan.clone(), is_first });
    }

    fn joiner(&self) -> Option<Arc<dyn Joiner>> {
        if !self.engine.context().runs_series() || !can_be_step(&self.plan) {
            return None;
        }
        let bitstreams =
            Some(self.plan.resolve().bitstreams.clone()).filter(|it| !it.is_empty())?;
        Some(Arc::new(SeriesJoiner {
            engine: self.engine.clone(),
            bitstreams,
            has_cpu_implementation: self.plan.kernel.has_cpu_implementation,
        }))
    }
}

impl Joiner for SeriesJoiner {
    fn accepts(&self, step: &dyn Launch) -> bool {
        plan_of(step).is_some_and(|plan| {
            can_be_step(plan)
                && plan.kernel.has_cpu_implementation == self.has_cpu_implementation
                && plan.resolve().bitstreams == self.bitstreams
        })
    }

    fn join(&self, steps: &[&dyn Launch]) -> Arc<dyn Launch> {
        let plans = steps.iter().map(|&step| plan_of(step).expect("a step has been accepted"));
        Arc::new(PreparedLaunch { engine: self.engine.clone(), plan: plan_series(plans) })
    }
}

fn plan_of(launch: &dyn Launch) -> Option<&Arc<LaunchPlan>> {
    let launch: &dyn Any = launch;
    Some(&launch.downcast_ref::<PreparedLaunch>()?.plan)
}

fn can_be_step(plan: &LaunchPlan) -> bool {
    plan.shape.items_in(&plan.shape.all_units()) <= MAX_STEP_ITEMS && !plan.prints()
}
