//! Turns a source into a program: from a database if it has been published there, and otherwise with clang.

use std::sync::Arc;

use almacl_compiler::{BuildError, Built, Compiler, ErrorKind, Header, Source};
use bitstream_db::Digest;

use super::runner::ProgramRunner;
use crate::recording::{RecordedBuild, recorder};

/// What all of a board's programs share.
pub(super) struct Tools {
    pub compiler: Compiler,
    pub runner: Arc<dyn ProgramRunner>,
}

impl Tools {
    /// Makes an executable of a source that is a whole program.
    pub(super) fn build(&self, source: Source, options: &str) -> Result<Built, BuildError> {
        self.find_or_make(source, &[], options, true, || self.compiler.build(source, options))
    }

    /// Makes a compiled object.
    pub(super) fn compile(
        &self,
        source: Source,
        headers: &[Header],
        options: &str,
    ) -> Result<Built, BuildError> {
        let compile = || self.compiler.compile(source, headers, options);
        self.find_or_make(source, headers, options, false, compile)
    }

    /// The databases come first even if there is a clang, since another version of it would give other code than
    /// the published bitstreams have.
    fn find_or_make(
        &self,
        source: Source,
        headers: &[Header],
        options: &str,
        is_whole_program: bool,
        make: impl FnOnce() -> Result<Built, BuildError>,
    ) -> Result<Built, BuildError> {
        if let Some(recorder) = recorder() {
            let built = make()?;
            let program = built.program.clone();
            recorder.add_build(&RecordedBuild::of_source(
                &self.compiler,
                source,
                headers,
                options,
                program,
            ));
            return Ok(built);
        }
        let Some(published) = self.runner.published_programs() else { return make() };
        let why_not = match self.compiler.fingerprint(source, headers, options, is_whole_program) {
            Ok(fingerprint) => match published.fetch(Digest::from(fingerprint.digest)) {
                Ok(Some(program)) => return Ok(Built { program, log: String::new() }),
                Ok(None) => "no database has this source with these options".to_owned(),
                Err(why) => {
                    log::warn!("{why}");
                    why
                }
            },
            Err(why) => format!("no database can have this source, since {why}"),
        };
        make().map_err(|error| match error.kind {
            ErrorKind::NoCompiler => {
                BuildError { log: format!("{}note: {why_not}\n", error.log), ..error }
            }
            _ => error,
        })
    }
}
