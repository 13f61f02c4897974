//! `almacl demo`: edge detection along the whole path, from a signed database on loopback.

mod client;
mod picture;
mod timeline;

use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;
use std::{env, fs, thread};

use almacl::boards::BoardInfo;
use almacl::boards::rtl::image::Geometry;
use almacl::config::{Config, NO_LOCK};
use almacl::kernels;
use anyhow::{Context, Result, ensure};
use bitstream_db::publish::{Publisher, SigningKey};
use bitstream_db::server::{self, Site};
use bitstream_db::{Access, Image, Location};
pub use client::Job;
use image::{GrayImage, ImageFormat};

use crate::driver::{self, Boards};
use crate::hardware::Order;
use crate::images;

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
    let board =
        Boards::open(&config)?.fabrics.first().context("there is no board")?.board().clone();

    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let [database, cache, pixels, trace] =
        ["db", "cache", "pixels", "trace.json"].map(|name| scratch.path().join(name));
    let key = SigningKey::generate()?;
    let publisher =
        Publisher::new(&Access::new(Location::Folder(database.clone())), key.clone(), None);
    publisher.init()?;
    let image_count = publisher.publish(&board.shell, build_images(&board, &config)?)?;
    let listener =
        TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot listen on loopback")?;
    let url = format!("http://{}/", listener.local_addr()?);
    thread::spawn(move || server::serve(Site::new(database), listener, None, None));

    fs::write(&pixels, picture.as_raw())?;
    let start = Instant::now();
    let mut client = driver::on_boards(env::current_exe()?.as_os_str(), &config)?;
    client.args(["demo-client", &width.to_string(), &height.to_string()]).arg(&pixels);
    // `cargo install` brings the command alone.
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
    let client = client
        .env("ALMACL_LOCK", NO_LOCK)
        .env_remove("ALMACL_DB_TOKEN")
        .envs([("ALMACL_DB", url.clone()), ("ALMACL_DB_KEY", key.public().to_string())])
        .envs([("ALMACL_CACHE", &cache), ("ALMACL_TRACE", &trace)])
        // No proxy could reach this machine's loopback.
        .envs(["NO_PROXY", "no_proxy"].map(|name| (name, Ipv4Addr::LOCALHOST.to_string())))
        .stderr(Stdio::inherit())
        .output()?;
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
    writeln!(out, "Database  {url} with {image_count} images, signed by a new key")?;
    writeln!(out, "Driver    {driver_name}")?;
    writeln!(out, "Device    {}\n", String::from_utf8_lossy(&client.stdout))?;
    timeline::print(&trace?, out)?;
    let count = |grade: u8| edges.iter().filter(|&&pixel| pixel == grade).count();
    let (strong, weak, took) = (count(255), count(127), took.as_secs_f64() * 1e3);
    Ok(writeln!(
        out,
        "\nFound {strong} strong and {weak} weak edge pixels in {took:.0} ms, and wrote {}",
        output.display()
    )?)
}

/// One for each kernel. RTL takes a while to compile, so there it is only those that the demo runs.
fn build_images(board: &BoardInfo, config: &Config) -> Result<Vec<Image<Vec<u8>>>> {
    let Some(geometry) = Geometry::of_build(&board.shell_build) else {
        return images::for_virtual_board(&Vec::from_iter(
            kernels::all().map(|kernel| kernel.description.name.clone()),
        ));
    };
    Order::new(&[], &client::STAGES.map(str::to_owned), geometry)?
        .build(config.cache.as_ref(), None)?
        .into_iter()
        .collect()
}
