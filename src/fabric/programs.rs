//! The compiled kernels of a board's programs, and where each gets its bitstream from: a database, an
//! earlier build on this machine, or a new one.

use std::sync::{Arc, OnceLock, Weak};

use almacl_compiler::ir;
use almacl_compiler::launch::NdRange;
use almacl_compiler::verilog::Target;
use almacl_device::{Argument, BufferAccess, Fault, FaultKind, Launch};
use almacl_host::guest;
use bitstream_db::{Digest, Limits};
use parking_lot::Mutex;

use super::bitstream::Bitstream;
use super::build_queue::{BuildQueue, BuildRequest, BuildWaiter};
use super::kernel::board_kernel::Candidate;
use super::kernel::compiled::CompiledKernel;
use super::kernel::plan::Repeatability;
use super::manager_queue::ManagerRequest;
use super::message::Message;
use super::policy::{Protect, Synthesis};
use super::prepared::prepare;
use super::services::Services;
use super::synthesis::{BitstreamBuild, BuildLimits};
use crate::board_compiler::{ProgramRunner, RunnableKernel, RunnableProgram};
use crate::boards::regions;
use crate::cpu::{CompiledFunction, FunctionTable};
use crate::library::PublishedPrograms;

type Candidates = Result<Vec<Candidate>, Fault>;

pub struct ProgramHost(pub Arc<Services>);

/// A user of a shared board.
pub struct Tenant {
    pub name: String,
    pub build_limits: BuildLimits,
    pub builds: Arc<BuildQueue>,
}

pub(super) struct HostedProgram {
    services: Arc<Services>,
    /// `None` for a program of this process.
    tenant: Option<Arc<Tenant>>,
    /// On a board that runs CPU code, all of a program's kernels share this table and one bitstream.
    functions: Arc<FunctionTable>,
    emulated: OnceLock<Candidates>,
}

pub(super) struct HostedKernel {
    this: Weak<Self>,
    program: Arc<HostedProgram>,
    kernel: Arc<CompiledKernel>,
    /// The only published images that a tenant's lock file allows. Unless it is empty, one is needed.
    pins: Option<Vec<Digest>>,
    /// Set once the search for a bitstream has been made, which the first launch does.
    has_searched: OnceLock<()>,
    /// It is locked during a search.
    origin: Mutex<Origin>,
}

/// Where a kernel's candidates come from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    NotSearched,
    Database,
    ThisMachine,
}

impl ProgramRunner for ProgramHost {
    fn add_program(&self) -> Arc<dyn RunnableProgram> {
        HostedProgram::new(self.0.clone(), None)
    }

    fn hardware_target(&self) -> Option<Target> {
        let board = self.0.context.board.info();
        regions::target_of(&board.shell, &board.shell_build)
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
        Ok(HostedKernel::new(self, code, None)?)
    }
}

impl RunnableKernel for HostedKernel {
    fn prefetch(&self) {
        if self.has_searched.get().is_none()
            && let Some(Ok(_)) = self.find_published()
            && let Ok(engine) = self.program.services.engine()
        {
            self.search_once();
            engine.ask_manager(ManagerRequest::Prefetch(self.kernel.board_kernel.clone()));
        }
    }

    fn admit(
        &self,
        range: NdRange,
        arguments: &[Argument],
        accesses: &[BufferAccess],
    ) -> Result<Arc<dyn Launch>, Fault> {
        self.search_once();
        let services = &self.program.services;
        let plan = self.kernel.plan_launch(range, arguments, accesses);
        prepare(services.engine()?, plan)
    }
}

impl BuildWaiter for HostedKernel {
    fn build_ended(&self, build: &BitstreamBuild, outcome: Result<(), String>) {
        // A database may have gained an image of the kernel meanwhile.
        if *self.origin.lock() == Origin::ThisMachine {
            let services = &self.program.services;
            let candidates = Box::new(result_of(services, build, outcome));
            services.send(Message::Synthesized(self.kernel.board_kernel.clone(), candidates));
        }
    }
}

impl HostedKernel {
    pub(super) fn new(
        program: Arc<HostedProgram>,
        code: Arc<ir::Kernel>,
        pins: Option<Vec<Digest>>,
    ) -> Result<Arc<Self>, Fault> {
        let function =
            CompiledFunction::new(code).map_err(|error| Fault::bug(error.to_string()))?;
        let timeout = program.services.context.kernel_timeout();
        Ok(Arc::new_cyclic(|this| Self {
            this: this.clone(),
            program,
            kernel: Arc::new(CompiledKernel::new(function, timeout)),
            pins,
            has_searched: OnceLock::new(),
            origin: Mutex::new(Origin::NotSearched),
        }))
    }

    /// Takes up the images that the databases have gained, and gives up those that they have lost.
    pub(super) fn follow_catalog(&self) {
        let mut origin = self.origin.lock();
        if *origin != Origin::NotSearched {
            *origin = self.search(*origin);
        }
    }

    fn search_once(&self) {
        self.has_searched.get_or_init(|| {
            let mut origin = self.origin.lock();
            *origin = self.search(*origin);
            if self.program.services.context.policy.protect == Protect::Verify
                && self.kernel.repeatability == Repeatability::Never
            {
                log::warn!(
                    "protect=verify cannot compare runs of {}, whose atomic operations may take \
                     effect in any order; it only takes checkpoints",
                    self.kernel.board_kernel.name
                );
            }
        });
    }

    /// Gives the kernel its candidates, or starts the build that will bring one.
    fn search(&self, before: Origin) -> Origin {
        let board_kernel = &self.kernel.board_kernel;
        if let Some(published) = self.find_published() {
            board_kernel.set_candidates(published);
            return Origin::Database;
        }
        if before != Origin::ThisMachine
            && let Some(built) = self.find_or_start_build()
        {
            board_kernel.set_candidates(built);
        }
        Origin::ThisMachine
    }

    /// What the databases and the lock file say of the kernel, if anything.
    fn find_published(&self) -> Option<Candidates> {
        let Some(pins) = &self.pins else { return self.find_in_catalog() };
        if pins.is_empty() {
            return None;
        }
        let mut candidates = self.find_in_catalog().and_then(Result::ok).unwrap_or_default();
        candidates.retain(|candidate| pins.contains(candidate.bitstream.digest()));
        if candidates.is_empty() {
            let name = &self.kernel.board_kernel.name;
            let why =
                format!("the daemon no longer has the image of {name} that the lock file pins");
            return Some(Err(Fault::new(FaultKind::NoBitstream, why)));
        }
        Some(Ok(candidates))
    }

    /// A database that cannot be read has logged why.
    fn find_in_catalog(&self) -> Option<Candidates> {
        let services = &self.program.services;
        // A daemon may have been given its first database since it started.
        let may_have_databases = services.library.has_databases() || services.context.is_shared();
        if services.context.board.emulator().is_some() || !may_have_databases {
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
        let services = self.program.services.clone();
        let function = &self.kernel.function;
        if services.context.board.emulator().is_some() {
            program.functions.insert(function.clone());
            let earlier = program.emulated.get().cloned();
            return earlier.or_else(|| self.start_build(move || program.emulate()));
        }
        let is_off = services.context.synthesis() == Synthesis::Off;
        let build = match BitstreamBuild::new(&services.context, services.library.cache(), function)
        {
            Ok(build) => build,
            Err(_) if is_off => return Some(Err(self.not_built())),
            Err(why) => return Some(Err(cannot_build(why))),
        };
        if let Some(earlier) = services.built_bitstream(&build) {
            return Some(Ok(candidates_of(earlier)));
        }
        match &program.tenant {
            Some(tenant) if !is_off => self.queue_build(tenant, build).err().map(Err),
            _ => self.start_build(move || {
                result_of(&services, &build, build.run().map_err(|failure| failure.to_string()))
            }),
        }
    }

    fn queue_build(&self, tenant: &Tenant, build: BitstreamBuild) -> Result<(), Fault> {
        let board_kernel = &self.kernel.board_kernel;
        board_kernel.expect_bitstream();
        let request = BuildRequest {
            user: tenant.name.clone(),
            limits: tenant.build_limits,
            kernel: board_kernel.name.clone(),
            waiters: vec![self.this.clone()],
        };
        tenant.builds.add(build, request).map_err(cannot_build)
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
            None if self.program.tenant.is_some() => format!(
                "the daemon's operator can publish one with `almacl build --shell {} --source \
                 FILE`, or set the board option synthesis=background",
                board.info().shell
            ),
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
    pub(super) fn new(services: Arc<Services>, tenant: Option<Arc<Tenant>>) -> Arc<Self> {
        Arc::new(Self { services, tenant, functions: Arc::default(), emulated: OnceLock::new() })
    }

    fn emulate(&self) -> Candidates {
        let build = || {
            let emulator = self.services.context.board.emulator();
            let emulator =
                emulator.ok_or_else(|| Fault::bug("the board needs tools".to_owned()))?;
            let image = emulator.synthesize(&self.functions).map_err(cannot_build)?;
            Ok(candidates_of(Bitstream::built_here(image)))
        };
        self.emulated.get_or_init(build).clone()
    }
}

/// The candidates that a build has brought.
fn result_of(
    services: &Services,
    build: &BitstreamBuild,
    outcome: Result<(), String>,
) -> Candidates {
    outcome.map_err(cannot_build)?;
    let is_gone = || cannot_build(format!("{} has been emptied", build.folder().display()));
    services.built_bitstream(build).map(candidates_of).ok_or_else(is_gone)
}

/// The candidate for a bitstream that was built here. It has one entry, which is the kernel's.
fn candidates_of(bitstream: Arc<Bitstream>) -> Vec<Candidate> {
    let items_per_second = bitstream.entry.kernels.first().and_then(|entry| entry.items_per_second);
    vec![Candidate {
        bitstream,
        rank: 0,
        limits: Limits::default(),
        items_per_second,
        compiled_as: None,
    }]
}

fn cannot_build(why: String) -> Fault {
    Fault::new(FaultKind::Refused, format!("its image cannot be built: {why}"))
}
