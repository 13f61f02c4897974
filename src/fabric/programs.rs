//! The compiled kernels of a board's programs, and where each gets its bitstream from: a database, an
//! earlier build on this machine, or a new one.

use std::sync::{Arc, OnceLock};

use almacl_compiler::ir;
use almacl_compiler::launch::NdRange;
use almacl_compiler::verilog::Target;
use almacl_device::{Argument, BufferAccess, Fault, FaultKind, Launch};
use almacl_host::guest;
use bitstream_db::{BitstreamEntry, Limits};

use super::bitstream::Bitstream;
use super::kernel::board_kernel::Candidate;
use super::kernel::compiled::CompiledKernel;
use super::kernel::plan::Repeatability;
use super::manager_queue::ManagerRequest;
use super::message::Message;
use super::policy::{Protect, Synthesis};
use super::prepared::prepare;
use super::services::Services;
use super::synthesis::BitstreamBuild;
use crate::board_compiler::{ProgramRunner, RunnableKernel, RunnableProgram};
use crate::boards::regions;
use crate::cpu::{CompiledFunction, FunctionTable};
use crate::library::{PublishedPrograms, Source};

type Candidates = Result<Vec<Candidate>, Fault>;

pub struct ProgramHost(pub Arc<Services>);

struct HostedProgram {
    services: Arc<Services>,
    /// On a board that runs CPU code, all of a program's kernels share this table and one bitstream.
    functions: Arc<FunctionTable>,
    emulated: OnceLock<Candidates>,
}

struct HostedKernel {
    program: Arc<HostedProgram>,
    kernel: Arc<CompiledKernel>,
    /// Set once the search for a bitstream has been made, which the first launch does.
    has_searched: OnceLock<()>,
}

impl ProgramRunner for ProgramHost {
    fn add_program(&self) -> Arc<dyn RunnableProgram> {
        let services = self.0.clone();
        Arc::new(HostedProgram { services, functions: Arc::default(), emulated: OnceLock::new() })
    }

    fn hardware_target(&self) -> Option<Target> {
        regions::target_of(self.0.context.board.info())
    }

    fn published_programs(&self) -> Option<Arc<PublishedPrograms>> {
        let services = &self.0;
        if services.context.board.emulator().is_some() || !services.library.has_databases() {
            return None;
        }
        Some(services.catalog().ok()?.programs().clone()).filter(|programs| !programs.is_empty())
    }
}

impl RunnableProgram for HostedProgram {
    fn add_kernel(
        self: Arc<Self>,
        code: Arc<ir::Kernel>,
    ) -> Result<Arc<dyn RunnableKernel>, Fault> {
        let function =
            CompiledFunction::new(code).map_err(|error| Fault::bug(error.to_string()))?;
        let kernel =
            Arc::new(CompiledKernel::new(function, self.services.context.kernel_timeout()));
        Ok(Arc::new(HostedKernel { program: self, kernel, has_searched: OnceLock::new() }))
    }
}

impl RunnableKernel for HostedKernel {
    fn prefetch(&self) {
        let services = &self.program.services;
        if self.has_searched.get().is_none()
            && let Some(published @ Ok(_)) = self.find_published()
            && let Ok(engine) = services.engine()
        {
            self.has_searched.get_or_init(|| self.adopt(Some(published)));
            engine.ask_manager(ManagerRequest::Prefetch(self.kernel.board_kernel.clone()));
        }
    }

    fn admit(
        &self,
        range: NdRange,
        arguments: &[Argument],
        accesses: &[BufferAccess],
    ) -> Result<Arc<dyn Launch>, Fault> {
        self.has_searched.get_or_init(|| {
            self.adopt(self.find_published().or_else(|| self.find_or_start_build()))
        });
        let services = &self.program.services;
        let plan = self.kernel.plan_launch(range, arguments, accesses);
        prepare(services.engine()?, &services.context.policy, plan)
    }
}

impl HostedKernel {
    /// Ends the search. `None` means that a build has started, which will bring the bitstream.
    fn adopt(&self, candidates: Option<Candidates>) {
        let board_kernel = &self.kernel.board_kernel;
        if let Some(candidates) = candidates {
            board_kernel.set_candidates(candidates);
        }
        if self.program.services.context.policy.protect == Protect::Verify
            && self.kernel.repeatability == Repeatability::Never
        {
            log::warn!(
                "protect=verify cannot compare runs of {}, whose atomic operations may take effect \
                 in any order; it only takes checkpoints",
                board_kernel.name
            );
        }
    }

    /// What the databases say of the kernel, if anything. One that cannot be read has logged why.
    fn find_published(&self) -> Option<Candidates> {
        let services = &self.program.services;
        if services.context.board.emulator().is_some() || !services.library.has_databases() {
            return None;
        }
        match services.catalog().ok()?.compiled_candidates(&self.kernel.function.key().name()) {
            Ok(candidates) if candidates.is_empty() => None,
            found => Some(found),
        }
    }

    /// Returns `None` if it has started a build.
    fn find_or_start_build(&self) -> Option<Candidates> {
        let program = self.program.clone();
        let context = &self.program.services.context;
        let function = &self.kernel.function;
        if context.board.emulator().is_some() {
            program.functions.insert(function.clone());
            let earlier = program.emulated.get().cloned();
            return earlier.or_else(|| self.start_build(move || program.emulate()));
        }
        let cache = program.services.library.cache();
        let build = match BitstreamBuild::new(context, cache, function.clone()) {
            Ok(build) => build,
            Err(_) if context.synthesis() == Synthesis::Off => return Some(Err(self.not_built())),
            Err(why) => return Some(Err(cannot_build(why))),
        };
        match build.earlier_result() {
            Some(image) => Some(Ok(candidates_of(image))),
            None => self.start_build(move || build.run().map(candidates_of).map_err(cannot_build)),
        }
    }

    /// Runs `build` on a thread of its own, or returns the reason why it does not.
    fn start_build(
        &self,
        build: impl FnOnce() -> Candidates + Send + 'static,
    ) -> Option<Candidates> {
        let services = self.program.services.clone();
        if services.context.synthesis() == Synthesis::Off {
            return Some(Err(self.not_built()));
        }
        let kernel = self.kernel.board_kernel.clone();
        kernel.expect_bitstream();
        let run = move || {
            let candidates = guest::contain(build).map_err(Fault::bug).flatten();
            services.send(Message::Synthesized(kernel, Box::new(candidates)));
        };
        guest::spawn("synthesis", run).err().map(|error| Err(Fault::no_thread(error)))
    }

    /// Unlike `NoBitstream`, the kind of this fault lets the CPU take the launch.
    fn not_built(&self) -> Fault {
        let board = &self.program.services.context.board;
        let cure = match board.emulator() {
            Some(_) => "the board option synthesis is off".to_owned(),
            None => format!(
                "build one with `almacl build --shell {} --source FILE --db DB --key KEY`, or set \
                 the board option synthesis=background",
                board.info().shell
            ),
        };
        Fault::new(FaultKind::Refused, format!("it has no image; {cure}"))
    }
}

impl HostedProgram {
    fn emulate(&self) -> Candidates {
        let build = || {
            let emulator = self.services.context.board.emulator();
            let emulator =
                emulator.ok_or_else(|| Fault::bug("the board needs tools".to_owned()))?;
            emulator.synthesize(&self.functions).map(candidates_of).map_err(cannot_build)
        };
        self.emulated.get_or_init(build).clone()
    }
}

/// The candidate for an image that was built here. It has one entry, which is the kernel's.
fn candidates_of(image: BitstreamEntry<Vec<u8>>) -> Vec<Candidate> {
    let items_per_second = image.kernels.first().and_then(|entry| entry.items_per_second);
    let source = Arc::new(Source::in_memory("this machine's build", vec![image]));
    let candidate = |entry: &BitstreamEntry| Candidate {
        bitstream: Bitstream::new(entry.clone(), source.clone()),
        rank: 0,
        limits: Limits::default(),
        items_per_second,
    };
    source.images().iter().map(candidate).collect()
}

fn cannot_build(why: String) -> Fault {
    Fault::new(FaultKind::Refused, format!("its image cannot be built: {why}"))
}
