//! What each request gets. A path names a file only by way of a parsed digest, so none leads out.

use std::fs::File;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use tokio::task::block_in_place;

use super::download::{Content, Download};
use super::metrics::Metrics;
use super::sendfile::Outbox;
use super::small_files::SmallFiles;
use super::upload::{self, Refusal, broken};
use super::{Pages, Site};
use crate::blob::{BLOBS, Digest};
use crate::index::{MAX_ROOT_SIZE, ROOT_FILE, RootIndex};
use crate::publish::Snapshot;
use crate::publish::store::{FolderStore, Store};
use crate::publish::web_store::IMMUTABLE;

pub(super) struct Server {
    site: Site,
    store: Arc<FolderStore>,
    metrics: Metrics,
    small_files: SmallFiles,
    /// A shared cache must not hand a private database to others.
    blob_caching: String,
    other_caching: String,
    /// With the root's file that they were made from.
    pages: Mutex<(Vec<u8>, Arc<Pages>)>,
}

/// Anything larger is sent from its file.
const SMALL_BLOB: u64 = 64 << 10;

pub(super) async fn answer(
    State((server, outbox)): State<(Arc<Server>, Option<Outbox>)>,
    request: Request,
) -> Response {
    let (head, body) = request.into_parts();
    let (path, headers) = (head.uri.path().strip_prefix('/').unwrap_or_default(), &head.headers);
    let blob = path.strip_prefix(BLOBS).and_then(|rest| rest.strip_prefix('/'));
    let kind = match path {
        ROOT_FILE => "index",
        "healthz" => "health",
        "metrics" => "metrics",
        _ if path == BLOBS || blob.is_some() => "blob",
        _ => "page",
    };
    let is_read = matches!(head.method, Method::GET | Method::HEAD);
    let done = |()| StatusCode::NO_CONTENT.into_response();
    let outcome = match (server.admit(headers, is_read && path != BLOBS), &head.method, blob) {
        _ if kind == "health" && is_read => server.health(),
        (Err(refusal), ..) => Err(refusal),
        (_, _, Some(name)) if is_read => server.blob(name, headers, outbox),
        _ if is_read => server.read(path, headers),
        (_, &Method::PUT, Some(name)) => match Digest::in_file_name(name) {
            Some(digest) => upload::put_blob(&server.store, digest, headers, body).await.map(done),
            None => Err(not_found()),
        },
        (_, &Method::PUT, None) if path == ROOT_FILE => {
            upload::put_root(&server.store, headers, body).await.map(done)
        }
        (_, &Method::DELETE, Some(name)) if FolderStore::is_own(name) => {
            server.store.remove(name).map_err(broken).map(done)
        }
        _ => Err(not_found()),
    };
    let mut response = outcome.unwrap_or_else(|(status, why)| (status, why + "\n").into_response());
    if response.status() == StatusCode::UNAUTHORIZED {
        for challenge in ["Bearer", "Basic realm=\"the password is your token\""] {
            response.headers_mut().append(WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
        }
    }
    server.metrics.count(kind, &response, head.method == Method::GET);
    response
}

impl Server {
    pub(super) fn new(site: Site) -> Self {
        let audience = if site.readers.is_empty() { "public" } else { "private" };
        Self {
            store: Arc::new(FolderStore(site.folder.clone())),
            site,
            metrics: Metrics::default(),
            small_files: SmallFiles::default(),
            blob_caching: format!("{audience}, {IMMUTABLE}"),
            other_caching: format!("{audience}, no-cache"),
            pages: Mutex::default(),
        }
    }

    fn admit(&self, headers: &HeaderMap, only_reads: bool) -> Result<(), Refusal> {
        let Site { readers, publishers, .. } = &self.site;
        if only_reads && (readers.is_empty() || readers.admit(headers)) || publishers.admit(headers)
        {
            Ok(())
        } else if !only_reads && (publishers.is_empty() || readers.admit(headers)) {
            Err((StatusCode::FORBIDDEN, "this takes a publisher's token".to_owned()))
        } else {
            Err((StatusCode::UNAUTHORIZED, "this takes a token".to_owned()))
        }
    }

    fn blob(
        &self,
        name: &str,
        headers: &HeaderMap,
        outbox: Option<Outbox>,
    ) -> Result<Response, Refusal> {
        let digest = Digest::in_file_name(name).ok_or_else(not_found)?;
        let path = self.store.0.join(digest.path());
        let content = match self.small_files.read(&path, SMALL_BLOB).map_err(unreadable)? {
            Some((bytes, _)) => Content::Memory(bytes),
            None => {
                let file = File::open(path).map_err(unreadable)?;
                let size = file.metadata().map_err(broken)?.len();
                Content::File(file, size, outbox)
            }
        };
        Download {
            content,
            content_type: "application/zstd",
            tag: digest.etag(),
            caching: &self.blob_caching,
        }
        .answer(headers)
        .map_err(broken)
    }

    fn read(&self, path: &str, headers: &HeaderMap) -> Result<Response, Refusal> {
        let send_known = |(bytes, digest): (Bytes, Digest), content_type| {
            Download {
                content: Content::Memory(bytes),
                content_type,
                tag: digest.etag(),
                caching: &self.other_caching,
            }
            .answer(headers)
            .map_err(broken)
        };
        let send = |bytes: Vec<u8>, content_type| {
            let digest = Digest::of(&bytes);
            send_known((bytes.into(), digest), content_type)
        };
        match path {
            ROOT_FILE => {
                let root = self
                    .small_files
                    .read(&self.store.0.join(ROOT_FILE), MAX_ROOT_SIZE)
                    .map_err(unreadable)?;
                send_known(
                    root.ok_or_else(|| broken("the root index is larger than its limit"))?,
                    "application/json",
                )
            }
            BLOBS => send(
                serde_json::to_vec(&block_in_place(|| self.store.list()).map_err(broken)?)
                    .map_err(broken)?,
                "application/json",
            ),
            "metrics" => {
                let page = self.metrics.render(self.root().as_ref()).map_err(broken)?;
                Ok((
                    [(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
                    page,
                )
                    .into_response())
            }
            _ => {
                let name = if path.is_empty() { "index.html" } else { path };
                let content_type = match name.rsplit_once('.') {
                    Some((_, "html")) => "text/html; charset=utf-8",
                    Some((_, "css")) => "text/css; charset=utf-8",
                    Some((_, "js")) => "text/javascript; charset=utf-8",
                    _ => return Err(not_found()),
                };
                let page =
                    block_in_place(|| self.pages())?.get(name).ok_or_else(not_found)?.clone();
                Ok(([(X_CONTENT_TYPE_OPTIONS, "nosniff")], send(page.into_bytes(), content_type)?)
                    .into_response())
            }
        }
    }

    /// Healthy means that a client would accept the index.
    fn health(&self) -> Result<Response, Refusal> {
        match self.root() {
            Some(root) if !root.has_expired() => Ok("ok\n".into_response()),
            Some(_) => Err((StatusCode::SERVICE_UNAVAILABLE, "the index has expired".to_owned())),
            None => Err((StatusCode::SERVICE_UNAVAILABLE, "there is no valid index".to_owned())),
        }
    }

    fn root(&self) -> Option<RootIndex> {
        Some(Snapshot::read(self.store.clone(), None).ok()?.root)
    }

    fn pages(&self) -> Result<Arc<Pages>, Refusal> {
        let (render, root) = self
            .site
            .pages
            .as_ref()
            .zip(self.store.root().map_err(broken)?)
            .ok_or_else(not_found)?;
        let mut cached = self.pages.lock().unwrap_or_else(PoisonError::into_inner);
        if cached.0 != root.file {
            let pages =
                Snapshot::read(self.store.clone(), None).and_then(|snapshot| render(&snapshot));
            *cached = (root.file, Arc::new(pages.map_err(broken)?));
        }
        Ok(cached.1.clone())
    }
}

fn unreadable(error: io::Error) -> Refusal {
    if error.kind() == io::ErrorKind::NotFound { not_found() } else { broken(error) }
}

fn not_found() -> Refusal {
    (StatusCode::NOT_FOUND, "there is no such file".to_owned())
}
