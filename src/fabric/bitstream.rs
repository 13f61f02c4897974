//! A bitstream that a board can load, and its files.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use almacl_device::{Fault, FaultKind};
use bitstream_db::{BitstreamEntry, Blob, Digest};
use parking_lot::Mutex;
use serde_json::json;

use crate::library::Source;
use crate::trace::{self, Activity};

/// What users know as an image: a file for each region that it fits, and perhaps firmware.
pub struct Bitstream {
    pub entry: BitstreamEntry,
    digest: OnceLock<Digest>,
    /// The latest reading of its database. An earlier one may have expired, and then allows no download.
    source: Mutex<Arc<Source>>,
}

/// Names the files that put a bitstream in a region. Regions that share a file share a key.
#[derive(Clone, PartialEq)]
pub struct BitstreamKey {
    pub bitstream: Arc<Bitstream>,
    pub file: Blob,
}

/// The verified content of the files that a [`BitstreamKey`] names.
pub struct Files {
    pub configuration: Vec<u8>,
    pub firmware: Vec<u8>,
}

/// A board makes one object for each of its bitstreams, so equality is identity.
impl PartialEq for Bitstream {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Bitstream {
    pub fn new(entry: BitstreamEntry, source: Arc<Source>) -> Arc<Self> {
        Arc::new(Self { digest: OnceLock::new(), entry, source: Mutex::new(source) })
    }

    /// The hash by which a lock file pins it.
    pub fn digest(&self) -> &Digest {
        self.digest.get_or_init(|| self.entry.digest())
    }

    /// A bitstream that no database lists, and whose files stay in memory.
    pub fn built_here(image: BitstreamEntry<Vec<u8>>) -> Arc<Self> {
        let source = Source::in_memory("this machine's build", vec![image]);
        Self::new(source.images()[0].clone(), Arc::new(source))
    }

    pub fn set_source(&self, source: Arc<Source>) {
        *self.source.lock() = source;
    }

    pub fn is_in_memory(&self) -> bool {
        self.source.lock().is_in_memory()
    }

    pub fn name(&self) -> &str {
        &self.entry.name
    }

    pub fn fits(&self, region: usize) -> bool {
        self.entry.bitstream.for_region(region).is_some()
    }

    /// The files for a region, if the bitstream fits it.
    pub fn key_for(self: &Arc<Self>, region: usize) -> Option<BitstreamKey> {
        let file = *self.entry.bitstream.for_region(region)?;
        Some(BitstreamKey { bitstream: self.clone(), file })
    }
}

impl BitstreamKey {
    /// Reads and verifies the files, which may mean waiting for the network. `board` is for the trace.
    pub fn fetch(&self, board: usize) -> Result<Files, Fault> {
        let entry = &self.bitstream.entry;
        let source = self.bitstream.source.lock().clone();
        let start = Instant::now();
        let mut downloaded = 0;
        let mut read = |file: &Blob| match source.fetch(file) {
            Ok(fetched) => {
                if !fetched.from_cache {
                    downloaded += file.size;
                }
                Ok(fetched.content)
            }
            Err(error) => Err(Fault::new(
                FaultKind::NoBitstream,
                format!("cannot fetch image {}: {error}", entry.name),
            )),
        };
        let configuration = read(&self.file)?;
        let firmware = match &entry.firmware {
            Some(file) => read(file)?,
            None => Vec::new(),
        };
        if downloaded > 0 {
            log::info!("fetched image {} {} from {}", entry.name, entry.version, source.name);
            let details =
                || json!({ "version": entry.version, "bytes": downloaded, "from": source.name });
            trace::record(board, Activity::Fetch, &entry.name, start..Instant::now(), details);
        }
        Ok(Files { configuration, firmware })
    }
}
