//! The daemon's read-only HTTP pages.

use std::net::TcpListener;
use std::sync::Arc;
use std::thread;

use anyhow::Result;
use axum::Router;
use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::get;
use serde_json::{Value, json};

use crate::credentials::CurrentCredentials;
use crate::daemon::Daemon;
use crate::metrics;

const JSON: &str = "application/json";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Serves the pages on one thread, so that no number of requests can crowd out the clients.
pub(crate) fn start(
    listener: TcpListener,
    daemon: &Arc<Daemon>,
    credentials: &Arc<CurrentCredentials>,
) -> Result<()> {
    let page = |content_type: &'static str, render: fn(&Daemon) -> String| {
        let daemon = daemon.clone();
        let credentials = credentials.clone();
        get(move |headers: HeaderMap| async move {
            if credentials.get().http_tokens.as_ref().is_some_and(|it| !it.admit(&headers)) {
                let challenge = [(WWW_AUTHENTICATE, "Basic realm=\"almacl\"")];
                return (StatusCode::UNAUTHORIZED, challenge, "a token is needed\n")
                    .into_response();
            }
            ([(CONTENT_TYPE, content_type)], render(&daemon)).into_response()
        })
    };
    let routes = Router::new()
        .route("/status", page(JSON, |daemon| format!("{:#}\n", json!(daemon.status()))))
        .route("/inventory", page(JSON, |daemon| format!("{:#}\n", inventory(daemon))))
        .route("/metrics", page(OPEN_METRICS, |daemon| metrics::render(&daemon.status())));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    listener.set_nonblocking(true)?;
    let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
    thread::spawn(move || runtime.block_on(axum::serve(listener, routes).into_future()));
    Ok(())
}

fn inventory(daemon: &Daemon) -> Value {
    let boards: Vec<_> = daemon.boards().iter().map(|board| board.inventory()).collect();
    json!({ "almacl": env!("CARGO_PKG_VERSION"), "boards": boards })
}
