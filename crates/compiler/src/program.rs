//! A compiled program, and its form as an OpenCL program binary.

use crate::container::Format;
use crate::error::{BuildError, ErrorKind};
use crate::ir::Kernel;
use crate::limits::MAX_BINARY_BYTES;
use crate::options::{CodeOptions, Options};
use crate::spirv::{self, Linker, Module};
use crate::svm;
use crate::verifier::verify;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::time::Instant;

/// Any change to the types of the IR, or to what they mean, needs a new version.
const FORMAT: Format = Format { magic: *b"ALMACLPB", version: 1 };

/// A SPIR-V module, with its options and the values that were chosen for its specialization constants.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Il {
    words: Vec<u32>,
    specializations: Vec<(u32, u64)>,
    options: CodeOptions,
}

/// Why a value for a specialization constant is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SpecializationError {
    /// `CL_INVALID_SPEC_ID`.
    #[error("the module has no specialization constant {0}")]
    UnknownId(u32),
    /// `CL_INVALID_VALUE`.
    #[error("the specialization constant has {expected} bytes, and the value has {given}")]
    WrongSize { expected: usize, given: usize },
}

impl Il {
    /// Reads a module in either byte order. This checks its declarations; a build checks its code.
    pub fn new(bytes: &[u8]) -> Result<Il, BuildError> {
        let invalid = |message: String| BuildError::new(ErrorKind::InvalidInput, message);
        let (words, rest) = bytes.as_chunks();
        if bytes.len() > MAX_BINARY_BYTES {
            return Err(invalid(format!(
                "the SPIR-V has {} bytes, and the limit is {MAX_BINARY_BYTES}",
                bytes.len()
            )));
        } else if !rest.is_empty() {
            return Err(invalid(
                "the SPIR-V is not valid: its size is not a multiple of 4".to_owned(),
            ));
        }
        let is_big_endian = words.first() == Some(&::spirv::MAGIC_NUMBER.to_be_bytes());
        let words = words.iter().copied().map(if is_big_endian {
            u32::from_be_bytes
        } else {
            u32::from_le_bytes
        });
        let il = Il {
            words: words.collect(),
            specializations: Vec::new(),
            options: CodeOptions::default(),
        };
        il.module().map_err(|error| invalid(error.message))?;
        Ok(il)
    }

    /// The module in little-endian order, without the values of its specialization constants.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    /// Whether some bytes start like SPIR-V.
    pub fn is_spirv(bytes: &[u8]) -> bool {
        [::spirv::MAGIC_NUMBER.to_le_bytes(), ::spirv::MAGIC_NUMBER.to_be_bytes()]
            .iter()
            .any(|magic| bytes.starts_with(magic))
    }

    /// Sets a specialization constant to some little-endian bytes. A truth value has one byte.
    pub fn specialize(&mut self, id: u32, value: &[u8]) -> Result<(), SpecializationError> {
        let constants =
            self.module().map(|module| module.specialization_constants()).unwrap_or_default();
        let (_, expected) = constants
            .into_iter()
            .find(|&(known, _)| known == id)
            .ok_or(SpecializationError::UnknownId(id))?;
        if value.len() != expected {
            return Err(SpecializationError::WrongSize { expected, given: value.len() });
        }
        self.specializations.retain(|&(known, _)| known != id);
        self.specializations
            .push((id, value.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))));
        Ok(())
    }

    fn module(&self) -> Result<Module<'_>, spirv::Error> {
        Module::parse(&self.words, &self.specializations, self.options)
    }
}

/// What `CL_PROGRAM_BINARY_TYPE` reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryType {
    CompiledObject,
    Library,
    Executable,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Contents {
    CompiledObject(Il),
    Library(Vec<Il>),
    Executable {
        kernels: Vec<Kernel>,
        /// Each has the name of its kernel.
        forms_with_heap: Vec<Kernel>,
    },
}

/// The result of a compilation or a link. The kernels of an executable are finished and verified.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Program(Contents);

impl Program {
    /// The compiled object for a SPIR-V module, as from `clCompileProgram`.
    pub fn from_il(il: Il) -> Program {
        Program(Contents::CompiledObject(il))
    }

    /// Adds to the program's options. An executable's code is finished, so it takes only those that change how it runs.
    pub fn with_options(mut self, options: &Options) -> Program {
        let modules = match &mut self.0 {
            Contents::CompiledObject(il) => std::slice::from_mut(il),
            Contents::Library(modules) => modules,
            Contents::Executable { kernels, forms_with_heap } => {
                for kernel in kernels.iter_mut().chain(forms_with_heap) {
                    kernel.ignores_bad_writes |= options.code.ignores_bad_writes;
                }
                return self;
            }
        };
        for il in modules {
            il.options.flushes_constants |= options.code.flushes_constants;
            il.options.ignores_bad_writes |= options.code.ignores_bad_writes;
        }
        self
    }

    /// Messages about a kernel name its files, and a publisher's folders mean nothing to users.
    pub fn without_folders(mut self) -> Program {
        if let Contents::Executable { kernels, forms_with_heap } = &mut self.0 {
            for file in kernels.iter_mut().chain(forms_with_heap).flat_map(|it| &mut it.files) {
                *file = file.rsplit('/').next().unwrap_or_default().to_owned();
            }
        }
        self
    }

    /// An executable of finished kernels with distinct names. It verifies them.
    pub fn from_kernels(kernels: Vec<Kernel>) -> Result<Program, BuildError> {
        Program::executable(kernels, Vec::new())
    }

    fn executable(
        kernels: Vec<Kernel>,
        forms_with_heap: Vec<Kernel>,
    ) -> Result<Program, BuildError> {
        let invalid = |kernel: &Kernel, problem: &dyn std::fmt::Display| {
            BuildError::new(
                ErrorKind::InvalidInput,
                format!("kernel {:?} is not valid: {problem}", kernel.name),
            )
        };
        for kernel in kernels.iter().chain(&forms_with_heap) {
            verify(kernel).map_err(|error| invalid(kernel, &error))?;
        }
        let mut by_name = HashMap::new();
        for kernel in &kernels {
            if by_name.insert(&kernel.name, kernel).is_some() {
                return Err(invalid(kernel, &"another has the same name"));
            }
        }
        for form in &forms_with_heap {
            if !by_name.remove(&form.name).is_some_and(|it| svm::is_form_with_heap(form, it)) {
                return Err(invalid(form, &"its form for shared virtual memory does not match it"));
            }
        }
        Ok(Program(Contents::Executable { kernels, forms_with_heap }))
    }

    /// Whether some bytes start like a program binary.
    pub fn is_binary(bytes: &[u8]) -> bool {
        bytes.starts_with(&FORMAT.magic)
    }

    /// Loads and verifies a program binary, which need not be trusted.
    pub fn from_binary(bytes: &[u8]) -> Result<Program, BuildError> {
        let invalid = |problem: String| {
            BuildError::new(
                ErrorKind::InvalidInput,
                format!("the program binary is not valid: {problem}"),
            )
        };
        if bytes.len() > MAX_BINARY_BYTES {
            return Err(invalid(format!(
                "it has {} bytes, and the limit is {MAX_BINARY_BYTES}",
                bytes.len()
            )));
        }
        match FORMAT.open(bytes).map_err(invalid)? {
            Contents::Executable { kernels, forms_with_heap } => {
                Program::executable(kernels, forms_with_heap)
            }
            contents => Ok(Program(contents)),
        }
    }

    /// The bytes for `CL_PROGRAM_BINARIES`. They do not depend on the host or the board.
    pub fn to_binary(&self) -> Vec<u8> {
        // Only paths and iterators of unknown length can fail to be encoded, and a program has neither.
        FORMAT.seal(&self.0).unwrap_or_default()
    }

    pub fn binary_type(&self) -> BinaryType {
        match self.0 {
            Contents::CompiledObject(_) => BinaryType::CompiledObject,
            Contents::Library(_) => BinaryType::Library,
            Contents::Executable { .. } => BinaryType::Executable,
        }
    }

    /// The kernels of an executable, in the order of the source. Other programs have none.
    pub fn kernels(&self) -> &[Kernel] {
        if let Contents::Executable { kernels, .. } = &self.0 { kernels } else { &[] }
    }

    /// The SPIR-V of a compiled object or a library. An executable has none.
    pub fn modules(&self) -> &[Il] {
        match &self.0 {
            Contents::CompiledObject(il) => std::slice::from_ref(il),
            Contents::Library(modules) => modules,
            Contents::Executable { .. } => &[],
        }
    }

    pub fn into_kernels(self) -> Vec<Kernel> {
        if let Contents::Executable { kernels, .. } = self.0 { kernels } else { Vec::new() }
    }

    pub fn kernel(&self, name: &str) -> Option<&Kernel> {
        self.kernels().iter().find(|kernel| kernel.name == name)
    }

    /// A kernel's SVM form, if that has a heap. [`crate::passes::svm_form`] makes any other.
    pub fn form_with_heap(&self, name: &str) -> Option<&Kernel> {
        let Contents::Executable { forms_with_heap, .. } = &self.0 else { return None };
        forms_with_heap.iter().find(|form| form.name == name)
    }

    pub(crate) fn link(
        inputs: &[&Program],
        create_library: bool,
        deadline: Instant,
    ) -> Result<Program, BuildError> {
        if inputs.iter().any(|input| input.binary_type() == BinaryType::Executable) {
            return Err(BuildError::new(
                ErrorKind::InvalidInput,
                "an executable cannot be linked again",
            ));
        }
        let units: Vec<&Il> = inputs.iter().flat_map(|input| input.modules()).collect();
        let failed =
            |error: spirv::Error| BuildError { kind: ErrorKind::Failed, log: format!("{error}\n") };
        let modules =
            units.iter().map(|il| il.module()).collect::<Result<_, _>>().map_err(failed)?;
        let linker = Linker::new(modules).map_err(failed)?;
        if create_library {
            return Ok(Program(Contents::Library(units.iter().map(|&il| il.clone()).collect())));
        }
        let (mut kernels, mut forms_with_heap) = (Vec::new(), Vec::new());
        for finished in spirv::translate(&linker, deadline).map_err(failed)? {
            kernels.push(finished.kernel);
            forms_with_heap.extend(finished.form_with_heap);
        }
        Ok(Program(Contents::Executable { kernels, forms_with_heap }))
    }
}
