//! Picks the kind of store for a database's place.

use std::sync::Arc;

use super::folder_store::FolderStore;
use super::store::Store;
use super::web_store::WebStore;
use crate::location::{Access, Location};

pub(super) fn open_store(access: &Access) -> Arc<dyn Store> {
    match &access.location {
        Location::Folder(folder) => Arc::new(FolderStore { folder: folder.clone() }),
        Location::Web(_) | Location::S3 { .. } => Arc::new(WebStore::new(access.clone())),
    }
}
