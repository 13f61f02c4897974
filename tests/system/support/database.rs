//! Databases with exactly the images that a test needs, written from the documented formats.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use bitstream_db::publish::{Publisher, SigningKey};
use bitstream_db::{Access, Bitstream, Database, Image, Limits, Location, Served};
use serde_json::{Value, json};

use super::host::{CL_INVALID_VALUE, Context};
use super::lab::Lab;
use super::server::Server;

pub const ADD: (&str, u32) = ("pocl.add.i8", 12);
pub const MUL: (&str, u32) = ("pocl.mul.i8", 13);

/// A relocatable image. `changes` overrides fields of its descriptor.
pub fn image(name: &str, kernels: &[(&str, u32)], changes: Value) -> Image<Vec<u8>> {
    let ids: Vec<_> = kernels.iter().map(|(_, id)| *id).collect();
    let mut descriptor = json!({ "format": 1, "shell": "virtual", "shell_build": "1", "region": null, "kernels": ids });
    descriptor.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let words = [ids.len() as u32].into_iter().chain(ids).flat_map(u32::to_le_bytes);
    let served = |(name, _): &(&str, u32)| Served {
        name: (*name).to_owned(),
        inexact: false,
        limits: Limits::default(),
    };
    Image {
        name: name.to_owned(),
        version: "1.0.0".parse().unwrap(),
        shell_build: "1".to_owned(),
        bitstream: Bitstream::Relocatable(descriptor.to_string().into_bytes()),
        firmware: Some(b"AFW1".iter().copied().chain(words).collect()),
        kernels: kernels.iter().map(served).collect(),
    }
}

/// An image of `pocl.add.i8` whose file is about 300 kB when compressed.
pub fn adder() -> Image<Vec<u8>> {
    let mut rng = fastrand::Rng::with_seed(7);
    image(
        "adder",
        &[ADD],
        json!({ "padding": (0..400_000).map(|_| rng.alphanumeric()).collect::<String>() }),
    )
}

/// A program that uses `pocl.add.i8`. The step says whether it `works`, is `not-offered`, or is
/// offered but its launch `fails`.
pub fn use_adder(step: &str) {
    let (context, queue) = Context::with_queue();
    match step {
        "works" => assert_eq!(context.check_doubling(&queue), Ok(())),
        "not-offered" => assert_eq!(context.program(ADD.0).err(), Some(CL_INVALID_VALUE)),
        "fails" => assert!(context.check_doubling(&queue).is_err_and(|status| status < 0)),
        _ => panic!("{step}"),
    }
}

/// A database in the lab's folder, served on loopback.
pub struct Site {
    pub folder: PathBuf,
    pub key: SigningKey,
    pub server: Server,
}

impl Site {
    /// Publishes the images and points the lab at them.
    pub fn new(lab: &mut Lab, images: Vec<Image<Vec<u8>>>) -> Self {
        let site = Self {
            folder: lab.path("db"),
            key: SigningKey::generate().unwrap(),
            server: Server::start(lab.path("db")),
        };
        site.publisher(Duration::ZERO).init().unwrap();
        site.publish(images);
        lab.set("ALMACL_DB", site.server.url()).set("ALMACL_DB_KEY", site.key.public().to_string());
        site
    }

    pub fn publisher(&self, valid_for: Duration) -> Publisher<'_> {
        Publisher { folder: &self.folder, key: &self.key, expiry: SystemTime::now() + valid_for }
    }

    pub fn publish(&self, images: Vec<Image<Vec<u8>>>) {
        self.publisher(Duration::from_hours(1000)).publish("virtual", images).unwrap();
    }

    /// The path, within the database, of the bitstream that was published last.
    pub fn last_bitstream(&self) -> String {
        let access = Access {
            location: Location::Folder(self.folder.clone()),
            key: None,
            cache: None,
            stall: Duration::MAX,
        };
        Database::open(&access, "virtual").unwrap().images().last().unwrap().bitstream.files()[0]
            .path()
    }
}
