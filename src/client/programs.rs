//! The compiled kernels of a daemon's board. They are compiled in this process, and the daemon gets their IR.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use almacl_compiler::launch::NdRange;
use almacl_compiler::verilog::Target;
use almacl_compiler::{Program, ir};
use almacl_device::{Argument, BufferAccess, Caller, Command, Fault, FaultKind, Launch};
use almacl_protocol::{KernelHandle, MAX_KERNEL_SIZE};

use super::link::Link;
use super::offers::Offers;
use super::tracker::Message;
use super::work::{CompiledLaunch, KernelDefinition, Work};
use crate::board_compiler::{ProgramRunner, RunnableKernel, RunnableProgram};
use crate::library::{self, Library, PublishedPrograms};

static NEXT_HANDLE: AtomicU64 = AtomicU64::new(0);

pub(super) struct RemoteRunner {
    /// It is set once the device has been started.
    pub link: Arc<OnceLock<Arc<Link>>>,
    pub offers: Arc<Offers>,
    pub target: Option<Target>,
    /// This process's own databases, and the daemon's board as they see it.
    pub library: Arc<Library>,
    pub board: library::Target,
    pub programs: OnceLock<Option<Arc<PublishedPrograms>>>,
}

/// The daemon keeps the program's kernels until this is dropped.
struct RemoteProgram {
    link: Arc<OnceLock<Arc<Link>>>,
    offers: Arc<Offers>,
    handle: u64,
}

struct RemoteKernel {
    program: Arc<RemoteProgram>,
    code: Arc<ir::Kernel>,
    /// It is made when it is first needed, since a program may create many kernels and launch few.
    definition: OnceLock<Result<Arc<KernelDefinition>, Fault>>,
}

struct PreparedLaunch {
    program: Arc<RemoteProgram>,
    launch: Arc<CompiledLaunch>,
}

impl ProgramRunner for RemoteRunner {
    fn add_program(&self) -> Arc<dyn RunnableProgram> {
        Arc::new(RemoteProgram {
            link: self.link.clone(),
            offers: self.offers.clone(),
            handle: NEXT_HANDLE.fetch_add(1, Relaxed),
        })
    }

    fn hardware_target(&self) -> Option<Target> {
        self.target
    }

    /// No request returns code, so these come from the client's own databases. A board without a target needs no
    /// tools for its images, and none are published for it.
    fn published_programs(&self) -> Option<Arc<PublishedPrograms>> {
        self.target?;
        self.programs.get_or_init(|| self.library.programs_for(&self.board)).clone()
    }
}

impl RunnableProgram for RemoteProgram {
    fn add_kernel(
        self: Arc<Self>,
        code: Arc<ir::Kernel>,
    ) -> Result<Arc<dyn RunnableKernel>, Fault> {
        Ok(Arc::new(RemoteKernel { program: self, code, definition: OnceLock::new() }))
    }
}

impl Drop for RemoteProgram {
    fn drop(&mut self) {
        if let Some(link) = self.link.get() {
            link.post_to_listener(Message::FreeProgram(self.handle));
        }
    }
}

impl RunnableKernel for RemoteKernel {
    fn prefetch(&self) {
        if let Some(link) = self.program.link.get()
            && let Ok(definition) = self.definition()
        {
            link.post(Message::Define(definition));
            link.advance(Caller::Driver);
        }
    }

    fn admit(
        &self,
        range: NdRange,
        arguments: &[Argument],
        accesses: &[BufferAccess],
    ) -> Result<Arc<dyn Launch>, Fault> {
        if self.program.link.get().is_none() {
            return Err(Fault::bug("the device has not been started".to_owned()));
        }
        let launch = CompiledLaunch {
            kernel: self.definition()?,
            range,
            arguments: arguments.to_vec(),
            accesses: accesses.iter().cloned().collect(),
        };
        Ok(Arc::new(PreparedLaunch { program: self.program.clone(), launch: Arc::new(launch) }))
    }
}

impl RemoteKernel {
    fn definition(&self) -> Result<Arc<KernelDefinition>, Fault> {
        self.definition.get_or_init(|| self.define().map(Arc::new)).clone()
    }

    fn define(&self) -> Result<KernelDefinition, Fault> {
        let program = Program::from_kernels(vec![ir::Kernel::clone(&self.code)]);
        let binary = program.map_err(|error| Fault::bug(error.to_string()))?.to_binary();
        if binary.len() > MAX_KERNEL_SIZE {
            let why = format!(
                "the kernel {} has {} bytes of code and constants, and a daemon takes {MAX_KERNEL_SIZE}",
                self.code.name,
                binary.len()
            );
            return Err(Fault::new(FaultKind::Refused, why));
        }
        let kernel = NEXT_HANDLE.fetch_add(1, Relaxed);
        Ok(KernelDefinition {
            handle: KernelHandle { program: self.program.handle, kernel },
            pins: self.program.offers.pins_of(&self.code)?,
            code: self.code.clone(),
            binary,
        })
    }
}

impl Launch for PreparedLaunch {
    fn submit(&self, command: Command<()>) {
        if let Some(link) = self.program.link.get() {
            link.post(Message::Submit(command.map_work(|()| Work::Compiled(self.launch.clone()))));
        }
    }
}
