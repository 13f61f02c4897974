//! Makes a board's programs, and says which language it takes.

use std::ffi::CStr;
use std::sync::Arc;

use almacl_compiler::{Il, Profile, options};
use almacl_device::{
    BuildTime, Capabilities, Compiler, DeviceInfo, Error, Language, Linked, Program, Result,
    downcast_all,
};
use bitstream_db::Cache;
use opencl_sys as cl;

use super::program::BoardProgram;
use super::recipe::Recipe;
use super::runner::ProgramRunner;
use super::tools::Tools;

/// A device of the full profile allows buffers of at least this size.
const FULL_PROFILE_ALLOCATION: u64 = 32 << 20;

pub struct BoardCompiler {
    tools: Arc<Tools>,
    capabilities: Capabilities,
}

impl BoardCompiler {
    /// It looks for no tool and touches no file until a source is built.
    pub fn new(runner: Arc<dyn ProgramRunner>, board: &DeviceInfo, cache: Option<&Cache>) -> Self {
        let is_full_profile = board.max_allocation >= FULL_PROFILE_ALLOCATION;
        let compiler = almacl_compiler::Compiler {
            cache_folder: cache.map(|cache| cache.builds().join("programs")),
            profile: if is_full_profile { Profile::Full } else { Profile::Embedded },
            toolchain: None,
        };
        let mut capabilities = Capabilities::of_board().clone();
        let extensions = &mut capabilities.extensions;
        extensions.extend(options::EXTENSIONS.iter().map(|&name| name.to_owned()));
        extensions.extend((!is_full_profile).then(|| "cles_khr_int64".to_owned()));
        extensions.sort();
        extensions.dedup();
        capabilities.language = Some(Language {
            is_full_profile,
            versions: options::LANGUAGE_VERSIONS,
            features: options::FEATURES,
            spirv_versions: options::SPIRV_VERSIONS,
        });
        Self { tools: Arc::new(Tools { compiler, runner }), capabilities }
    }

    /// The capabilities of a board that has this compiler.
    pub fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }
}

impl Compiler for BoardCompiler {
    fn takes_il(&self) -> bool {
        true
    }

    fn can_defer(&self) -> bool {
        true
    }

    fn program_from_source(&self, source: &[u8]) -> Result<Box<dyn Program>> {
        Ok(Box::new(BoardProgram::of_source(self.tools.clone(), source)))
    }

    fn program_from_il(&self, il: &[u8]) -> Result<Box<dyn Program>> {
        let il = Il::new(il).map_err(|error| Error::new(cl::CL_INVALID_VALUE, error))?;
        Ok(Box::new(BoardProgram::of_il(self.tools.clone(), il)))
    }

    fn program_from_binary(&self, binary: &[u8]) -> Result<Box<dyn Program>> {
        let recipe = Recipe::from_binary(binary).map_err(|why| {
            Error::new(
                cl::CL_INVALID_BINARY,
                format!("{why}; bitstreams come only from a database"),
            )
        })?;
        Ok(Box::new(BoardProgram::of_binary(self.tools.clone(), recipe)))
    }

    fn link(&self, inputs: &[&dyn Program], options: &CStr, time: BuildTime) -> Result<Linked> {
        BoardProgram::link(self.tools.clone(), &downcast_all(inputs)?, options, time)
    }
}
