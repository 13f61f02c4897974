//! Connections: TLS, deadlines for idle clients, and a graceful end.

use std::io;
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
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::Site;
use super::routes::{self, Server};
use super::sendfile::{Outbox, Socket};
use crate::files::{FileError, cannot};

/// For a handshake, and for a request's head.
const IDLE: Duration = Duration::from_secs(30);
const STALL_MS: u32 = 60_000;
/// How long transfers under way get to finish.
const GRACE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Tls(TlsAcceptor);

impl Tls {
    /// Both files are PEM.
    pub fn read(certificates: &Path, key: &Path) -> Result<Self, FileError> {
        let chain = CertificateDer::pem_file_iter(certificates).and_then(Iterator::collect);
        let chain = chain
            .map_err(io::Error::other)
            .map_err(cannot("read certificates from", certificates))?;
        let secret = PrivateKeyDer::from_pem_file(key)
            .map_err(io::Error::other)
            .map_err(cannot("read a key from", key))?;
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret));
        Ok(Self(
            Arc::new(
                config
                    .map_err(io::Error::other)
                    .map_err(cannot("use the certificate in", certificates))?,
            )
            .into(),
        ))
    }

    pub fn config(&self) -> Arc<ServerConfig> {
        self.0.config().clone()
    }
}

/// Answers requests. With `on_signals`, it calls that once SIGINT and SIGTERM are being watched, and
/// on either it finishes the transfers under way and returns; a second one ends them too.
pub fn serve(
    site: Site,
    listener: std::net::TcpListener,
    tls: Option<Tls>,
    on_signals: Option<&mut dyn FnMut()>,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let (listener, site, connections) = (TcpListener::from_std(listener)?, Arc::new(Server::new(site)), GracefulShutdown::new());
        let mut signals = None;
        if let Some(announce) = on_signals {
            signals = Some((signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?));
            announce();
        }
        let mut told_to_stop = async || match &mut signals {
            Some((interrupt, terminate)) => tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} },
            None => std::future::pending().await,
        };
        loop {
            tokio::select! {
                () = told_to_stop() => break,
                accepted = listener.accept() => match accepted {
                    Ok((stream, _)) => drop(tokio::spawn(greet(stream, tls.clone(), site.clone(), connections.watcher()))),
                    // Out of descriptors, most likely, until some connection ends.
                    Err(error) => {
                        log::warn!("cannot accept a connection: {error}");
                        sleep(Duration::from_millis(100)).await;
                    }
                },
            }
        }
        drop(listener);
        tokio::select! { _ = timeout(GRACE, connections.shutdown()) => {}, () = told_to_stop() => {} }
        Ok(())
    });
    runtime.shutdown_background();
    outcome
}

async fn greet(stream: TcpStream, tls: Option<Tls>, site: Arc<Server>, watcher: Watcher) {
    let _ = stream.set_nodelay(true);
    // Ends a connection whose client has stopped reading.
    let _ = rustix::net::sockopt::set_tcp_user_timeout(&stream, STALL_MS);
    let Some(Tls(acceptor)) = tls else {
        let outbox = Outbox::default();
        return converse(Socket { stream, outbox: outbox.clone() }, Some(outbox), site, watcher)
            .await;
    };
    if let Ok(Ok(stream)) = timeout(IDLE, acceptor.accept(stream)).await {
        converse(stream, None, site, watcher).await;
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    outbox: Option<Outbox>,
    site: Arc<Server>,
    watcher: Watcher,
) {
    let (mut http, service) = (http1::Builder::new(), routes::answer.with_state((site, outbox)));
    http.timer(TokioTimer::new()).header_read_timeout(IDLE);
    if let Err(error) = watcher
        .watch(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(service)))
        .await
    {
        log::debug!("a connection ended: {error}");
    }
}
