//! Builds, compiles and links programs.

use crate::clang::{self, Header, Profile, Request, Source, Toolchain};
use crate::error::{BuildError, ErrorKind};
use crate::fingerprint::Fingerprint;
use crate::limits::MAX_BUILD_TIME;
use crate::options::{LinkOptions, Options};
use crate::program::{BinaryType, Il, Program};
use std::path::PathBuf;
use std::time::Instant;

/// A program, and the warnings from making it.
#[derive(Clone, Debug)]
pub struct Built {
    pub program: Program,
    pub log: String,
}

/// The settings for compiling OpenCL C. Any number of threads may use one at once.
#[derive(Clone, Debug, Default)]
pub struct Compiler {
    /// Where compiled sources are kept between runs. It is created when it is needed, and only its owner should be able
    /// to write there. With `None`, each compilation starts clang.
    pub cache_folder: Option<PathBuf>,
    pub profile: Profile,
    /// With `None`, each compilation calls [`Toolchain::find`].
    pub toolchain: Option<Toolchain>,
}

impl Compiler {
    /// Makes an executable from source, for `clBuildProgram`.
    pub fn build(&self, source: Source, options: &str) -> Result<Built, BuildError> {
        let deadline = Instant::now() + MAX_BUILD_TIME;
        let Built { program, log } = self.compile_until(source, &[], options, deadline)?;
        match Program::link(&[&program], false, deadline) {
            Ok(program) => Ok(Built { program, log }),
            Err(error) => Err(BuildError { log: log + &error.log, ..error }),
        }
    }

    /// Makes a compiled object from source, for `clCompileProgram`.
    pub fn compile(
        &self,
        source: Source,
        headers: &[Header],
        options: &str,
    ) -> Result<Built, BuildError> {
        self.compile_until(source, headers, options, Instant::now() + MAX_BUILD_TIME)
    }

    /// Identifies what [`Self::build`] would make of a whole program, or else [`Self::compile`] of a source. It needs no
    /// clang. The error says why the source has no fingerprint.
    pub fn fingerprint(
        &self,
        source: Source,
        headers: &[Header],
        options: &str,
        is_whole_program: bool,
    ) -> Result<Fingerprint, String> {
        let options = &Options::parse(options).map_err(|error| error.to_string())?;
        Fingerprint::of(
            &Request { source, headers, options, profile: self.profile },
            is_whole_program,
        )
    }

    fn compile_until(
        &self,
        source: Source,
        headers: &[Header],
        options: &str,
        deadline: Instant,
    ) -> Result<Built, BuildError> {
        let options = &Options::parse(options)?;
        let request = Request { source, headers, options, profile: self.profile };
        let toolchain = self.toolchain.clone().map_or_else(Toolchain::find, Ok)?;
        let compiled =
            clang::compile(&request, &toolchain, self.cache_folder.as_deref(), deadline)?;
        match Il::new(&compiled.spirv) {
            Ok(il) => {
                Ok(Built { program: Program::from_il(il).with_options(options), log: compiled.log })
            }
            Err(error) => {
                Err(BuildError { kind: ErrorKind::Failed, log: compiled.log + &error.log })
            }
        }
    }
}

/// Makes an executable from IL or from a binary of any type, for `clBuildProgram`. It needs no clang.
pub fn build(program: &Program, options: &str) -> Result<Program, BuildError> {
    let program = program.clone().with_options(&Options::parse(options)?);
    if program.binary_type() == BinaryType::Executable {
        return Ok(program);
    }
    Program::link(&[&program], false, Instant::now() + MAX_BUILD_TIME)
}

/// Links compiled objects and libraries into an executable or a library, for `clLinkProgram`. It needs no clang.
pub fn link(inputs: &[&Program], options: &str) -> Result<Program, BuildError> {
    Program::link(
        inputs,
        LinkOptions::parse(options)?.create_library,
        Instant::now() + MAX_BUILD_TIME,
    )
}
