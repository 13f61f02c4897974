//! The arguments of `almacl daemon`.

use std::io::Write;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use almacl_daemon::{CredentialFiles, PerUser, Server, Settings, UserLimits, WEIGHTS};
use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use clap::Args;

use crate::driver::Boards;

#[derive(Args)]
pub struct Serve {
    /// The Unix socket, unless systemd passes one [default: /run/almacl/almacl.sock]
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
    /// The group whose members may use the socket [default: this user's]
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// A socket for operators, who then have no special rights on the other [default: none with --socket or
    /// systemd's socket, and else /run/almacl-operator/operator.sock]
    #[arg(long, value_name = "PATH")]
    operator_socket: Option<PathBuf>,
    /// A user's share of the boards' time, where the usual is 1
    #[arg(long, value_name = "USER=WEIGHT", value_parser = parse_weight)]
    weight: Vec<(Option<String>, u32)>,
    /// The most that a user's buffers and kernels may add up to on a board [default: twice its memory, or 1GiB]
    #[arg(long, value_name = "[USER=]SIZE", value_parser = parse_user_size)]
    quota: Vec<(Option<String>, u64)>,
    /// How many images of compiled kernels may be built at once, for boards whose option synthesis is on
    #[arg(long, value_name = "N", default_value = "1")]
    build_jobs: NonZero<usize>,
    /// How long one of a user's builds may run [default: 12h]
    #[arg(long, value_name = "[USER=]TIME", value_parser = parse_user_time)]
    build_time: Vec<(Option<String>, Duration)>,
    /// How much memory one of a user's builds may take [default: 32GiB]
    #[arg(long, value_name = "[USER=]SIZE", value_parser = parse_user_size)]
    build_memory: Vec<(Option<String>, u64)>,
    /// How often to read the databases again, for new images and yanks
    #[arg(long, value_name = "TIME", default_value = "1min", value_parser = parse_interval)]
    refresh: Duration,
    /// How long running launches may take to finish when the daemon is stopped
    #[arg(long, value_name = "TIME", default_value = "1min", value_parser = humantime::parse_duration)]
    drain_timeout: Duration,
    /// Serve /status, /inventory and /metrics there; beyond loopback that needs --http-tokens
    #[arg(long, value_name = "ADDRESS")]
    http: Option<String>,
    /// The tokens for those pages, one on each line
    #[arg(long, value_name = "FILE", requires = "http")]
    http_tokens: Option<PathBuf>,
    /// Take clients from the network there, such as 0.0.0.0:8421
    #[arg(long, value_name = "ADDRESS", requires_all = ["tls_cert", "tls_key", "tokens"])]
    listen: Option<String>,
    /// The PEM certificate chain for those clients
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
    /// Prints each address once the daemon is ready, the socket last.
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        let server = Server::start(self.into_settings(), |config| {
            let boards = Boards::open(config)?;
            ensure!(boards.shared.is_empty(), "a daemon cannot share another daemon's boards");
            Ok(boards.fabrics)
        })?;
        for address in server.addresses() {
            writeln!(out, "{address}")?;
        }
        server.run();
        Ok(())
    }

    fn into_settings(self) -> Settings {
        let limits = UserLimits {
            weights: PerUser(self.weight.into_iter().collect()),
            quotas: PerUser(self.quota.into_iter().collect()),
            build_times: PerUser(self.build_time.into_iter().collect()),
            build_memories: PerUser(self.build_memory.into_iter().collect()),
        };
        Settings {
            socket: self.socket,
            group: self.group,
            operator_socket: self.operator_socket,
            limits,
            build_jobs: self.build_jobs.get(),
            tls_address: self.listen,
            http_address: self.http,
            credentials: CredentialFiles {
                certificates: self.tls_cert,
                key: self.tls_key,
                user_tokens: self.tokens,
                http_tokens: self.http_tokens,
            },
            drain_timeout: self.drain_timeout,
            refresh_interval: self.refresh,
        }
    }
}

fn parse_interval(text: &str) -> Result<Duration> {
    let interval = humantime::parse_duration(text)?;
    ensure!(interval >= Duration::from_millis(100), "it must be at least 100ms");
    Ok(interval)
}

fn parse_weight(text: &str) -> Result<(Option<String>, u32)> {
    let (user, weight) = text.split_once('=').context("it is not of the form USER=WEIGHT")?;
    let weight = weight.trim().parse().ok().filter(|weight| WEIGHTS.contains(weight));
    Ok((Some(user.trim().to_owned()), weight.context("a weight is a whole number from 1 to 1000")?))
}

fn parse_user_size(text: &str) -> Result<(Option<String>, u64)> {
    let (user, size) = split_user(text);
    let ByteSize(size) = size.parse().ok().context("it is not a size, such as 4GiB")?;
    Ok((user, size))
}

fn parse_user_time(text: &str) -> Result<(Option<String>, Duration)> {
    let (user, time) = split_user(text);
    Ok((user, humantime::parse_duration(time)?))
}

/// Splits `[USER=]VALUE`.
fn split_user(text: &str) -> (Option<String>, &str) {
    match text.split_once('=') {
        Some((user, value)) => (Some(user.trim().to_owned()), value.trim()),
        None => (None, text.trim()),
    }
}
