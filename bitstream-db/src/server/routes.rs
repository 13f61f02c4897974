//! Decides what each request gets. A path names a file only by way of a parsed digest, so no request
//! can reach outside the database.

use std::fs::File;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use tokio::task::block_in_place;

use super::download::{Content, Download};
use super::metrics::Metrics;
use super::refusal::Refusal;
use super::sendfile::SegmentQueue;
use super::site::{Pages, Site};
use super::small_files::SmallFiles;
use super::upload;
use crate::blob::{BLOBS, Digest};
use crate::expiry;
use crate::index::{FORMAT, MAX_ROOT_SIZE, ROOT_FILE, RootIndex};
use crate::publish::Snapshot;
use crate::publish::folder_store::FolderStore;
use crate::publish::store::{IMMUTABLE, Store, is_own_file};

/// A blob up to this size is kept in memory. A larger one is sent from its file.
const MAX_SMALL_BLOB_SIZE: u64 = 64 << 10;
const JSON: &str = "application/json";
const OPENMETRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) struct Server {
    site: Site,
    store: Arc<FolderStore>,
    metrics: Metrics,
    small_files: SmallFiles,
    /// The `Cache-Control` of blobs, and of everything else. For a private database both keep shared
    /// caches from handing it to others.
    blob_caching: String,
    other_caching: String,
    rendered: Mutex<RenderedPages>,
}

/// What the requests of one connection share.
#[derive(Clone)]
pub(super) struct Connection {
    pub server: Arc<Server>,
    pub peer: SocketAddr,
    /// `None` under TLS, where sendfile cannot be used.
    pub segments: Option<SegmentQueue>,
}

#[derive(Default)]
struct RenderedPages {
    /// The root's file that the pages were made from.
    root_file: Vec<u8>,
    pages: Arc<Pages>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Route<'a> {
    Root,
    Health,
    Metrics,
    BlobList,
    /// A file in the blobs' folder, by name.
    Blob(&'a str),
    Page(&'a str),
}

pub(super) async fn answer(State(connection): State<Connection>, request: Request) -> Response {
    let Connection { server, peer, segments } = connection;
    let (head, body) = request.into_parts();
    let route = Route::of(head.uri.path());
    let outcome = if matches!(head.method, Method::GET | Method::HEAD) {
        server.read(route, &head.headers, segments)
    } else {
        let outcome = server.write(route, &head, body).await;
        server.log_write(peer, &head, &outcome);
        outcome.map(|_| StatusCode::NO_CONTENT.into_response())
    };
    let response = outcome.into_response();
    server.metrics.count(route.label(), &response, head.method == Method::GET);
    response
}

impl<'a> Route<'a> {
    fn of(path: &'a str) -> Self {
        match path.strip_prefix('/').unwrap_or_default() {
            ROOT_FILE => Self::Root,
            "healthz" => Self::Health,
            "metrics" => Self::Metrics,
            BLOBS => Self::BlobList,
            "" => Self::Page("index.html"),
            path => match path.split_once('/') {
                Some((BLOBS, name)) => Self::Blob(name),
                _ => Self::Page(path),
            },
        }
    }

    /// The value of the label `kind` in the metrics.
    fn label(self) -> &'static str {
        match self {
            Self::Root => "index",
            Self::Health => "health",
            Self::Metrics => "metrics",
            Self::BlobList | Self::Blob(_) => "blob",
            Self::Page(_) => "page",
        }
    }
}

impl Server {
    pub(super) fn new(site: Site) -> Self {
        let audience = if site.readers.is_empty() { "public" } else { "private" };
        Self {
            store: Arc::new(FolderStore { folder: site.folder.clone() }),
            site,
            metrics: Metrics::default(),
            small_files: SmallFiles::default(),
            blob_caching: format!("{audience}, {IMMUTABLE}"),
            other_caching: format!("{audience}, no-cache"),
            rendered: Mutex::default(),
        }
    }

    fn read(
        &self,
        route: Route,
        headers: &HeaderMap,
        segments: Option<SegmentQueue>,
    ) -> Result<Response, Refusal> {
        match route {
            Route::Health => {}
            Route::BlobList => self.require_publisher(headers)?,
            _ => self.require_reader(headers)?,
        }
        match route {
            Route::Health => self.health(),
            Route::Root => self.send_root(headers),
            Route::Blob(name) => self.send_blob(name, headers, segments),
            Route::Page(name) => self.send_page(name, headers),
            Route::BlobList => {
                let files = block_in_place(|| self.store.list()).map_err(Refusal::internal)?;
                let json = serde_json::to_vec(&files).map_err(Refusal::internal)?;
                self.send_changing(Digest::of(&json), json.into(), JSON, headers)
            }
            Route::Metrics => {
                let page = self.metrics.render(self.root().as_ref()).map_err(Refusal::internal)?;
                Ok(([(CONTENT_TYPE, OPENMETRICS)], page).into_response())
            }
        }
    }

    /// Returns what it has done, for the log.
    async fn write(&self, route: Route<'_>, head: &Parts, body: Body) -> Result<String, Refusal> {
        self.require_publisher(&head.headers)?;
        match (&head.method, route) {
            (&Method::PUT, Route::Root) => upload::put_root(&self.store, &head.headers, body).await,
            (&Method::PUT, Route::Blob(name)) => {
                let digest = Digest::in_file_name(name).ok_or_else(Refusal::not_found)?;
                let size = upload::put_blob(&self.store, digest, &head.headers, body).await?;
                Ok(format!("stored {size} bytes"))
            }
            (&Method::DELETE, Route::Blob(name)) if is_own_file(name) => {
                self.require_collection()?;
                self.store.remove(name).map_err(Refusal::internal)?;
                Ok("deleted".to_owned())
            }
            _ => Err(Refusal::not_found()),
        }
    }

    /// One line for each request to change something. A token is named by its line in the file of tokens.
    fn log_write(&self, peer: SocketAddr, head: &Parts, outcome: &Result<String, Refusal>) {
        let time = humantime::format_rfc3339_seconds(SystemTime::now());
        let token = match self.site.publishers.line_of(&head.headers) {
            Some(line) => format!("token {line}"),
            None if head.headers.contains_key(AUTHORIZATION) => "another token".to_owned(),
            None => "no token".to_owned(),
        };
        let request = format!(
            "{:.20} {:.100}",
            head.method.as_str(),
            head.uri.path().escape_debug().to_string()
        );
        match outcome {
            Ok(done) => log::info!("{time} {peer} {token}: {request}: {done}"),
            Err(refusal) => log::info!("{time} {peer} {token}: {request}: refused with {refusal}"),
        }
    }

    /// Where there are several publishers, one's token must not be enough to delete another's files. Only the root
    /// key can start a collection.
    fn require_collection(&self) -> Result<(), Refusal> {
        let Some(root) = self.root().filter(|root| root.format != FORMAT) else { return Ok(()) };
        if root.collecting_until.is_some_and(|until| expiry::time_of(until) > SystemTime::now()) {
            return Ok(());
        }
        Err(Refusal::new(
            StatusCode::FORBIDDEN,
            "only `almacl db gc` with the root key deletes files here",
        ))
    }

    fn require_reader(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let Site { readers, publishers, .. } = &self.site;
        if readers.is_empty() || readers.admit(headers) || publishers.admit(headers) {
            return Ok(());
        }
        Err(unauthorized(headers))
    }

    fn require_publisher(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let Site { readers, publishers, .. } = &self.site;
        if publishers.admit(headers) {
            Ok(())
        } else if publishers.is_empty() {
            Err(Refusal::new(StatusCode::FORBIDDEN, "this server takes no uploads"))
        } else if readers.admit(headers) {
            Err(Refusal::new(StatusCode::FORBIDDEN, "this takes a publisher's token"))
        } else {
            Err(unauthorized(headers))
        }
    }

    fn send_root(&self, headers: &HeaderMap) -> Result<Response, Refusal> {
        let path = self.store.folder.join(ROOT_FILE);
        let Some(root) =
            self.small_files.read(&path, MAX_ROOT_SIZE).map_err(Refusal::unreadable)?
        else {
            return Err(Refusal::internal("the root index is larger than its limit"));
        };
        self.send_changing(root.digest, root.content, JSON, headers)
    }

    fn send_blob(
        &self,
        name: &str,
        headers: &HeaderMap,
        segments: Option<SegmentQueue>,
    ) -> Result<Response, Refusal> {
        let digest = Digest::in_file_name(name).ok_or_else(Refusal::not_found)?;
        let path = self.store.folder.join(digest.path());
        let small =
            self.small_files.read(&path, MAX_SMALL_BLOB_SIZE).map_err(Refusal::unreadable)?;
        let content = match small {
            Some(small) => Content::Memory(small.content),
            None => {
                let file = File::open(path).map_err(Refusal::unreadable)?;
                let size = file.metadata().map_err(Refusal::internal)?.len();
                Content::File { file, size, segments }
            }
        };
        let download = Download {
            content,
            content_type: "application/zstd",
            etag: digest.etag(),
            caching: &self.blob_caching,
        };
        download.answer(headers).map_err(Refusal::internal)
    }

    fn send_page(&self, name: &str, headers: &HeaderMap) -> Result<Response, Refusal> {
        let content_type = match name.rsplit_once('.') {
            Some((_, "html")) => "text/html; charset=utf-8",
            Some((_, "css")) => "text/css; charset=utf-8",
            Some((_, "js")) => "text/javascript; charset=utf-8",
            _ => return Err(Refusal::not_found()),
        };
        let pages = block_in_place(|| self.pages())?;
        let page = Bytes::from(pages.get(name).ok_or_else(Refusal::not_found)?.clone());
        let response = self.send_changing(Digest::of(&page), page, content_type, headers)?;
        Ok(([(X_CONTENT_TYPE_OPTIONS, "nosniff")], response).into_response())
    }

    /// Sends content that may be different at the next request. `digest` is its hash.
    fn send_changing(
        &self,
        digest: Digest,
        content: Bytes,
        content_type: &'static str,
        headers: &HeaderMap,
    ) -> Result<Response, Refusal> {
        let download = Download {
            content: Content::Memory(content),
            content_type,
            etag: digest.etag(),
            caching: &self.other_caching,
        };
        download.answer(headers).map_err(Refusal::internal)
    }

    /// The server is healthy if a client would accept its index.
    fn health(&self) -> Result<Response, Refusal> {
        let problem = match self.root() {
            Some(root) if !root.has_expired() => return Ok("ok\n".into_response()),
            Some(_) => "the index has expired",
            None => "there is no valid index",
        };
        Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, problem))
    }

    fn root(&self) -> Option<RootIndex> {
        Some(Snapshot::read(self.store.clone(), None).ok()?.root)
    }

    /// The catalogue's pages, which are made again if the root has changed.
    fn pages(&self) -> Result<Arc<Pages>, Refusal> {
        let render = self.site.pages.as_ref().ok_or_else(Refusal::not_found)?;
        let root = self.store.root().map_err(Refusal::internal)?.ok_or_else(Refusal::not_found)?;
        let mut rendered = self.rendered.lock().unwrap_or_else(PoisonError::into_inner);
        if rendered.root_file != root.file {
            let snapshot = Snapshot::read(self.store.clone(), None).map_err(Refusal::internal)?;
            let pages = Arc::new(render(&snapshot).map_err(Refusal::internal)?);
            *rendered = RenderedPages { root_file: root.file, pages };
        }
        Ok(rendered.pages.clone())
    }
}

fn unauthorized(headers: &HeaderMap) -> Refusal {
    let has_token = headers.contains_key(AUTHORIZATION);
    let why = if has_token { "the token is not known here" } else { "this takes a token" };
    Refusal::new(StatusCode::UNAUTHORIZED, why)
}
