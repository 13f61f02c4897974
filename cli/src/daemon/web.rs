//! The daemon's read-only pages.

use std::net::TcpListener;
use std::sync::Arc;
use std::thread;

use almacl::share::Daemon;
use anyhow::Result;
use axum::Router;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use serde_json::{Value, json};

use super::metrics;
use crate::listing;

const JSON: &str = "application/json";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// One thread answers, so that no number of requests can crowd out the clients.
pub fn start(listener: TcpListener, daemon: Arc<Daemon>) -> Result<()> {
    let page = |kind: &'static str, render: fn(&Daemon) -> String| {
        get(move |State(daemon): State<Arc<Daemon>>| async move {
            ([(CONTENT_TYPE, kind)], render(&daemon))
        })
    };
    let routes = Router::new()
        .route("/status", page(JSON, |daemon| format!("{:#}\n", json!(daemon.status()))))
        .route("/inventory", page(JSON, |daemon| format!("{:#}\n", inventory(daemon))))
        .route("/metrics", page(OPEN_METRICS, |daemon| metrics::render(&daemon.status())))
        .with_state(daemon);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    listener.set_nonblocking(true)?;
    let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
    thread::spawn(move || runtime.block_on(axum::serve(listener, routes).into_future()));
    Ok(())
}

fn inventory(daemon: &Daemon) -> Value {
    let boards = daemon.fabrics().iter().map(|fabric| {
        let mut board = listing::describe(fabric).json;
        match fabric.catalog() {
            Ok(catalog) => {
                board["kernels"] = catalog
                    .kernels()
                    .iter()
                    .map(|kernel| kernel.description.name.as_str())
                    .collect();
                board["images"] = catalog
                    .images()
                    .iter()
                    .map(|image| json!({ "name": image.name, "version": image.version }))
                    .collect();
            }
            Err(fault) => board["error"] = fault.message.into(),
        }
        board
    });
    json!({ "almacl": env!("CARGO_PKG_VERSION"), "boards": Value::from_iter(boards) })
}
