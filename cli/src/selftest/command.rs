//! The self-test's arguments, the order of its checks, and its report.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::time::Instant;
use std::{env, fs};

use almacl::config::Config;
use almacl_device::Device;
use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::Serialize;
use serde_json::json;

use super::checks::{OfferedKernel, Tester};
use super::registers;
use super::verdict::Verdict;
use crate::driver::Boards;
use crate::listing;
use crate::opencl::{Loader, Session};

#[derive(Args)]
pub struct Selftest {
    /// The board's number in `almacl boards`
    #[arg(default_value_t = 0)]
    board: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct CheckResult {
    check: String,
    status: &'static str,
    detail: String,
    seconds: f64,
}

impl Selftest {
    pub fn run(&self, out: &mut impl Write) -> Result<ExitCode> {
        let config = Config::load()?;
        let Boards { fabrics, shared, .. } = Boards::open(&config)?;
        let is_shared = shared.iter().any(|client| client.number() == self.board);
        ensure!(
            !is_shared,
            "board {} is a daemon's; stop that, and run this with its config file",
            self.board
        );
        // Retries and the CPU fallback would hide the board's faults, so both are switched off. The
        // driver takes its boards from the environment, so this command starts itself again with them.
        let mut unprotected = Vec::new();
        for fabric in &fabrics {
            let mut spec = fabric.spec().clone();
            spec.set("protect", "none");
            spec.set("fallback", "never");
            unprotected.push(spec.to_string());
        }
        let count = fabrics.len() + shared.len();
        let position = fabrics.iter().position(|fabric| fabric.number() == self.board);
        let position =
            position.with_context(|| format!("the boards' numbers go up to {}", count - 1))?;
        if env::var("ALMACL_BOARDS").ok() != Some(unprotected.join(" ")) {
            let mut again = Command::new(env::current_exe()?);
            again.args(["selftest", &position.to_string()]).args(self.json.then_some("--json"));
            return Err(again.env("ALMACL_BOARDS", unprotected.join(" ")).exec().into());
        }
        let fabric = fabrics.into_iter().nth(position).context("there is no board")?;
        let (offered, largest) =
            (OfferedKernel::all_in(&*fabric.catalog()?), fabric.info().max_allocation);
        let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        let machine = format!("Linux {} on {}", release.trim(), env::consts::ARCH);
        let version = env!("CARGO_PKG_VERSION");
        let board = listing::describe(&fabric);
        if !self.json {
            writeln!(out, "almacl {version}, {machine}\n{}", board.text)?;
        }

        let mut results = Vec::new();
        let mut check = |name: &str, body: &dyn Fn() -> Result<Verdict>| {
            let start = Instant::now();
            let (status, detail) = match body() {
                Ok(Verdict::Passed(detail)) => ("pass", detail),
                Ok(Verdict::Skipped(detail)) => ("skip", detail),
                Err(error) => ("FAIL", format!("{error:#}")),
            };
            let seconds = start.elapsed().as_secs_f64();
            // Each result is printed at once, since the next check may crash the machine.
            if !self.json {
                writeln!(out, "{status}  {name:<36}{seconds:>6.1} s  {detail}")?;
            }
            results.push(CheckResult { check: name.to_owned(), status, detail, seconds });
            anyhow::Ok(())
        };
        check("registers", &|| registers::check(&fabric))?;
        // Release the card, since the driver opens it again for the checks that go through OpenCL.
        drop(fabric);
        let session = Session::open(&Loader::Linked, self.board)?;
        let tester = Tester { session, largest: largest as usize };
        check("transfers", &|| tester.transfers(&offered))?;
        check("swaps", &|| tester.swaps(&offered))?;
        for kernel in &offered {
            check(&kernel.kernel.description.name, &|| tester.kernel(kernel))?;
        }
        check("bandwidth", &|| tester.bandwidth(&offered))?;

        let count = |status| results.iter().filter(|result| result.status == status).count();
        if self.json {
            let report = json!({ "almacl": version, "machine": machine, "board": board.json, "checks": results });
            writeln!(out, "{report:#}")?;
        } else {
            writeln!(
                out,
                "\nOf these checks {} passed, {} failed and {} did not apply.",
                count("pass"),
                count("FAIL"),
                count("skip")
            )?;
        }
        Ok(if count("FAIL") > 0 { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}
