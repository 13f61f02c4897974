//! Connections: TLS, deadlines for idle clients, and a graceful end.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::handler::Handler;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::routes::{self, Connection, Server};
use super::sendfile::{SegmentQueue, SendfileSocket};
use super::site::Site;
use crate::files::{FileError, cannot};

/// How long a client may take over its TLS handshake, and over a request's head.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// After how many milliseconds a connection whose client has stopped reading is closed.
const SEND_TIMEOUT_MS: u32 = 60_000;
/// How long transfers under way get to finish when the server is told to stop.
const GRACE_PERIOD: Duration = Duration::from_secs(30);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// A server's certificate and key.
#[derive(Clone)]
pub struct Tls(TlsAcceptor);

struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
}

impl Tls {
    /// Reads a certificate chain and its key from two PEM files.
    pub fn read(certificates: &Path, key: &Path) -> Result<Self, FileError> {
        let chain = CertificateDer::pem_file_iter(certificates)
            .and_then(Iterator::collect)
            .map_err(io::Error::other)
            .map_err(cannot("read certificates from", certificates))?;
        let secret = PrivateKeyDer::from_pem_file(key)
            .map_err(io::Error::other)
            .map_err(cannot("read a key from", key))?;
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
            .map_err(io::Error::other)
            .map_err(cannot("use the certificate in", certificates))?;
        Ok(Self(TlsAcceptor::from(Arc::new(config))))
    }

    pub fn config(&self) -> Arc<ServerConfig> {
        self.0.config().clone()
    }
}

/// Answers requests. Without `on_signals` it does so for ever. With it, the server watches for SIGINT
/// and SIGTERM, and calls `on_signals` once it does. The first signal lets the transfers under way
/// finish, and a second one ends them.
pub fn serve(
    site: Site,
    listener: std::net::TcpListener,
    tls: Option<Tls>,
    on_signals: Option<&mut dyn FnMut()>,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let listener = TcpListener::from_std(listener)?;
        let mut signals = None;
        if let Some(announce) = on_signals {
            let interrupt = signal(SignalKind::interrupt())?;
            let terminate = signal(SignalKind::terminate())?;
            signals = Some(StopSignals { interrupt, terminate });
            announce();
        }
        accept_until_stopped(Arc::new(Server::new(site)), listener, tls, signals).await;
        Ok(())
    });
    runtime.shutdown_background();
    outcome
}

async fn accept_until_stopped(
    server: Arc<Server>,
    listener: TcpListener,
    tls: Option<Tls>,
    mut signals: Option<StopSignals>,
) {
    let connections = GracefulShutdown::new();
    loop {
        let accepted = tokio::select! {
            () = next_signal(&mut signals) => break,
            accepted = listener.accept() => accepted,
        };
        match accepted {
            Ok((stream, peer)) => {
                tokio::spawn(serve_stream(
                    stream,
                    peer,
                    tls.clone(),
                    server.clone(),
                    connections.watcher(),
                ));
            }
            // The likely cause is a lack of descriptors, which lasts until some connection ends.
            Err(error) => {
                log::warn!("cannot accept a connection: {error}");
                sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
            }
        }
    }
    drop(listener);
    tokio::select! {
        _ = timeout(GRACE_PERIOD, connections.shutdown()) => {}
        () = next_signal(&mut signals) => {}
    }
}

async fn next_signal(signals: &mut Option<StopSignals>) {
    let Some(signals) = signals else { return std::future::pending().await };
    tokio::select! {
        _ = signals.interrupt.recv() => {}
        _ = signals.terminate.recv() => {}
    }
}

async fn serve_stream(
    stream: TcpStream,
    peer: SocketAddr,
    tls: Option<Tls>,
    server: Arc<Server>,
    watcher: Watcher,
) {
    let _ = stream.set_nodelay(true);
    let _ = rustix::net::sockopt::set_tcp_user_timeout(&stream, SEND_TIMEOUT_MS);
    match tls {
        Some(Tls(acceptor)) => {
            if let Ok(Ok(stream)) = timeout(IDLE_TIMEOUT, acceptor.accept(stream)).await {
                serve_http(stream, Connection { server, peer, segments: None }, watcher).await;
            }
        }
        None => {
            let queue = SegmentQueue::default();
            let connection = Connection { server, peer, segments: Some(queue.clone()) };
            serve_http(SendfileSocket { stream, queue }, connection, watcher).await;
        }
    }
}

async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    connection: Connection,
    watcher: Watcher,
) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT);
    if connection.segments.is_some() {
        // A `SendfileSocket` must get a body's buffers themselves, and not copies of them.
        http.writev(true);
    }
    let service = TowerToHyperService::new(routes::answer.with_state(connection));
    if let Err(error) = watcher.watch(http.serve_connection(TokioIo::new(stream), service)).await {
        log::debug!("a connection ended: {error}");
    }
}
