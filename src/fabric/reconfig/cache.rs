//! Fetches bitstreams in the background, and keeps the recently used ones in memory.

use std::sync::Arc;

use almacl_device::Fault;
use almacl_host::guest;

use crate::fabric::bitstream::{BitstreamKey, Files};
use crate::fabric::manager_queue::{ManagerQueue, ManagerRequest};

/// The bytes that are kept after their use. Other files are read from disk and verified again.
const BUDGET: usize = 256 << 20;
/// The same limit for the number of bitstreams, since small ones may hold a compiled program alive.
const MAX_HELD: usize = 256;

pub struct BitstreamCache {
    /// The board's number, for the trace.
    board: usize,
    manager: Arc<ManagerQueue>,
    fetching: Vec<BitstreamKey>,
    /// The most recently used is last.
    held: Vec<(BitstreamKey, Arc<Files>)>,
}

impl BitstreamCache {
    pub fn new(board: usize, manager: Arc<ManagerQueue>) -> Self {
        Self { board, manager, fetching: Vec::new(), held: Vec::new() }
    }

    /// Whether the files are here or on their way.
    pub fn has_requested(&self, key: &BitstreamKey) -> bool {
        self.fetching.contains(key) || self.held.iter().any(|(held, _)| held == key)
    }

    /// Starts a fetch, unless the files are here or on their way. It ends in `ManagerRequest::Fetched`.
    pub fn request(&mut self, key: &BitstreamKey) -> Result<(), Fault> {
        if self.has_requested(key) {
            return Ok(());
        }
        let (fetched_key, board, manager) = (key.clone(), self.board, self.manager.clone());
        let fetch = move || {
            let files = guest::contain(|| fetched_key.fetch(board)).map_err(Fault::bug).flatten();
            manager.send(ManagerRequest::Fetched(fetched_key, files));
        };
        if key.bitstream.is_in_memory() {
            fetch();
        } else {
            guest::spawn("fetch", fetch).map_err(Fault::no_thread)?;
        }
        self.fetching.push(key.clone());
        Ok(())
    }

    /// Takes the result of a fetch. Files that nothing wants yet are kept only if there is room.
    pub fn receive(
        &mut self,
        key: &BitstreamKey,
        files: Result<Files, Fault>,
        is_wanted: bool,
    ) -> Result<(), Fault> {
        self.fetching.retain(|other| other != key);
        let files = files?;
        if is_wanted || self.size() + files.configuration.len() <= BUDGET {
            self.held.push((key.clone(), Arc::new(files)));
        }
        Ok(())
    }

    /// The files for a load, if they are here. Room is made only now, and never by dropping another
    /// bitstream that `is_wanted`, so that large ones cannot push each other out before they are used.
    pub fn take(
        &mut self,
        key: &BitstreamKey,
        is_wanted: impl Fn(&BitstreamKey) -> bool,
    ) -> Option<Arc<Files>> {
        let position = self.held.iter().position(|(held, _)| held == key)?;
        let entry = self.held.remove(position);
        let files = entry.1.clone();
        self.held.push(entry);
        let (mut size, mut count) = (self.size(), self.held.len());
        self.held.retain(|(held, files)| {
            let stays = (size <= BUDGET && count <= MAX_HELD) || (held != key && is_wanted(held));
            if !stays {
                size -= files.configuration.len();
                count -= 1;
            }
            stays
        });
        Some(files)
    }

    fn size(&self) -> usize {
        self.held.iter().map(|(_, files)| files.configuration.len()).sum()
    }
}
