//! Serves a database's folder over HTTP.

use std::io;
use std::net::TcpListener;
use std::path::Path;

use axum::Router;
use tower_http::services::{ServeDir, ServeFile};

use crate::index::ROOT_FILE;

/// Answers requests until the process ends. Only the index and the blobs are served, whatever else
/// lies in the folder.
pub fn serve(folder: &Path, listener: TcpListener) -> io::Result<()> {
    let routes = Router::new()
        .route_service(&format!("/{ROOT_FILE}"), ServeFile::new(folder.join(ROOT_FILE)))
        .nest_service("/blobs", ServeDir::new(folder.join("blobs")));
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime
        .block_on(async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await })
}
