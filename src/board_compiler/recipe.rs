//! A description of a build, which can be carried out now, later, or by another process.
//!
//! The binary of a deferred build is its recipe: 8 bytes that name the format, its version as a
//! little-endian `u32`, and the recipe in postcard's encoding. Libraries cache the binaries of all their
//! context's devices, and this gives them one without waiting for the board's compiler.

use almacl_compiler::{BinaryType, BuildError, Built, Header, Program, Source};
use opencl_sys as cl;
use serde::{Deserialize, Serialize};

use super::tools::Tools;
use crate::recording::{RecordedBuild, recorder};

const MAGIC: &[u8; 8] = b"ALMACLPR";
const VERSION: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Recipe {
    pub units: Vec<Unit>,
    pub product: Product,
    /// Whether its only unit is the product already.
    #[serde(skip)]
    is_finished: bool,
}

/// An input of a build.
#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Unit {
    Source {
        text: Vec<u8>,
        headers: Vec<(String, Vec<u8>)>,
        options: String,
    },
    /// The program binary of a compiled object, a library or an executable.
    Binary(Vec<u8>),
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Product {
    CompiledObject,
    Library,
    Executable,
}

impl Recipe {
    pub(super) fn new(units: Vec<Unit>, product: Product) -> Self {
        Self { units, product, is_finished: false }
    }

    /// The recipe that gives a finished program again.
    pub(super) fn of(program: &Program) -> Self {
        let product = match program.binary_type() {
            BinaryType::CompiledObject => Product::CompiledObject,
            BinaryType::Library => Product::Library,
            BinaryType::Executable => Product::Executable,
        };
        Self { units: vec![Unit::Binary(program.to_binary())], product, is_finished: true }
    }

    /// Reads the binary of a finished build or of a deferred one.
    pub(super) fn from_binary(binary: &[u8]) -> Result<Self, String> {
        let Some(rest) = binary.strip_prefix(MAGIC) else {
            let program = Program::from_binary(binary).map_err(|error| error.to_string())?;
            return Ok(Self::of(&program));
        };
        let damaged = || "the program binary is damaged or cut short".to_owned();
        let (version, contents) = rest.split_first_chunk().ok_or_else(damaged)?;
        match u32::from_le_bytes(*version) {
            VERSION => postcard::from_bytes(contents).map_err(|_| damaged()),
            other => Err(format!(
                "the program binary has format version {other}, and this release reads version {VERSION}"
            )),
        }
    }

    /// The recipe of a finished program gives that program's own binary.
    pub(super) fn into_binary(mut self) -> Vec<u8> {
        if let [Unit::Binary(binary)] = &mut self.units[..]
            && self.is_finished
        {
            return std::mem::take(binary);
        }
        let header = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
        postcard::to_extend(&self, header).expect("a recipe is only lists and strings")
    }

    /// Whether the result may depend on files, which can change or vanish.
    pub(super) fn may_read_files(&self) -> bool {
        let has_include = |text: &[u8]| String::from_utf8_lossy(text).contains("include");
        self.units.iter().any(|unit| matches!(unit, Unit::Source { text, .. } if has_include(text)))
    }

    pub(super) fn carry_out(&self, tools: &Tools) -> Result<Built, BuildError> {
        if let (Product::Executable, [Unit::Source { text, headers, options }]) =
            (self.product, &self.units[..])
            && headers.is_empty()
        {
            return tools.build(Source::new(text), options);
        }
        let mut log = String::new();
        let program = match self.make_program(tools, &mut log) {
            Ok(program) => program,
            Err(error) => return Err(BuildError { log: log + &error.log, ..error }),
        };
        if let Some(recorder) = recorder().filter(|_| self.product == Product::Executable) {
            recorder.add_build(&RecordedBuild { program: program.clone(), source: None });
        }
        Ok(Built { program, log })
    }

    fn make_program(&self, tools: &Tools, log: &mut String) -> Result<Program, BuildError> {
        let mut inputs = Vec::new();
        for unit in &self.units {
            let built = unit.compile(tools)?;
            log.push_str(&built.log);
            inputs.push(built.program);
        }
        let inputs: Vec<_> = inputs.iter().collect();
        match (self.product, &inputs[..]) {
            (Product::CompiledObject, &[only]) => Ok(only.clone()),
            (Product::Executable, &[only]) => almacl_compiler::build(only, ""),
            (Product::Executable, _) => almacl_compiler::link(&inputs, ""),
            _ => almacl_compiler::link(&inputs, "-create-library"),
        }
    }
}

impl Unit {
    fn compile(&self, tools: &Tools) -> Result<Built, BuildError> {
        match self {
            Self::Source { text, headers, options } => {
                let headers: Vec<_> =
                    headers.iter().map(|(name, text)| Header { name, text }).collect();
                tools.compile(Source::new(text), &headers, options)
            }
            Self::Binary(binary) => {
                Ok(Built { program: Program::from_binary(binary)?, log: String::new() })
            }
        }
    }
}

impl Product {
    pub(super) fn binary_type(self) -> cl::cl_program_binary_type {
        match self {
            Self::CompiledObject => cl::CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT,
            Self::Library => cl::CL_PROGRAM_BINARY_TYPE_LIBRARY,
            Self::Executable => cl::CL_PROGRAM_BINARY_TYPE_EXECUTABLE,
        }
    }
}
