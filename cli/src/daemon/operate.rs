//! `almacl top` and `almacl abort`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use almacl::Client;
use almacl::config::Config;
use almacl_protocol::greeting::Purpose;
use almacl_protocol::status::{BoardStatus, BuildStatus, ClientStatus, Status};
use almacl_protocol::unix;
use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use clap::Args;
use rustix::fs::{Access, access};

use crate::text;

const REFRESH: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

#[derive(Args)]
struct Socket {
    /// The daemon's socket [default: the configured one, or the system's, and for an operator the operators']
    #[arg(long, value_name = "PATH")]
    socket: Option<PathBuf>,
}

#[derive(Args)]
pub struct Top {
    #[command(flatten)]
    daemon: Socket,
    /// Print once, as is done when the output is no terminal
    #[arg(long)]
    once: bool,
    /// Print JSON, once
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Abort {
    #[command(flatten)]
    daemon: Socket,
    /// A client, such as 7, or one of its launches, such as 7.120, as `almacl top` shows them
    #[arg(value_name = "CLIENT[.LAUNCH]", value_parser = parse_target)]
    target: (u64, Option<u64>),
}

impl Socket {
    fn path(self) -> Result<PathBuf> {
        let system = almacl::system_socket();
        let given = match self.socket {
            Some(path) => Some(path),
            None => configured_socket()?.filter(|path| *path != system),
        };
        // Connecting takes the right to write.
        let operators = almacl_daemon::system_operator_socket();
        let is_operator = access(&operators, Access::WRITE_OK).is_ok();
        Ok(given.unwrap_or(if is_operator { operators } else { system }))
    }
}

/// The first socket that the configuration names for a daemon's board. It fails if all are remote.
fn configured_socket() -> Result<Option<PathBuf>> {
    let specs = Config::load().ok().and_then(|config| config.boards);
    let specs = specs.map(|specs| specs.value).unwrap_or_default();
    let daemons = Vec::from_iter(specs.iter().filter(|spec| spec.kind == Client::KIND));
    ensure!(
        daemons.is_empty() || !daemons.iter().all(|spec| spec.has_option("url")),
        "the daemon is remote, and this command works only on its own machine"
    );
    Ok(daemons.iter().find_map(|spec| spec.options().path("socket").ok().flatten()))
}

fn parse_target(text: &str) -> Result<(u64, Option<u64>)> {
    let number = |text: &str| text.parse().context("expected numbers, as `almacl top` shows them");
    match text.split_once('.') {
        Some((client, launch)) => Ok((number(client)?, Some(number(launch)?))),
        None => Ok((number(text)?, None)),
    }
}

impl Abort {
    pub fn run(self) -> Result<()> {
        let (client, launch) = self.target;
        unix::ask(&self.daemon.path()?, Purpose::Abort { client, launch })
            .context("cannot abort it")
    }
}

impl Top {
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        let path = self.daemon.path()?;
        loop {
            let status: Status =
                unix::ask(&path, Purpose::Status).context("cannot ask the daemon")?;
            if self.json {
                return Ok(writeln!(out, "{:#}", serde_json::json!(status))?);
            } else if self.once || !io::stdout().is_terminal() {
                return Ok(draw(&status, out)?);
            }
            let mut screen = Vec::from(CLEAR_SCREEN);
            draw(&status, &mut screen)?;
            out.write_all(&screen)?;
            thread::sleep(REFRESH);
        }
    }
}

fn draw(status: &Status, out: &mut impl Write) -> io::Result<()> {
    if let Some(error) = &status.reload_error {
        writeln!(out, "Warning: the last reload has failed: {error}\n")?;
    }
    for (index, board) in status.boards.iter().enumerate() {
        draw_board(index, board, out)?;
    }
    let heading = ["CLIENT", "USER", "FROM", "BOARD", "QUEUED", "LAUNCHED", "LAUNCH"];
    let mut rows = vec![heading.map(str::to_owned)];
    for client in &status.clients {
        rows.push([
            client.id.to_string(),
            client.user.clone(),
            client.peer.clone(),
            client.board.to_string(),
            client.queued.to_string(),
            client.launched.to_string(),
            describe_launch(client),
        ]);
    }
    text::table(&rows, out)?;
    draw_builds(&status.builds, out)
}

fn draw_builds(builds: &[BuildStatus], out: &mut impl Write) -> io::Result<()> {
    if builds.is_empty() {
        return Ok(());
    }
    let mut rows = vec![["BUILD", "USER", "STATE"].map(str::to_owned)];
    for build in builds {
        let running = build.seconds.map(|seconds| format!("running for {seconds:.0} s"));
        rows.push([build.kernel.clone(), build.user.clone(), running.unwrap_or("waiting".into())]);
    }
    writeln!(out)?;
    text::table(&rows, out)
}

/// The client's running launch, or else its oldest waiting one, under the name that `almacl abort` takes.
fn describe_launch(client: &ClientStatus) -> String {
    let running = client.launches.iter().find(|launch| launch.is_running);
    let Some(launch) = running.or(client.launches.first()) else { return String::new() };
    let waiting = if launch.is_running { "" } else { ", waiting" };
    format!("{}.{} {}{waiting}", client.id, launch.id, launch.kernel)
}

fn draw_board(index: usize, board: &BoardStatus, out: &mut impl Write) -> io::Result<()> {
    let celsius = board.celsius.map(|celsius| format!(", {celsius:.1} °C")).unwrap_or_default();
    let watts = board.watts.map(|watts| format!(", {watts:.1} W")).unwrap_or_default();
    writeln!(out, "Board {index}: {}{celsius}{watts}", board.name)?;
    let Some(state) = &board.state else { return writeln!(out, "It is too busy to say more.\n") };
    let incidents = String::from_iter(
        state
            .incidents
            .iter()
            .filter(|(_, count)| **count > 0)
            .map(|(kind, count)| format!(", {kind} {count}")),
    );
    let lost = if state.is_lost { "LOST, " } else { "" };
    writeln!(
        out,
        "{lost}{} queued, {} ended, {} loads, {} in memory{incidents}\n",
        state.queued,
        state.ended,
        state.loads,
        ByteSize(state.bytes_on_board)
    )?;
    let mut rows = vec![["REGION", "STATE", "IMAGE", "KERNEL", "USER"].map(str::to_owned)];
    for (index, region) in state.regions.iter().enumerate() {
        let [image, kernel, user] = [&region.image, &region.kernel, &region.user]
            .map(|cell| cell.clone().unwrap_or("-".to_owned()));
        rows.push([index.to_string(), region.state.clone(), image, kernel, user]);
    }
    text::table(&rows, out)?;
    let mut rows = vec![["USER", "WEIGHT", "TIME", "MEMORY"].map(str::to_owned)];
    for user in &board.users {
        let memory = format!("{} of {}", ByteSize(user.bytes), ByteSize(user.quota));
        rows.push([
            user.name.clone(),
            user.weight.to_string(),
            format!("{:.1} s", user.seconds),
            memory,
        ]);
    }
    writeln!(out)?;
    text::table(&rows, out)?;
    writeln!(out)
}
