//! A launch that has been checked, as the runtime holds it.

use std::sync::Arc;

use almacl_device::{Command, Fault, FaultKind, Launch};

use super::engine_lock::EngineLock;
use super::kernel::board_kernel::Resolution;
use super::kernel::plan::LaunchPlan;
use super::manager_queue::ManagerRequest;
use super::message::Message;
use super::policy::Policy;
use super::sched::job::Work;

struct PreparedLaunch {
    engine: Arc<EngineLock>,
    plan: Arc<LaunchPlan>,
}

/// Refuses a launch that has no bitstream, unless one is being built or the CPU may run it instead.
pub fn prepare(
    engine: &Arc<EngineLock>,
    policy: &Policy,
    plan: Arc<LaunchPlan>,
) -> Result<Arc<dyn Launch>, Fault> {
    if let Resolution { why_none: Some(why), is_being_built: false, .. } = &*plan.resolve()
        && (why.kind == FaultKind::NoBitstream || !policy.may_use_cpu(&plan.kernel))
    {
        return Err(Fault::clone(why));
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
}
