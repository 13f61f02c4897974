//! The `almacl` command.

mod build;
mod build_progress;
mod cache;
mod catalogue;
mod compile;
mod daemon;
mod db;
mod demo;
mod doctor;
mod driver;
mod listing;
mod lock;
mod opencl;
mod prebuilt;
mod program;
mod run;
mod selftest;
mod shells;
mod synthesize;
mod text;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, CommandFactory, Parser};

const SERVICE_LOG: &str = "warn,almacl=info";
const VARIABLES: &str = "Settings come from almacl/config.toml in ~/.config or /etc, and over that from the variables \
    ALMACL_BOARDS, ALMACL_DB, ALMACL_DB_KEY, ALMACL_DB_TOKEN, ALMACL_CACHE, ALMACL_CACHE_SIZE, ALMACL_LOCK, \
    ALMACL_BUILD_OPTIONS, ALMACL_COMPANION, ALMACL_CONFIG, ALMACL_DAEMON_TOKEN, ALMACL_DEVICE_TYPE, ALMACL_LLVM, \
    ALMACL_LOG, ALMACL_RECORD, ALMACL_SUMMARY, ALMACL_TRACE and ALMACL_ROOT. configuration.md in the manual describes them.";

/// Runs OpenCL programs on FPGAs, with ready-made images from a signed database.
#[derive(Parser)]
#[command(name = "almacl", version, after_long_help = VARIABLES)]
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
    Run(run::Run),
    /// Say what is wrong with this machine's set-up, and how to mend it
    Doctor(Format),
    /// Check a board: its registers, transfers, reconfiguration, every kernel, and bandwidth
    Selftest(selftest::Selftest),
    /// List the boards, and the cards that could be added
    Boards(Format),
    /// List the kernels that the boards offer
    Kernels(Format),
    /// Share the boards between processes and users
    Daemon(daemon::Serve),
    /// Show what a daemon's boards and clients are doing
    Top(daemon::operate::Top),
    /// Stop one of a daemon's clients, or one launch
    Abort(daemon::operate::Abort),
    /// Describe the daemon's boards to container runtimes
    #[command(subcommand)]
    Cdi(daemon::Cdi),
    /// Offer shares of the daemon's boards to Kubernetes
    #[cfg(feature = "kubernetes")]
    DevicePlugin(daemon::DevicePlugin),
    /// Report the lanes, memory accesses, speed and area of the hardware for each kernel in a file
    Compile(compile::Compile),
    /// Build the images for a shell and publish them
    Build(build::Build),
    /// Lay out a working kernel in SystemVerilog, with its manifest and its test
    New {
        /// The folder to make, which names the kernel
        name: PathBuf,
    },
    /// Use, publish to, host and maintain databases
    #[command(subcommand)]
    Db(db::Db),
    /// Pin the images that the boards use now, for repeatable runs
    Lock {
        /// The lock file [default: the one in force, or else almacl.lock]
        file: Option<PathBuf>,
    },
    /// Look after the downloaded images
    #[command(subcommand)]
    Cache(cache::CacheCommand),
    /// Print the completions for a command shell
    Completions { shell: clap_complete::Shell },
    /// Build one image of compiled kernels, for the driver
    #[command(hide = true)]
    Synthesize(synthesize::Synthesize),
    /// Write the manual pages
    #[command(hide = true)]
    Manual { folder: PathBuf },
    /// The demo's OpenCL program
    #[command(hide = true)]
    DemoClient(demo::Job),
}

#[derive(Args)]
struct Format {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn main() -> ExitCode {
    let command = Command::parse();
    let log = match command {
        // A service's log says who was given what, and who loaded and ran what.
        Command::Daemon(_) => SERVICE_LOG,
        #[cfg(feature = "kubernetes")]
        Command::DevicePlugin(_) => SERVICE_LOG,
        // A database server's says who uploaded what.
        Command::Db(db::Db::Serve(_)) => "warn,bitstream_db::server=info",
        _ => almacl::USUAL_LOG,
    };
    almacl::logger(log).init();
    execute(command, &mut io::stdout()).unwrap_or_else(|error| {
        // A reader such as `head` may close the pipe early, which is not an error.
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
        Command::Run(run) => return run.run(),
        Command::Doctor(format) => return doctor::run(format.json, out),
        Command::Selftest(selftest) => return selftest.run(out),
        Command::Boards(format) => listing::boards(format.json, out)?,
        Command::Kernels(format) => listing::kernels(format.json, out)?,
        Command::Daemon(daemon) => daemon.run(out)?,
        Command::Top(top) => top.run(out)?,
        Command::Abort(abort) => abort.run()?,
        Command::Cdi(cdi) => cdi.run(out)?,
        #[cfg(feature = "kubernetes")]
        Command::DevicePlugin(plugin) => plugin.run()?,
        Command::Compile(compile) => return compile.run(out),
        Command::Synthesize(synthesize) => synthesize.run()?,
        Command::Build(build) => build.run(out)?,
        Command::New { name } => build::new_kernel(&name, out)?,
        Command::Db(db) => db.run(out)?,
        Command::Lock { file } => lock::run(file, out)?,
        Command::Cache(cache) => cache.run(out)?,
        Command::Completions { shell } => {
            // The generator panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "almacl", &mut script);
            out.write_all(&script)?;
        }
        Command::Manual { folder } => clap_mangen::generate_to(Command::command(), folder)?,
    }
    Ok(ExitCode::SUCCESS)
}
