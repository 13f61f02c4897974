//! The `litex` back end against simulations of the whole design. The scripts tests/long/litex-*.sh build the
//! models and the images in target/litex, and then run these.

use std::path::{Path, PathBuf};

use bitstream_db::publish::{Publisher, SigningKey};
use bitstream_db::{Access, BitstreamEntry, Database, Location, RegionFiles};
use fastrand::Rng;

use super::conforms_after;
use crate::support::database::ADD;
use crate::support::eventually;
use crate::support::host::*;
use crate::support::lab::{Lab, in_repository};
use crate::support::litex::{LitexTwin, SHELL, ecp5_bit};
use crate::support::twins::{ask_twin, take_notes};

/// The largest buffer that the board allows.
const BUFFER_SIZE: usize = 2 << 20;

fn built(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("litex").join(name)
}

/// The third part of an image for the rtl board. The driver's own reader is not used, because linking the
/// driver into the tests would put its OpenCL functions in the place of the loader's.
fn region_model(image: &[u8]) -> &[u8] {
    let mut rest = image.strip_prefix(b"almacl-rtl-image-1\n").unwrap();
    for _ in 0..2 {
        let (length, tail) = rest.split_first_chunk().unwrap();
        rest = &tail[u64::from_le_bytes(*length) as usize..];
    }
    &rest[8..]
}

/// Starts the model of the shell, and publishes the regions of the images for the rtl board as its bitstreams.
fn install_shell(lab: &mut Lab) -> LitexTwin {
    let in_folder = |folder| Access::new(Location::Folder(folder));
    let regions = Database::open(&in_folder(built("regions")), None, "rtl").unwrap();
    let fetch = |file| regions.fetch(file).unwrap().content;
    let mut images = Vec::new();
    for image in regions.images() {
        let bundle = fetch(image.bitstream.files()[0]);
        let bitstream = ecp5_bit("LFE5U-45F", region_model(&bundle));
        images.push(BitstreamEntry {
            name: image.name.clone(),
            version: image.version.clone(),
            shell_build: "1".to_owned(),
            bitstream: RegionFiles::Relocatable(bitstream),
            firmware: image.firmware.as_ref().map(fetch),
            kernels: image.kernels.clone(),
            about: image.about.clone(),
            programs: Vec::new(),
            yanked: None,
        });
    }
    let publisher =
        Publisher::new(&in_folder(lab.path("db")), SigningKey::generate().unwrap(), None);
    publisher.init().unwrap();
    publisher.publish(SHELL, images).unwrap();
    LitexTwin::start(lab, &built("shell/Vmodel"))
}

fn random_bytes(seed: u64, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

#[test]
#[ignore = "long"]
fn the_shell_conforms_also_on_a_faulty_cable() {
    let install = |lab: &mut Lab| {
        let twin = install_shell(lab);
        lab.with("memory=1MiB");
        twin
    };
    conforms_after(install, &["drop", "repeat", "reorder", "late", "corrupt"]).0.finish();
}

#[test]
#[ignore = "long"]
fn the_shell_moves_data_at_70_percent_of_the_links_rate() {
    let mut lab = Lab::with_program(|_| {
        let note_time = || {
            ask_twin("clock");
            eventually("the clock", || !Path::new("root/clock").exists());
        };
        let (context, queue) = Context::with_queue();
        let contents = [1, 2, 3].map(|seed| random_bytes(seed, BUFFER_SIZE));
        let buffers = [(); 3].map(|()| context.zeros(BUFFER_SIZE));
        // A launch gives the buffers their places on the board.
        queue.launch(&context.kernel(ADD.0, &buffers.each_ref()), &[1], &[]).wait().unwrap();
        note_time();
        for (buffer, bytes) in buffers.iter().zip(&contents) {
            queue.write(buffer, bytes).unwrap();
        }
        note_time();
        let found = buffers.each_ref().map(|buffer| queue.read(buffer).unwrap());
        note_time();
        assert!(found == contents);
    });
    let twin = install_shell(lab.set("TWIN_LATENCY_US", "100"));
    lab.run_quietly("");
    twin.finish();
    let times = Vec::from_iter(take_notes(&lab).iter().map(|note| note.parse::<f64>().unwrap()));
    // The link carries a byte in 8 ns, and the SDRAM four in 25 ns.
    let shares = [1, 2].map(|end| (3 * BUFFER_SIZE) as f64 * 8.0 / (times[end] - times[end - 1]));
    println!("The shares of the link's rate, to the board and from it: {shares:.3?}");
    assert!(shares.iter().all(|share| (0.7..1.0).contains(share)), "{shares:?}");
}

/// The SDRAM has no byte masks, so each of these stores must read its word first.
#[test]
#[ignore = "long"]
fn the_shell_keeps_the_bytes_between_a_compiled_kernels_stores() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let source =
            std::fs::read_to_string(in_repository("tests/twins/litex/scatter.cl")).unwrap();
        let (input, mut expected) = (random_bytes(2, 1000), random_bytes(3, 3000));
        let buffers = [context.buffer(&input), context.buffer(&expected)];
        let kernel = context.compiled(&source).kernel_with("scatter", &buffers.each_ref());
        queue.launch(&kernel, &[1000], &[]).wait().unwrap();
        for (index, byte) in input.iter().enumerate() {
            expected[3 * index] = !byte;
        }
        assert_eq!(queue.read(&buffers[1]), Ok(expected));
    });
    let twin = install_shell(&mut lab);
    lab.with("fallback=never").run_quietly("");
    twin.finish();
}

#[test]
#[ignore = "long"]
fn the_netlist_computes_magnitudes() {
    let mut lab = Lab::with_program(|_| {
        let (context, queue) = Context::with_queue();
        let inputs = [4, 5, 6].map(|seed| random_bytes(seed, 2 * 1002));
        let buffers = inputs.each_ref().map(|bytes| context.buffer(bytes));
        // An odd count ends in half a word, whose other half must stay as it is.
        let kernel = context.kernel("pocl.magnitude.u16", &buffers.each_ref());
        queue.launch(&kernel, &[1001], &[]).wait().unwrap();
        let [x, y, mut expected] = inputs;
        for at in (0..2 * 1001).step_by(2) {
            let [x, y] = [&x, &y].map(|it| i16::from_le_bytes([it[at], it[at + 1]]).unsigned_abs());
            expected[at..at + 2].copy_from_slice(&x.wrapping_add(y).to_le_bytes());
        }
        assert_eq!(queue.read(&buffers[2]), Ok(expected));
    });
    let twin = LitexTwin::start(&mut lab, &built("netlist/Vmodel"));
    lab.set("ALMACL_DB", built("db")).with("protect=none,fallback=never").run_quietly("");
    assert_eq!(lab.loaded().len(), 1);
    twin.finish();
}
