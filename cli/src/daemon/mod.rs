//! `almacl daemon`, and the commands that talk to it.

mod listeners;
mod metrics;
pub mod operate;
mod users;
mod web;

use std::io::Write;
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use almacl::config::Config;
use almacl::share::{self, Daemon, UserLimits};
use anyhow::{Context, Result, ensure};
use bitstream_db::server::Tls;
use clap::Args;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};

use crate::driver::Boards;

/// How long the launches that have been stopped get to end.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct Serve {
    /// The Unix socket, unless systemd passes one [default: /run/almacl.sock]
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
    /// The group whose members may use the socket [default: this user's]
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// A user's share of the boards' time, where the usual is 1
    #[arg(long, value_name = "USER=WEIGHT", value_parser = users::parse_weight)]
    weight: Vec<(String, u32)>,
    /// The most that a user's buffers may add up to on a board [default: twice its memory, or 1GiB]
    #[arg(long, value_name = "[USER=]SIZE", value_parser = users::parse_quota)]
    quota: Vec<(Option<String>, u64)>,
    /// Serve /status, /inventory and /metrics there, to anyone who can reach it
    #[arg(long, value_name = "ADDRESS")]
    http: Option<String>,
    /// Take clients from the network there, such as 0.0.0.0:8421
    #[arg(long, value_name = "ADDRESS", requires_all = ["tls_cert", "tls_key", "tokens"])]
    listen: Option<String>,
    /// The PEM certificate chain for those
    #[arg(long, value_name = "FILE", requires = "listen")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", requires = "listen")]
    tls_key: Option<PathBuf>,
    /// A line for each of their tokens: the user, and then the token
    #[arg(long, value_name = "FILE", requires = "listen")]
    tokens: Option<PathBuf>,
}

impl Serve {
    /// Prints each address once it is ready, the socket last.
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        // Before any thread starts, so that each inherits the mask.
        let endings = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM]);
        endings.thread_block()?;
        let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let _ = setrlimit(Resource::RLIMIT_NOFILE, most, most);
        let path = self.socket.unwrap_or_else(share::system_socket);
        let (listener, _file) = listeners::open(&path, self.group.as_deref())?;

        let config = Config { has_system_daemon: false, ..Config::load()? };
        let Boards { fabrics, shared, .. } = Boards::open(&config)?;
        config.start_trace();
        ensure!(shared.is_empty(), "a daemon cannot share another daemon's boards");
        let mut terms =
            UserLimits { weights: self.weight.into_iter().collect(), ..UserLimits::default() };
        for (user, size) in self.quota {
            match user {
                Some(user) => drop(terms.quotas.insert(user, size)),
                None => terms.usual_quota = Some(size),
            }
        }
        let daemon = Daemon::start(fabrics, terms)?;
        let bind = |address: &str| {
            TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))
        };
        if let (Some(address), Some(certificates), Some(key), Some(tokens)) =
            (self.listen, self.tls_cert, self.tls_key, self.tokens)
        {
            let (tls, tokens, daemon) = (
                Tls::read(&certificates, &key)?.config(),
                users::Tokens::read(&tokens)?,
                daemon.clone(),
            );
            let listener = bind(&address)?;
            writeln!(out, "tls://{}", listener.local_addr()?)?;
            thread::spawn(move || {
                daemon.serve_remotely(&listener, tls, Arc::new(move |token| tokens.user_of(token)))
            });
        }
        if let Some(address) = self.http {
            let listener = bind(&address)?;
            writeln!(out, "http://{}/", listener.local_addr()?)?;
            web::start(listener, daemon.clone())?;
        }
        writeln!(out, "{}", listener.local_addr()?.as_pathname().unwrap_or(&path).display())?;
        let local = daemon.clone();
        thread::spawn(move || local.serve_locally(&listener));

        endings.wait()?;
        let start = Instant::now();
        while !daemon.wind_down() && start.elapsed() < GRACE {
            thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }
}
