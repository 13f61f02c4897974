//! Fetches images in the background, and keeps the ones used lately in memory.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use almacl_device::Fault;
use almacl_host::guest;
use serde_json::json;

use super::catalog::Catalog;
use super::message::{BitstreamKey, Files, Mailbox, ManagerRequest};
use crate::trace::{self, Activity};

/// Bytes of images kept after their use. Others are read from the cache and verified again.
const BUDGET: usize = 256 << 20;

pub(super) struct BitstreamCache {
    board: usize,
    mailbox: Arc<Mailbox>,
    fetching: HashSet<BitstreamKey>,
    /// Most recently used last.
    held: Vec<(BitstreamKey, Arc<Files>)>,
}

impl BitstreamCache {
    pub(super) fn new(board: usize, mailbox: Arc<Mailbox>) -> Self {
        Self { board, mailbox, fetching: HashSet::new(), held: Vec::new() }
    }

    pub(super) fn has_or_expects(&self, parcel: BitstreamKey) -> bool {
        self.fetching.contains(&parcel) || self.held.iter().any(|(held, _)| *held == parcel)
    }

    /// Starts a fetch unless the parcel is here or on its way. It ends in `Errand::Fetched`.
    pub(super) fn order(
        &mut self,
        catalog: &Arc<Catalog>,
        parcel: BitstreamKey,
    ) -> Result<(), Fault> {
        if !self.has_or_expects(parcel) {
            let (catalog, board, mailbox) = (catalog.clone(), self.board, self.mailbox.clone());
            let deliver = move || {
                let files =
                    guest::contain(|| fetch(&catalog, parcel, board)).map_err(Fault::bug).flatten();
                mailbox.send(ManagerRequest::Fetched(parcel, files));
            };
            guest::spawn("fetch", deliver).map_err(Fault::no_thread)?;
            self.fetching.insert(parcel);
        }
        Ok(())
    }

    /// A parcel that was only expected is kept if there is room. Otherwise it waits in the cache.
    pub(super) fn receive(
        &mut self,
        parcel: BitstreamKey,
        files: Result<Files, Fault>,
        is_wanted: bool,
    ) -> Result<(), Fault> {
        self.fetching.remove(&parcel);
        let files = files?;
        if is_wanted || self.size() + files.bitstream.len() <= BUDGET {
            self.held.push((parcel, Arc::new(files)));
        }
        Ok(())
    }

    /// Hands out a parcel for a load. Room is made only now, and never at the cost of a parcel that
    /// `is_wanted`, so that large images cannot push each other out before they are used.
    pub(super) fn take(
        &mut self,
        parcel: BitstreamKey,
        is_wanted: impl Fn(BitstreamKey) -> bool,
    ) -> Option<Arc<Files>> {
        let (_, files) = self.held.remove(self.held.iter().position(|(held, _)| *held == parcel)?);
        self.held.push((parcel, files.clone()));
        let mut size = self.size();
        self.held.retain(|(held, files)| {
            let stays = size <= BUDGET || (*held != parcel && is_wanted(*held));
            size -= if stays { 0 } else { files.bitstream.len() };
            stays
        });
        Some(files)
    }

    fn size(&self) -> usize {
        self.held.iter().map(|(_, files)| files.bitstream.len()).sum()
    }
}

pub(super) fn fetch(catalog: &Catalog, parcel: BitstreamKey, board: usize) -> Result<Files, Fault> {
    let (image, start) = (&catalog.images()[parcel.image], Instant::now());
    let mut fetched_bytes = 0;
    let mut get = |file: &bitstream_db::Blob| {
        let fetched = catalog
            .fetch(parcel.image, file)
            .map_err(|fault| fault.during(format!("cannot fetch image {}", image.name)))?;
        fetched_bytes += if fetched.from_cache { 0 } else { file.size };
        Ok::<_, Fault>(fetched.content)
    };
    let bitstream = get(&parcel.bitstream)?;
    let firmware = image.firmware.as_ref().map(get).transpose()?.unwrap_or_default();
    if fetched_bytes > 0 {
        let source = &catalog.source_of(parcel.image).name;
        log::info!("fetched image {} {} from {source}", image.name, image.version);
        trace::record(
            board,
            Activity::Fetch,
            &image.name,
            start..Instant::now(),
            || json!({ "version": image.version, "bytes": fetched_bytes, "from": source }),
        );
    }
    Ok(Files { bitstream, firmware })
}
