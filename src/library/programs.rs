//! The programs that come with a board's images, by the fingerprints of their sources.

use std::collections::HashMap;
use std::sync::Arc;

use almacl_compiler::Program;
use bitstream_db::{BitstreamEntry, Blob, Digest};

use super::source::Source;

#[derive(Clone, Default)]
pub struct PublishedPrograms {
    /// The files of each program, best first.
    files: HashMap<Digest, Vec<(Arc<Source>, Blob)>>,
}

impl PublishedPrograms {
    /// Adds an image's programs, after those that are known already.
    pub(super) fn add(&mut self, source: &Arc<Source>, image: &BitstreamEntry) {
        for program in &image.programs {
            let files = self.files.entry(program.fingerprint).or_default();
            if files
                .iter()
                .all(|(known, file)| !Arc::ptr_eq(known, source) || *file != program.binary)
            {
                files.push((source.clone(), program.binary));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// The first published program for this source that can be loaded. It may wait for the network.
    pub(crate) fn fetch(&self, fingerprint: Digest) -> Result<Option<Program>, String> {
        let mut outcome = Ok(None);
        for (source, file) in self.files.get(&fingerprint).into_iter().flatten() {
            let why = match source.fetch(file).map(|file| Program::from_binary(&file.content)) {
                Ok(Ok(program)) => {
                    log::info!("took the program of a source from {}", source.name);
                    return Ok(Some(program));
                }
                Ok(Err(error)) => error.to_string(),
                Err(error) => error.to_string(),
            };
            outcome =
                Err(format!("cannot use the program that {} has for a source: {why}", source.name));
        }
        outcome
    }
}
