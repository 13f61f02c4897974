//! The parts of a board that both the device and its compiled programs use. Each is made when first needed.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock, Weak};

use almacl_device::{Caller, Fault};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::bitstream::Bitstream;
use super::catalog::Catalog;
use super::context::BoardContext;
use super::engine_lock::EngineLock;
use super::message::Message;
use super::synthesis::BitstreamBuild;
use crate::library::{Library, Selection};

pub struct Services {
    pub context: Arc<BoardContext>,
    pub library: Arc<Library>,
    catalog: Mutex<Option<Arc<Catalog>>>,
    /// The bitstreams in use that were built on this machine, by their folders.
    built: Mutex<FxHashMap<PathBuf, Weak<Bitstream>>>,
    engine: OnceLock<Result<Arc<EngineLock>, Fault>>,
}

impl Services {
    pub fn new(context: Arc<BoardContext>, library: Arc<Library>) -> Self {
        Self {
            context,
            library,
            catalog: Mutex::new(None),
            built: Mutex::default(),
            engine: OnceLock::new(),
        }
    }

    pub fn start_engine(&self) -> Result<(), Fault> {
        self.engine.get_or_init(|| EngineLock::start(self.context.clone()));
        self.engine().map(drop)
    }

    pub fn engine(&self) -> Result<&Arc<EngineLock>, Fault> {
        match self.engine.get() {
            Some(started) => started.as_ref().map_err(Fault::clone),
            None => Err(Fault::bug("the board has not been started".to_owned())),
        }
    }

    /// Gives the engine a message from one of the driver's threads, and has it handled.
    pub fn send(&self, message: Message) {
        if let Ok(engine) = self.engine() {
            engine.post(message);
            engine.advance(Caller::Driver);
        }
    }

    /// The first call may read a database.
    pub fn catalog(&self) -> Result<Arc<Catalog>, Fault> {
        self.with_catalog(Arc::clone)
    }

    /// Like [`Self::catalog`], but cheaper. `read` runs under a lock, so it must be quick.
    pub fn with_catalog<T>(&self, read: impl FnOnce(&Arc<Catalog>) -> T) -> Result<T, Fault> {
        let mut catalog = self.catalog.lock();
        if let Some(catalog) = &*catalog {
            return Ok(read(catalog));
        }
        let opened = Catalog::new(&self.context, self.select(&self.library)?, None);
        Ok(read(catalog.insert(Arc::new(opened))))
    }

    /// A build's result, if it has one. Equal kernels get one object, and so share the regions that hold it.
    pub fn built_bitstream(&self, build: &BitstreamBuild) -> Option<Arc<Bitstream>> {
        let mut built = self.built.lock();
        if let Some(bitstream) = built.get(build.folder()).and_then(Weak::upgrade) {
            return Some(bitstream);
        }
        let bitstream = Bitstream::built_here(build.result()?);
        built.retain(|_, other| other.strong_count() > 0);
        built.insert(build.folder().to_owned(), Arc::downgrade(&bitstream));
        Some(bitstream)
    }

    pub fn select(&self, library: &Library) -> Result<Selection, Fault> {
        library.select(&*self.context.board, self.context.policy.uses_inexact())
    }

    /// Returns the previous catalog, if there was one. The caller sends `Message::CatalogChanged`.
    pub fn replace_catalog(&self, selection: Selection) -> Option<Arc<Catalog>> {
        let mut catalog = self.catalog.lock();
        let next = Catalog::new(&self.context, selection, catalog.as_deref());
        catalog.replace(Arc::new(next))
    }
}
