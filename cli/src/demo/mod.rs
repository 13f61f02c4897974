//! `almacl demo`: edge detection along the whole path, from a database to a board.

mod client;
mod database;
mod picture;
mod timeline;

use std::io::Write;
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;
use std::{env, fs};

use almacl::config::Config;
use anyhow::{Context, Result, ensure};
pub use client::Job;
use image::{GrayImage, ImageFormat};

use crate::driver::{self, Boards};

/// Runs the demo's OpenCL program in a process of its own, and then reports what the driver did.
pub fn run(input: Option<&Path>, output: &Path, out: &mut impl Write) -> Result<()> {
    let picture = match input {
        Some(path) => {
            let picture = picture::read(path)
                .with_context(|| format!("cannot read {} as a PNG, JPEG or PGM", path.display()))?;
            let would_overwrite = output.canonicalize().ok() == Some(path.canonicalize()?);
            ensure!(
                !would_overwrite,
                "the edges would overwrite {}; give another file with --out",
                path.display()
            );
            picture
        }
        None => picture::draw(),
    };
    let (width, height) = picture.dimensions();
    let config = Config { lock: None, ..Config::load()? };
    let first = Boards::open(&config)?.fabrics.into_iter().find(|fabric| fabric.number() == 0);
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let [pixels, trace] = ["pixels", "trace.json"].map(|name| scratch.path().join(name));
    let mut client = driver::on_boards(env::current_exe()?.as_os_str(), &config)?;
    let database = match first {
        Some(fabric) => database::provide(fabric, &config, scratch.path(), &mut client)?,
        None => "the daemon's".to_owned(),
    };

    fs::write(&pixels, picture.as_raw())?;
    let start = Instant::now();
    client.args(["demo-client", &width.to_string(), &height.to_string()]).arg(&pixels);
    // `cargo install` installs only the command, so the driver's library may be missing.
    let driver_name = match driver::library() {
        Ok(library) => {
            driver::make_only_platform(&mut client, &library);
            format!("{}, through the OpenCL loader", library.display())
        }
        Err(error) if driver::named_library().is_some() => return Err(error),
        Err(_) => {
            client.arg("--linked");
            format!("the one inside this command, since {} is not installed", driver::LIBRARY)
        }
    };
    let client = client.env("ALMACL_TRACE", &trace).stderr(Stdio::inherit()).output()?;
    let took = start.elapsed();
    let trace = fs::read(trace);
    if let (Some(path), Ok(trace)) = (&config.trace, &trace) {
        fs::write(path, trace)
            .with_context(|| format!("ALMACL_TRACE: cannot write {}", path.display()))?;
    }
    ensure!(
        client.status.success(),
        "the demo's OpenCL program failed; `almacl doctor` may say why"
    );
    let edges = GrayImage::from_raw(width, height, fs::read(&pixels)?)
        .context("the result has the wrong size")?;
    edges
        .save_with_format(output, ImageFormat::Png)
        .with_context(|| format!("cannot write {}", output.display()))?;

    let source = input.map_or("drawn by the demo".to_owned(), |path| path.display().to_string());
    writeln!(out, "Picture   {width}x{height}, {source}")?;
    writeln!(out, "Database  {database}")?;
    writeln!(out, "Driver    {driver_name}")?;
    writeln!(out, "Device    {}\n", String::from_utf8_lossy(&client.stdout))?;
    timeline::print(&trace?, out)?;
    let count = |grade: u8| edges.iter().filter(|&&pixel| pixel == grade).count();
    let strong = count(255);
    let weak = count(127);
    let took = took.as_secs_f64() * 1e3;
    Ok(writeln!(
        out,
        "\nFound {strong} strong and {weak} weak edge pixels in {took:.0} ms, and wrote {}",
        output.display()
    )?)
}
