//! The `almacl` command.

mod database;
mod demo;
mod doctor;
mod driver;
mod images;
mod listing;
mod opencl;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};

/// Runs OpenCL programs on FPGAs, with ready-made images from a signed database.
#[derive(Parser)]
#[command(name = "almacl", version)]
enum Command {
    /// Find the edges of a picture, through a database served on loopback
    Demo {
        /// A PNG, JPEG or PGM file; without one, the demo draws its own
        picture: Option<PathBuf>,
        /// Where to write the edges, as a PNG
        #[arg(long, value_name = "FILE", default_value = "edges.png")]
        out: PathBuf,
    },
    /// Run a program with almacl as its only OpenCL platform, on the virtual board if none is configured
    Run {
        program: OsString,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Say what is wrong with this machine's set-up, and how to mend it
    Doctor(Format),
    /// List the boards
    Boards(Format),
    /// List the kernels that the boards offer
    Kernels(Format),
    /// Build the images for a shell and publish them
    Build(database::Build),
    /// Make or serve a database
    #[command(subcommand)]
    Db(Db),
    /// The demo's OpenCL program
    #[command(hide = true)]
    DemoClient(demo::Job),
}

#[derive(Subcommand)]
enum Db {
    /// Make an empty database and its signing key, and print the public key
    Init(database::Init),
    /// Serve a database over HTTP
    Serve(database::Serve),
}

#[derive(Args)]
struct Format {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn main() -> ExitCode {
    almacl::logger().init();
    execute(Command::parse(), &mut io::stdout()).unwrap_or_else(|error| {
        // Whoever read the output has seen enough, as `head` does.
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        eprintln!("almacl: {error:#}");
        ExitCode::FAILURE
    })
}

fn execute(command: Command, out: &mut impl Write) -> Result<ExitCode> {
    match command {
        Command::Demo { picture, out: file } => demo::run(picture.as_deref(), &file, out)?,
        Command::DemoClient(job) => job.run(out)?,
        Command::Run { program, arguments } => {
            let error = driver::command(&program)?.args(arguments).exec();
            eprintln!("almacl: cannot run {}: {error}", program.display());
            // The statuses that a shell gives.
            return Ok(ExitCode::from(if error.kind() == io::ErrorKind::NotFound {
                127
            } else {
                126
            }));
        }
        Command::Doctor(format) => return doctor::run(format.json, out),
        Command::Boards(format) => listing::boards(format.json, out)?,
        Command::Kernels(format) => listing::kernels(format.json, out)?,
        Command::Build(build) => build.run(out)?,
        Command::Db(Db::Init(init)) => init.run(out)?,
        Command::Db(Db::Serve(serve)) => serve.run(out)?,
    }
    Ok(ExitCode::SUCCESS)
}
