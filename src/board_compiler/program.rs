//! A board's part of a program object, and its builds.

use std::ffi::CStr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use almacl_compiler::options::LinkOptions;
use almacl_compiler::verilog::{Design, Target};
use almacl_compiler::{BuildError, Built, ErrorKind, Il, Options, SpecializationError};
use almacl_device::{BuildState, BuildTime, Error, Header, Kernel, Linked, Program, Result};
use almacl_host::guest;
use opencl_sys as cl;
use parking_lot::Mutex;

use super::kernel::{self, CompiledKernel};
use super::recipe::{Product, Recipe, Unit};
use super::runner::RunnableProgram;
use super::tools::Tools;

pub(super) struct BoardProgram {
    tools: Arc<Tools>,
    input: Mutex<Input>,
    last_build: Mutex<Option<Arc<Build>>>,
}

enum Input {
    Source(Vec<u8>),
    Il(Il),
    /// A binary, or the inputs of a link.
    Binary(Recipe),
}

struct Build {
    recipe: Recipe,
    time: BuildTime,
    result: OnceLock<std::result::Result<Built, BuildError>>,
    /// Whether the application has asked for the result. Until then it sees a success with no log.
    is_needed: AtomicBool,
    /// The log's lines on kernels that do not fit a region. Finding them takes time, so it waits for a reader.
    fit_warnings: OnceLock<String>,
    on_board: Arc<dyn RunnableProgram>,
    /// The kernels that have been created, which later kernel objects of the same name share.
    kernels: Mutex<Vec<Arc<CompiledKernel>>>,
}

/// The error codes of one of the calls that build.
#[derive(Clone, Copy)]
struct Codes {
    invalid_options: cl::cl_int,
    failed: cl::cl_int,
}

const BUILD: Codes =
    Codes { invalid_options: cl::CL_INVALID_BUILD_OPTIONS, failed: cl::CL_BUILD_PROGRAM_FAILURE };
const COMPILE: Codes = Codes {
    invalid_options: cl::CL_INVALID_COMPILER_OPTIONS,
    failed: cl::CL_COMPILE_PROGRAM_FAILURE,
};
const LINK: Codes =
    Codes { invalid_options: cl::CL_INVALID_LINKER_OPTIONS, failed: cl::CL_LINK_PROGRAM_FAILURE };

impl BoardProgram {
    pub(super) fn of_source(tools: Arc<Tools>, source: &[u8]) -> Self {
        Self::new(tools, Input::Source(source.to_vec()))
    }

    pub(super) fn of_il(tools: Arc<Tools>, il: Il) -> Self {
        Self::new(tools, Input::Il(il))
    }

    pub(super) fn of_binary(tools: Arc<Tools>, recipe: Recipe) -> Self {
        Self::new(tools, Input::Binary(recipe))
    }

    pub(super) fn link(
        tools: Arc<Tools>,
        inputs: &[&Self],
        options: &CStr,
        time: BuildTime,
    ) -> Result<Linked> {
        let options = options.to_string_lossy();
        if time == BuildTime::Now {
            LinkOptions::parse(&options).map_err(|error| LINK.error(&error))?;
        }
        let mut units = Vec::new();
        for input in inputs {
            match input.present_recipe() {
                Some(recipe) if recipe.product != Product::Executable => units.extend(recipe.units),
                _ => {
                    let why = "only compiled objects and libraries can be linked";
                    return Err(Error::new(cl::CL_INVALID_OPERATION, why));
                }
            }
        }
        let is_library = options.split_whitespace().any(|option| option == "-create-library");
        let product = if is_library { Product::Library } else { Product::Executable };
        let recipe = Recipe::new(units, product);
        let program = Self::of_binary(tools, recipe.clone());
        let outcome = program.start(recipe, time, LINK);
        Ok(Linked { program: Box::new(program), outcome })
    }

    fn new(tools: Arc<Tools>, input: Input) -> Self {
        Self { tools, input: Mutex::new(input), last_build: Mutex::new(None) }
    }

    fn last_build(&self) -> Option<Arc<Build>> {
        self.last_build.lock().clone()
    }

    /// The recipe of the program's binary, if it has one.
    fn present_recipe(&self) -> Option<Recipe> {
        let Some(build) = self.last_build() else {
            return match &*self.input.lock() {
                Input::Binary(recipe) => Some(recipe.clone()),
                Input::Source(_) | Input::Il(_) => None,
            };
        };
        match build.time {
            BuildTime::WhenNeeded => Some(build.recipe.clone()),
            BuildTime::Now => Some(Recipe::of(&build.result.get()?.as_ref().ok()?.program)),
        }
    }

    fn compile_to(
        &self,
        product: Product,
        options: &CStr,
        headers: &[Header],
        time: BuildTime,
        codes: Codes,
    ) -> Result<()> {
        let options = options.to_string_lossy().into_owned();
        let parsed = Options::parse(&options);
        if let (BuildTime::Now, Err(error)) = (time, &parsed) {
            return Err(codes.error(error));
        }
        let owned =
            |header: &Header| (header.name.to_string_lossy().into_owned(), header.source.to_vec());
        let units = match &*self.input.lock() {
            Input::Source(text) => {
                let headers = headers.iter().map(owned).collect();
                vec![Unit::Source { text: text.clone(), headers, options }]
            }
            Input::Il(il) => {
                let mut object = almacl_compiler::Program::from_il(il.clone());
                if let Ok(options) = &parsed {
                    object = object.with_options(options);
                }
                Recipe::of(&object).units
            }
            Input::Binary(recipe) => recipe.units.clone(),
        };
        self.start(Recipe::new(units, product), time, codes)
    }

    fn start(&self, recipe: Recipe, time: BuildTime, codes: Codes) -> Result<()> {
        let build = Arc::new(Build {
            recipe,
            time,
            result: OnceLock::new(),
            is_needed: AtomicBool::new(false),
            fit_warnings: OnceLock::new(),
            on_board: self.tools.runner.add_program(),
            kernels: Mutex::default(),
        });
        *self.last_build.lock() = Some(build.clone());
        if time == BuildTime::Now {
            return build.needed_result(&self.tools).map(drop).map_err(|error| codes.error(error));
        }
        // Included files must be read as they are now. Without a thread they are read at the first launch.
        if build.recipe.may_read_files() {
            let tools = self.tools.clone();
            let _ = guest::spawn("compiler", move || {
                let _ = guest::contain(|| build.result(&tools).is_ok());
            });
        }
        Ok(())
    }

    /// The last build and its executable, after the work of a deferred build has been done.
    fn with_executable<T>(
        &self,
        use_it: impl FnOnce(&Build, &almacl_compiler::Program) -> Result<T>,
    ) -> Result<T> {
        let invalid = |why: String| Error::new(cl::CL_INVALID_PROGRAM_EXECUTABLE, why);
        let build = self
            .last_build()
            .ok_or_else(|| invalid("the program has not been built".to_owned()))?;
        match build.needed_result(&self.tools) {
            Ok(built) => use_it(&build, &built.program),
            Err(error) => {
                Err(invalid(format!("the program cannot be built for the board:\n{error}")))
            }
        }
    }
}

impl Build {
    fn result(&self, tools: &Tools) -> std::result::Result<&Built, &BuildError> {
        let build = || {
            let built = self.recipe.carry_out(tools)?;
            match built.program.kernels().iter().try_for_each(kernel::check_board_limits) {
                Ok(()) => Ok(built),
                Err(why) => Err(BuildError {
                    kind: ErrorKind::Failed,
                    log: format!("{}error: {why}\n", built.log),
                }),
            }
        };
        // A build writes temporary files and the cache, which may pass a limit on the size of files.
        let guarded = || {
            almacl_host::without_write_signals(|| Ok(build())).unwrap_or_else(|error| {
                Err(BuildError { kind: ErrorKind::Resources, log: format!("error: {error}\n") })
            })
        };
        self.result.get_or_init(guarded).as_ref()
    }

    fn needed_result(&self, tools: &Tools) -> std::result::Result<&Built, &BuildError> {
        self.is_needed.store(true, Relaxed);
        self.result(tools)
    }

    /// The result as far as the application may see it.
    fn visible_result(&self) -> Option<&std::result::Result<Built, BuildError>> {
        self.result.get().filter(|_| self.is_needed.load(Relaxed))
    }
}

/// A line for each kernel whose smallest hardware does not fit. Such a kernel still runs on the CPU.
fn fit_warnings(program: &almacl_compiler::Program, target: Target) -> String {
    let smallest = Target { lanes: Some(1), unroll: Some(1), ..target };
    let mut lines = String::new();
    for kernel in program.kernels() {
        if let Err(refusal) = Design::new(kernel, smallest) {
            let name = kernel.name.escape_debug();
            lines += &format!("warning: the kernel {name} can run only on the CPU: {refusal}\n");
        }
    }
    lines
}

impl Codes {
    fn error(self, error: &BuildError) -> Error {
        match error.kind {
            ErrorKind::InvalidOptions => Error::new(self.invalid_options, error),
            ErrorKind::NoCompiler => Error::new(cl::CL_COMPILER_NOT_AVAILABLE, error),
            ErrorKind::Resources => Error::new(cl::CL_OUT_OF_RESOURCES, error),
            // The build log has the details, and programs try sources that they expect to fail.
            ErrorKind::Failed | ErrorKind::InvalidInput => Error::quiet(self.failed, error),
        }
    }
}

impl Program for BoardProgram {
    fn build(&self, options: &CStr, time: BuildTime) -> Result<()> {
        self.compile_to(Product::Executable, options, &[], time, BUILD)
    }

    fn compile(&self, options: &CStr, headers: &[Header], time: BuildTime) -> Result<()> {
        self.compile_to(Product::CompiledObject, options, headers, time, COMPILE)
    }

    fn specialize(&self, id: u32, value: &[u8]) -> Result<()> {
        let Input::Il(il) = &mut *self.input.lock() else {
            return Err(Error::new(cl::CL_INVALID_PROGRAM, "the program is not SPIR-V"));
        };
        il.specialize(id, value).map_err(|error| match error {
            SpecializationError::UnknownId(_) => Error::new(cl::CL_INVALID_SPEC_ID, error),
            SpecializationError::WrongSize { .. } => Error::new(cl::CL_INVALID_VALUE, error),
        })
    }

    fn state(&self) -> BuildState {
        let Some(build) = self.last_build() else {
            let mut state = BuildState::without_binary(cl::CL_BUILD_NONE);
            if let Input::Binary(recipe) = &*self.input.lock() {
                state.binary_type = recipe.product.binary_type();
            }
            return state;
        };
        let result = build.visible_result();
        match result {
            Some(Err(_)) => BuildState::without_binary(cl::CL_BUILD_ERROR),
            None if build.time == BuildTime::Now => {
                BuildState::without_binary(cl::CL_BUILD_IN_PROGRESS)
            }
            Some(Ok(_)) | None => BuildState {
                status: cl::CL_BUILD_SUCCESS,
                binary_type: build.recipe.product.binary_type(),
                is_deferred: result.is_none(),
            },
        }
    }

    fn log(&self) -> String {
        let Some(build) = self.last_build() else { return String::new() };
        match build.visible_result() {
            Some(Ok(Built { program, log })) => {
                let target = self.tools.runner.hardware_target();
                let find = || target.map(|it| fit_warnings(program, it)).unwrap_or_default();
                format!("{log}{}", build.fit_warnings.get_or_init(find))
            }
            Some(Err(error)) => error.log.clone(),
            None => String::new(),
        }
    }

    fn binary(&self) -> Result<Vec<u8>> {
        Ok(self.present_recipe().map(Recipe::into_binary).unwrap_or_default())
    }

    fn kernel_names(&self) -> Result<Vec<String>> {
        self.with_executable(|_, program| {
            Ok(program.kernels().iter().map(|it| it.name.clone()).collect())
        })
    }

    fn kernel(&self, name: &str) -> Result<Arc<dyn Kernel>> {
        self.with_executable(|build, program| {
            let mut kernels = build.kernels.lock();
            if let Some(kernel) = kernels.iter().find(|kernel| kernel.name() == name) {
                return Ok(kernel.clone() as Arc<dyn Kernel>);
            }
            let Some(code) = program.kernel(name) else {
                return Err(Error::no_such_kernel(name, &self.kernel_names()?));
            };
            let form = program.form_with_heap(name).cloned();
            let kernel = Arc::new(CompiledKernel::new(code.clone(), form, build.on_board.clone())?);
            kernels.push(kernel.clone());
            Ok(kernel)
        })
    }
}
