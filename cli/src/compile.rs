//! `almacl compile`, which reports on the hardware of kernels.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use almacl::boards::regions;
use almacl::boards::rtl::image::{self as rtl, Geometry};
use almacl_compiler::verilog::{Design, Report};
use almacl_hwgen::{Batch, Flow, Packing};
use anyhow::{Result, ensure};
use bytesize::ByteSize;
use clap::Args;

use crate::{program, text};

#[derive(Args)]
pub struct Compile {
    /// OpenCL C or SPIR-V
    file: PathBuf,
    /// Build options, as for clBuildProgram, such as "-DN=128"
    #[arg(long, value_name = "TEXT", default_value = "", allow_hyphen_values = true)]
    options: String,
    /// The shell whose bus, clock and region the hardware is for
    #[arg(long, value_name = "NAME", default_value = rtl::SHELL)]
    shell: String,
    /// Also write the SystemVerilog to this folder
    #[arg(long, value_name = "DIR")]
    emit: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Compile {
    /// Fails if any kernel cannot become hardware, after it has reported on the others.
    pub fn run(&self, out: &mut impl Write) -> Result<ExitCode> {
        let flow = Flow::named(&self.shell);
        ensure!(
            flow.is_some() || self.shell == rtl::SHELL,
            "there is no hardware for the shell {:?}; the shells are {}, {}",
            self.shell,
            rtl::SHELL,
            Vec::from_iter(Flow::all().iter().map(|flow| flow.region.shell)).join(", ")
        );
        let width = flow.map_or(Geometry::DEFAULT.width, |flow| flow.region.width);
        let geometry = Geometry { width, ..Geometry::DEFAULT };

        let mut status = ExitCode::SUCCESS;
        let mut reports = Vec::new();
        let mut accepted = Vec::new();
        for kernel in program::kernels(&self.file, &self.options, &[])? {
            match Design::new(&kernel, regions::target(geometry, flow.map(|flow| &flow.region))) {
                Ok(design) => reports.push(design.report()),
                Err(refusal) => {
                    let name = kernel.name.escape_debug();
                    eprintln!("almacl: the kernel {name} cannot become hardware: {refusal}");
                    status = ExitCode::FAILURE;
                    continue;
                }
            }
            accepted.push(kernel);
        }
        if let Some(folder) = &self.emit {
            Batch::compiled(&accepted, Packing::FullSpeed, geometry, flow, None)?.emit(folder)?;
        }
        if self.json {
            writeln!(out, "{}", serde_json::to_string_pretty(&reports)?)?;
            return Ok(status);
        }
        for (index, report) in reports.iter().enumerate() {
            if index > 0 {
                writeln!(out)?;
            }
            print(report, out)?;
        }
        Ok(status)
    }
}

/// Names come from the user's file, so their control characters are escaped.
fn print(report: &Report, out: &mut impl Write) -> Result<()> {
    let at = |prefix: &str, line: &Option<String>| match line.as_deref() {
        None | Some("") => String::new(),
        Some(line) => format!("{prefix}{}", line.escape_debug()),
    };
    let mut lanes = text::count(report.lanes as usize, "lane");
    if report.unroll > 1 {
        lanes += &format!(", with innermost loops unrolled {} times", report.unroll);
    }
    writeln!(out, "{}: {lanes}", report.kernel.escape_debug())?;
    let mut speed = format!("{} cycles an item", rounded(report.cycles_per_item));
    if report.per_iteration_of.is_some() {
        speed +=
            &format!(", for each iteration of the loop{}", at(" at ", &report.per_iteration_of));
    }
    writeln!(out, "  speed  about {speed}")?;
    writeln!(out, "  limit  {}{}", report.limit, at(", mostly by ", &report.limiting_line))?;
    writeln!(
        out,
        "  area   about {} LUTs and {} of block RAM{}",
        report.luts,
        ByteSize(report.ram_bytes),
        at("; the largest share is for ", &report.largest_line)
    )?;
    if report.accesses.is_empty() {
        return Ok(());
    }
    let mut rows = vec![
        ["  line", "access", "memory", "bytes", "pattern", "requests an item"].map(str::to_owned),
    ];
    for access in &report.accesses {
        rows.push([
            format!("  {}", at("", &access.line)),
            access.kind.clone(),
            format!("{} {}", access.space, access.name.escape_debug()),
            access.bytes.to_string(),
            access.pattern.clone(),
            rounded(access.requests_per_item),
        ]);
    }
    Ok(text::table(&rows, out)?)
}

/// At most three decimals, without trailing zeros.
fn rounded(number: f64) -> String {
    ((number * 1000.0).round() / 1000.0).to_string()
}
