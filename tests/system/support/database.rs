//! Databases with exactly the images that a test needs, written from the documented formats.

use std::path::PathBuf;
use std::time::Duration;

use bitstream_db::publish::{Publisher, SigningKey};
use bitstream_db::{About, Access, BitstreamEntry, Database, Location, RegionFiles, Served};
use serde_json::{Value, json};

use super::host::{CL_INVALID_VALUE, Context};
use super::lab::Lab;
use super::server::Server;

pub const ADD: (&str, u32) = ("pocl.add.i8", 12);
pub const MUL: (&str, u32) = ("pocl.mul.i8", 13);

/// A relocatable image. `changes` overrides fields of its descriptor.
pub fn image(name: &str, kernels: &[(&str, u32)], changes: Value) -> BitstreamEntry<Vec<u8>> {
    let ids: Vec<_> = kernels.iter().map(|(_, id)| *id).collect();
    let mut descriptor = json!({ "format": 1, "shell": "virtual", "shell_build": "1", "region": null, "kernels": ids });
    descriptor.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let words = [ids.len() as u32].into_iter().chain(ids).flat_map(u32::to_le_bytes);

    BitstreamEntry {
        name: name.to_owned(),
        version: "1.0.0".parse().unwrap(),
        shell_build: "1".to_owned(),
        bitstream: RegionFiles::Relocatable(descriptor.to_string().into_bytes()),
        firmware: Some(b"AFW1".iter().copied().chain(words).collect()),
        kernels: kernels.iter().map(|(name, _)| Served::new(name)).collect(),
        about: About::default(),
        programs: Vec::new(),
        yanked: None,
    }
}

/// An image of `pocl.add.i8` whose file is about 300 kB when compressed.
pub fn adder() -> BitstreamEntry<Vec<u8>> {
    bulky("adder", ADD)
}

/// An image of any kernel whose file is about 300 kB when compressed.
pub fn bulky(name: &str, kernel: (&str, u32)) -> BitstreamEntry<Vec<u8>> {
    let mut rng = fastrand::Rng::with_seed(7);
    image(
        name,
        &[kernel],
        json!({ "padding": (0..400_000).map(|_| rng.alphanumeric()).collect::<String>() }),
    )
}

/// A small image of `pocl.add.i8`, whose file differs from that of any other name or version.
pub fn release(name: &str, version: &str) -> BitstreamEntry<Vec<u8>> {
    BitstreamEntry {
        version: version.parse().unwrap(),
        ..image(name, &[ADD], json!({ "built": [name, version] }))
    }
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
    pub fn new(lab: &mut Lab, images: Vec<BitstreamEntry<Vec<u8>>>) -> Self {
        let site = Self::at(lab.path("db"), images);
        lab.set("ALMACL_DB", site.server.url()).set("ALMACL_DB_KEY", site.key.public().to_string());
        site
    }

    /// The signing key's file is beside the folder, with the extension `key`.
    pub fn at(folder: PathBuf, images: Vec<BitstreamEntry<Vec<u8>>>) -> Self {
        let site = Self {
            key: SigningKey::generate().unwrap(),
            server: Server::start(folder.clone()),
            folder,
        };
        let _ = std::fs::remove_file(site.folder.with_extension("key"));
        site.key.write_new(&site.folder.with_extension("key")).unwrap();
        site.publisher(Duration::ZERO).init().unwrap();
        site.publish(images);
        site
    }

    /// The database as a config file lists it.
    pub fn entry(&self) -> String {
        format!("[[database]]\nurl = '{}'\nkey = '{}'\n", self.server.url(), self.key.public())
    }

    fn access(&self) -> Access {
        Access::new(Location::Folder(self.folder.clone()))
    }

    pub fn publisher(&self, valid_for: Duration) -> Publisher {
        Publisher::new(&self.access(), self.key.clone(), Some(valid_for))
    }

    pub fn publish(&self, images: Vec<BitstreamEntry<Vec<u8>>>) {
        self.publisher(Duration::from_hours(1000)).publish("virtual", images).unwrap();
    }

    /// The path, within the database, of the bitstream that was published last.
    pub fn last_bitstream(&self) -> String {
        Database::open(&self.access(), None, "virtual")
            .unwrap()
            .images()
            .last()
            .unwrap()
            .bitstream
            .files()[0]
            .path()
    }
}
