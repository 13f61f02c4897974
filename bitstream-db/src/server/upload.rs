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

use crate::blob::Digest;
use crate::envelope::Envelope;
use crate::files;
use crate::image::MAX_IMAGE_SIZE;
use crate::index::{MAX_ROOT_SIZE, RootIndex};
use crate::publish::store::{FolderStore, Store};

const STALL: Duration = Duration::from_secs(60);

/// A status, and a sentence for the client.
pub(super) type Refusal = (StatusCode, String);

/// The cause goes to the log alone, since it names the server's files.
pub(super) fn broken(error: impl std::fmt::Display) -> Refusal {
    log::error!("{error}");
    (StatusCode::INTERNAL_SERVER_ERROR, "the server's log has the cause".to_owned())
}

pub(super) async fn put_blob(
    store: &FolderStore,
    digest: Digest,
    headers: &HeaderMap,
    body: Body,
) -> Result<(), Refusal> {
    let path = store.0.join(digest.path());
    check_conditions(headers, path.exists().then(|| digest.etag()).as_deref())?;
    let mut file = fs::create_dir_all(store.blobs())
        .and_then(|()| files::temporary_beside(&path))
        .map_err(broken)?;
    receive(body, MAX_IMAGE_SIZE, &mut file).await?;
    block_in_place(|| {
        let (found, _) =
            file.rewind().and_then(|()| Digest::of_stream(file.as_file())).map_err(broken)?;
        if found != digest {
            return Err((
                StatusCode::BAD_REQUEST,
                format!("expected SHA-256 {digest} but found {found}"),
            ));
        }
        files::persist(file, &path).map_err(broken)
    })
}

/// A token alone cannot replace the index: the new one must follow from the old one's key.
pub(super) async fn put_root(
    store: &FolderStore,
    headers: &HeaderMap,
    body: Body,
) -> Result<(), Refusal> {
    let mut file = Vec::new();
    receive(body, MAX_ROOT_SIZE, &mut file).await?;
    block_in_place(|| {
        let old = store.root().map_err(broken)?;
        check_conditions(headers, old.as_ref().and_then(|old| old.tag.as_deref()))?;
        let refuse = |why: String| (StatusCode::BAD_REQUEST, why);
        let signed_first = old.as_ref().map_or(&file, |old| &old.file);
        let key = Envelope::parse(signed_first).ok().and_then(|envelope| envelope.claimed_signer());
        let open = |file: &[u8]| {
            let key = key.ok_or_else(|| refuse("the index names no key".to_owned()))?;
            RootIndex::open(file, Some(&key)).map_err(|error| refuse(error.to_string()))
        };
        let sequence = open(&file)?.sequence;
        if old
            .as_ref()
            .map(|old| open(&old.file))
            .transpose()?
            .is_some_and(|old| sequence < old.sequence)
        {
            return Err(refuse("the index is older than the one here".to_owned()));
        }
        store.swap_root(old.as_ref(), &file).map_err(broken)?.then_some(()).ok_or_else(has_changed)
    })
}

fn check_conditions(headers: &HeaderMap, current_tag: Option<&str>) -> Result<(), Refusal> {
    let matches =
        headers.get(IF_MATCH).is_none_or(|tag| current_tag.is_some_and(|current| tag == current));
    if matches && !(headers.contains_key(IF_NONE_MATCH) && current_tag.is_some()) {
        Ok(())
    } else {
        Err(has_changed())
    }
}

fn has_changed() -> Refusal {
    (StatusCode::PRECONDITION_FAILED, "the file is not the one that was expected".to_owned())
}

async fn receive(body: Body, limit: u64, sink: &mut impl Write) -> Result<(), Refusal> {
    let (mut chunks, mut size) = (body.into_data_stream(), 0);
    let cut_short = || (StatusCode::BAD_REQUEST, "the upload was cut short".to_owned());
    while let Some(chunk) = timeout(STALL, chunks.next()).await.map_err(|_| cut_short())? {
        let chunk = chunk.map_err(|_| cut_short())?;
        size += chunk.len() as u64;
        if size > limit {
            return Err((
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("the limit is {} MiB", limit >> 20),
            ));
        }
        sink.write_all(&chunk).map_err(broken)?;
    }
    Ok(())
}
