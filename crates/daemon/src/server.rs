//! The daemon as a process: its sockets, its signals, and an orderly stop.

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use almacl::Fabric;
use almacl::config::Config;
use anyhow::{Context, Result, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};

use crate::account::UserLimits;
use crate::board::Board;
use crate::credentials::{CredentialFiles, CurrentCredentials};
use crate::daemon::Daemon;
use crate::grants::Grants;
use crate::peer::Entrance;
use crate::reload::{self, CatalogReloader, CredentialReloader, StoredSettings};
use crate::session::Ending;
use crate::socket_file::{self, SocketFile};
use crate::{listener, web};

/// How long clients get to save their buffers after their launches have been aborted.
const SAVE_TIMEOUT: Duration = Duration::from_secs(20);
/// How long the boards get to fall idle after the sessions have ended.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(5);

pub struct Settings {
    /// `None` stands for the system's socket.
    pub socket: Option<PathBuf>,
    /// The group that may use the socket.
    pub group: Option<String>,
    /// With this, nobody is an operator on the other socket. The system's daemon has one by default.
    pub operator_socket: Option<PathBuf>,
    pub limits: UserLimits,
    /// How many builds may run at once.
    pub build_jobs: usize,
    /// Where to take remote clients.
    pub tls_address: Option<String>,
    /// Where to serve the status pages.
    pub http_address: Option<String>,
    pub credentials: CredentialFiles,
    /// How long running launches may take to finish when the daemon is asked to stop.
    pub drain_timeout: Duration,
    /// How often the databases are read again.
    pub refresh_interval: Duration,
}

pub struct Server {
    daemon: Arc<Daemon>,
    addresses: Vec<String>,
    drain_timeout: Duration,
    /// Gets a message for each SIGTERM and SIGINT.
    stop_requests: Receiver<()>,
    _socket_files: Vec<SocketFile>,
}

impl Server {
    /// Opens the sockets and the boards, and starts serving. No other thread may be running yet.
    pub fn start(
        settings: Settings,
        open_boards: impl FnOnce(&Config) -> Result<Vec<Fabric>>,
    ) -> Result<Self> {
        // Every thread inherits this mask, so only the one that waits for these signals gets them.
        // With SIGXFSZ blocked, a log that reaches `ulimit -f` is an error and not the daemon's end.
        let signals =
            SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGXFSZ]);
        signals.thread_block()?;
        let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files);

        let sockets = socket_file::listen(
            settings.socket.as_deref(),
            settings.group.as_deref(),
            settings.operator_socket.as_deref(),
        )?;
        let credentials = Arc::new(CurrentCredentials::new(settings.credentials.read()?));
        let remote = settings.tls_address.as_deref().map(bind).transpose()?;
        let http = settings.http_address.as_deref().map(bind).transpose()?;
        if let Some(http) = &http {
            ensure!(
                http.local_addr()?.ip().to_canonical().is_loopback()
                    || settings.credentials.http_tokens.is_some(),
                "the pages name every user and kernel, so beyond loopback --http needs --http-tokens"
            );
        }

        let stored = StoredSettings::read()?;
        let mut boards = Vec::new();
        for fabric in open_boards(&stored.config)? {
            boards.push(Arc::new(Board::start(fabric)?));
        }
        stored.config.start_trace();
        let daemon = Arc::new(Daemon::new(boards, settings.limits, settings.build_jobs));

        let mut addresses = Vec::new();
        if let Some(remote) = remote {
            addresses.push(format!("tls://{}", remote.local_addr()?));
            let (daemon, credentials) = (daemon.clone(), credentials.clone());
            thread::spawn(move || listener::serve_remotely(&remote, &daemon, &credentials));
        }
        if let Some(http) = http {
            addresses.push(format!("http://{}/", http.local_addr()?));
            web::start(http, &daemon, &credentials)?;
        }
        let local_address = sockets.users.local_addr()?;
        addresses.push(match local_address.as_pathname() {
            Some(path) => path.display().to_string(),
            None => format!("{local_address:?}"),
        });
        let mut entrance = Entrance::Everybody;
        if let Some((operators, path)) = sockets.operators {
            let grants = Arc::new(Grants::restore(&path, daemon.clone(), listener::serve_grant)?);
            listener::serve_locally(operators, Entrance::Operators, daemon.clone(), Some(grants))?;
            entrance = Entrance::Users;
        }
        listener::serve_locally(sockets.users, entrance, daemon.clone(), None)?;

        let reload = reload::start(
            CredentialReloader { daemon: daemon.clone(), files: settings.credentials, credentials },
            CatalogReloader::new(daemon.clone(), stored),
            settings.refresh_interval,
        );
        Ok(Self {
            stop_requests: route_signals(signals, reload),
            daemon,
            addresses,
            drain_timeout: settings.drain_timeout,
            _socket_files: sockets.files,
        })
    }

    /// Where it listens. The Unix socket comes last.
    pub fn addresses(&self) -> &[String] {
        &self.addresses
    }

    /// Serves until SIGTERM or SIGINT comes, and then stops in a way that costs the clients nothing. A
    /// second such signal cuts that short.
    pub fn run(self) {
        let _ = self.stop_requests.recv();
        log::info!("stopping, once the clients have saved their buffers");
        self.daemon.announce_restart();
        let have_saved = || self.daemon.sessions().iter().all(|it| it.has_saved_buffers());
        let mut wait = self.wait_until(have_saved, self.drain_timeout / 2);
        // Launches that still wait for a build get the other half of the time to run on the CPU.
        self.daemon.builds.stop();
        if wait == Wait::TimedOut {
            wait = self.wait_until(have_saved, self.drain_timeout / 2);
        }
        if wait == Wait::TimedOut {
            for session in self.daemon.sessions() {
                session
                    .abort_launches(None, "the daemon is stopping, and cannot wait for the launch");
            }
            self.wait_until(have_saved, SAVE_TIMEOUT);
        }
        for session in self.daemon.sessions() {
            session.end(Ending::DaemonStopped);
        }
        let is_at_rest = || {
            self.daemon.sessions().is_empty()
                && self.daemon.builds.is_idle()
                && self.daemon.boards().iter().all(|it| it.is_idle())
        };
        self.wait_until(is_at_rest, IDLE_TIMEOUT);
    }

    fn wait_until(&self, has_happened: impl Fn() -> bool, timeout: Duration) -> Wait {
        let start = Instant::now();
        while !has_happened() {
            if start.elapsed() >= timeout {
                return Wait::TimedOut;
            }
            if self.stop_requests.recv_timeout(POLL_INTERVAL).is_ok() {
                return Wait::Interrupted;
            }
        }
        Wait::Happened
    }
}

#[derive(PartialEq, Eq)]
enum Wait {
    Happened,
    TimedOut,
    Interrupted,
}

fn bind(address: &str) -> Result<TcpListener> {
    TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))
}

/// Starts a thread that takes the signals. Returns where the requests to stop arrive.
fn route_signals(signals: SigSet, reload: SyncSender<()>) -> Receiver<()> {
    let (stop, stop_requests) = mpsc::channel();
    thread::spawn(move || {
        while let Ok(signal) = signals.wait() {
            match signal {
                // If the channel is full, a reload that has not begun yet will serve this one too.
                Signal::SIGHUP => _ = reload.try_send(()),
                Signal::SIGINT | Signal::SIGTERM => _ = stop.send(()),
                _ => {}
            }
        }
    });
    stop_requests
}
