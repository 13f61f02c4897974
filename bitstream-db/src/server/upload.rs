//! Taking files from a publisher. Nothing gets its name before it has been checked.

use std::fs;
use std::io::{Seek, Write};
use std::time::Duration;

use axum::body::Body;
use axum::http::header::{IF_MATCH, IF_NONE_MATCH};
use axum::http::{HeaderMap, StatusCode};
use futures_util::StreamExt;
use tokio::task::block_in_place;
use tokio::time::timeout;

use super::refusal::Refusal;
use crate::blob::Digest;
use crate::delegation::Delegation;
use crate::envelope::Envelope;
use crate::files::{self, Visibility};
use crate::image::MAX_IMAGE_SIZE;
use crate::index::{MAX_ROOT_SIZE, RootIndex};
use crate::publish::folder_store::FolderStore;
use crate::publish::store::Store;

/// How long a publisher may be silent in the middle of an upload.
const RECEIVE_TIMEOUT: Duration = Duration::from_secs(60);

/// Stores a blob, if its content has the hash that its name states. Returns its size.
pub(super) async fn put_blob(
    store: &FolderStore,
    digest: Digest,
    headers: &HeaderMap,
    body: Body,
) -> Result<u64, Refusal> {
    let path = store.folder.join(digest.path());
    check_conditions(headers, path.exists().then(|| digest.etag()).as_deref())?;
    fs::create_dir_all(store.blobs()).map_err(Refusal::internal)?;
    let mut file = files::temporary_beside(&path, Visibility::Shared).map_err(Refusal::internal)?;
    receive(body, MAX_IMAGE_SIZE, &mut file).await?;
    block_in_place(|| {
        file.rewind().map_err(Refusal::internal)?;
        let (found, size) = Digest::of_stream(file.as_file()).map_err(Refusal::internal)?;
        if found != digest {
            return Err(Refusal::bad_request(format!(
                "expected SHA-256 {digest} but found {found}"
            )));
        }
        files::persist(file, &path).map_err(Refusal::internal)?;
        Ok(size)
    })
}

/// Replaces the root. A token is not enough for that: the database's own key must have signed it, and
/// each publisher's key its publication. Returns what is new in it.
pub(super) async fn put_root(
    store: &FolderStore,
    headers: &HeaderMap,
    body: Body,
) -> Result<String, Refusal> {
    let mut file = Vec::new();
    receive(body, MAX_ROOT_SIZE, &mut file).await?;
    block_in_place(|| {
        let old = store.root().map_err(Refusal::internal)?;
        check_conditions(headers, old.as_ref().and_then(|old| old.etag.as_deref()))?;
        // A database's first root decides its key.
        let changes = check_succession(old.as_ref().map(|old| &old.file[..]), &file)?;
        if !store.swap_root(old.as_ref(), &file).map_err(Refusal::internal)? {
            return Err(precondition_failed());
        }
        Ok(changes)
    })
}

/// Checks that a client that trusts the old root would accept all of the new one. Returns who has signed what.
fn check_succession(old_file: Option<&[u8]>, new_file: &[u8]) -> Result<String, Refusal> {
    let first = Envelope::parse(old_file.unwrap_or(new_file)).ok();
    let Some(key) = first.and_then(|it| it.claimed_signer()) else {
        return Err(Refusal::bad_request("the index names no key"));
    };
    let open = |file| RootIndex::open(file, Some(&key)).map_err(Refusal::bad_request);
    let mut new = open(new_file)?;
    let old = old_file.map(open).transpose()?;
    if old.as_ref().is_some_and(|old| new.sequence < old.sequence) {
        return Err(Refusal::bad_request("the index is older than the one here"));
    }
    if let Some(why) = new.refusals.pop() {
        return Err(Refusal::bad_request(why));
    }

    let mut changes = Vec::new();
    if old.as_ref().is_none_or(|old| new.sequence > old.sequence) {
        changes.push(format!("index {}, signed by the root key", new.sequence));
    }
    for delegation in &mut new.delegations {
        let known = old.as_ref().and_then(|old| old.counterpart(delegation));
        if delegation.contents() != known.and_then(Delegation::contents) {
            delegation.accept_or_keep(known).map_err(Refusal::bad_request)?;
            changes.push(format!("a new index of the publisher {}", delegation.name));
        }
    }
    Ok(if changes.is_empty() { "nothing new".to_owned() } else { changes.join("; ") })
}

/// Evaluates `If-Match` and `If-None-Match` against the ETag of the file, if there is a file.
fn check_conditions(headers: &HeaderMap, current_etag: Option<&str>) -> Result<(), Refusal> {
    if let Some(expected) = headers.get(IF_MATCH)
        && current_etag.is_none_or(|current| expected != current)
    {
        return Err(precondition_failed());
    }
    if headers.contains_key(IF_NONE_MATCH) && current_etag.is_some() {
        return Err(precondition_failed());
    }
    Ok(())
}

fn precondition_failed() -> Refusal {
    Refusal::new(StatusCode::PRECONDITION_FAILED, "the file is not the one that was expected")
}

async fn receive(body: Body, limit: u64, sink: &mut impl Write) -> Result<(), Refusal> {
    let cut_short = || Refusal::bad_request("the upload was cut short");
    let mut chunks = body.into_data_stream();
    let mut size = 0;
    while let Some(chunk) =
        timeout(RECEIVE_TIMEOUT, chunks.next()).await.map_err(|_| cut_short())?
    {
        let chunk = chunk.map_err(|_| cut_short())?;
        size += chunk.len() as u64;
        if size > limit {
            let reason = format!("the limit is {} MiB", limit >> 20);
            return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, reason));
        }
        sink.write_all(&chunk).map_err(Refusal::internal)?;
    }
    Ok(())
}
