//! Where the demo's images come from.

use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::Command;
use std::thread;

use almacl::Fabric;
use almacl::boards::rtl::image::Geometry;
use almacl::boards::virtual_board;
use almacl::config::{Config, NO_LOCK};
use almacl_device::BuiltInKernels;
use almacl_hwgen::{Batch, CheckOptions, Choice};
use almacl_kernels as kernels;
use anyhow::{Context, Result, ensure};
use bitstream_db::publish::{Publisher, SigningKey};
use bitstream_db::server::{self, Site};
use bitstream_db::{Access, Location};

use super::client::STAGES;
use crate::build_progress::BuildProgress;

/// Builds the demo's images, serves them from a new database on loopback, and points `client` at that.
/// A real card's images take hours to build, so for a card it uses the configured databases instead.
/// Returns a line that names the database.
pub fn provide(
    fabric: Fabric,
    config: &Config,
    scratch: &Path,
    client: &mut Command,
) -> Result<String> {
    let board = fabric.board();
    let images = if board.shell == virtual_board::image::SHELL {
        let names: Vec<_> = kernels::all().map(|kernel| kernel.description.name.clone()).collect();
        Choice { kernels: &names, ..Choice::default() }.virtual_images()?
    } else if let Some(geometry) = Geometry::of_build(&board.shell_build) {
        // RTL takes a while to compile, so only the kernels that the demo runs are built.
        let choice = Choice { kernels: &STAGES.map(str::to_owned), ..Choice::default() };
        let batch = Batch::new(choice, geometry, None)?;
        let display = BuildProgress::new(batch.image_count());
        let built =
            batch.build(config.cache.as_ref(), CheckOptions::default(), &|image, step| {
                display.show(image, step)
            })?;
        built.into_iter().collect::<Result<_>>()?
    } else {
        ensure!(
            !config.databases.is_empty(),
            "the demo needs a database with images for {}; see `almacl db add`",
            board.shell
        );
        STAGES.iter().try_for_each(|name| fabric.find(name).map(drop))?;
        return Ok(fabric.catalog()?.source_names());
    };

    let (folder, key) = (scratch.join("db"), SigningKey::generate()?);
    let publisher =
        Publisher::new(&Access::new(Location::Folder(folder.clone())), key.clone(), None);
    publisher.init()?;
    let count = publisher.publish(&board.shell, images)?;
    let listener =
        TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot listen on loopback")?;
    let url = format!("http://{}/", listener.local_addr()?);
    thread::spawn(move || server::serve(Site::new(folder), listener, None, None));
    client
        .env("ALMACL_LOCK", NO_LOCK)
        .env_remove("ALMACL_DB_TOKEN")
        .envs([("ALMACL_DB", url.clone()), ("ALMACL_DB_KEY", key.public().to_string())])
        .env("ALMACL_CACHE", scratch.join("cache"))
        // No proxy could reach this machine's loopback.
        .envs(["NO_PROXY", "no_proxy"].map(|name| (name, Ipv4Addr::LOCALHOST.to_string())));
    Ok(format!("{url} with {count} images, signed by a new key"))
}
