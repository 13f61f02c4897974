//! Labs with a twin of a vendor's interface, from tests/twins, and a database of images for it.

use std::collections::BTreeMap;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};
use std::{env, fs};

use serde_json::json;

use super::database::image;
use super::lab::{Lab, Process, driver, in_repository};
use super::vendor_files::{self, SHELL, Xclbin, bin, bit_of};

pub const PCI: &str = "0000:3b:00.1";
pub const POOL: &str = "root/sys/class/u-dma-buf/almacl";
const MEMORY: &str = "32MiB";

/// What a card is to hold, as the board behind the twin takes it.
pub struct Logic {
    pub name: String,
    pub kernels: Vec<String>,
    pub file: Vec<u8>,
    /// It is empty if the logic takes none.
    pub firmware: Vec<u8>,
}

#[derive(Clone, Copy)]
pub struct Twin {
    pub kind: &'static str,
    /// The twin's variations, between commas, as TWIN_TRAITS takes them. Each twin's source says what they
    /// do.
    pub traits: &'static str,
    /// The spec of the board that stands behind the twin.
    pub behind: &'static str,
}

impl Logic {
    pub fn of(name: &str, kernels: &[(&str, u32)]) -> Self {
        // Long enough to fill HWICAP's FIFO more than once.
        let image = image(name, kernels, json!({ "padding": "-".repeat(600) }));
        let (file, firmware) = (image.bitstream.files()[0].clone(), image.firmware.unwrap());
        Self {
            name: name.to_owned(),
            kernels: kernels.iter().map(|(name, _)| name.to_string()).collect(),
            file,
            firmware,
        }
    }

    /// As the virtual board's built-in database groups the kernels. The twins' tests are about cards, so
    /// they leave out the kernels that have examples, which are the larger ones.
    pub fn every_family() -> Vec<Self> {
        let (kernels, mut families) =
            (Lab::new().json("kernels --json"), BTreeMap::<_, Vec<_>>::new());
        for kernel in kernels.as_array().unwrap().iter().filter(|it| it.get("examples").is_none()) {
            let family = families.entry(kernel["images"][0]["name"].as_str().unwrap()).or_default();
            family.push((kernel["name"].as_str().unwrap(), kernel["id"].as_u64().unwrap() as u32));
        }
        families.iter().map(|(name, kernels)| Self::of(name, kernels)).collect()
    }
}

impl Twin {
    pub const fn new(kind: &'static str, traits: &'static str) -> Self {
        Self { kind, traits, behind: "virtual" }
    }

    /// Puts the twin in the lab, names it as the board, and publishes the logic for it.
    pub fn install(self, lab: &mut Lab, logic: &[Logic]) {
        lab.typed("db init db --key key").succeeds();
        logic.iter().for_each(|logic| self.publish(lab, logic));
        fs::create_dir_all(lab.path("root/run/lock")).unwrap();
        let card = driver().with_file_name("libtwin_card.so");
        lab.set("TWIN_CARD_LIBRARY", card)
            .set("TWIN_BOARD", self.behind)
            .set("TWIN_TRAITS", self.traits);
        match self.kind {
            "xrt" => self.link(
                lab,
                if self.has("emulated") { "libxrt_hwemu.so.2" } else { "libxrt_core.so.2" },
            ),
            "aws" => {
                dma_nodes(lab, 3);
                self.link(lab, "libfpga_mgmt.so.1");
            }
            "altera" => {
                let lines = [
                    Path::new("libabsent.so"),
                    &compiled("altera_dependency"),
                    &compiled("altera"),
                ]
                .map(|it| it.display().to_string());
                lab.write("root/opt/Intel/OpenCL/Boards/a10_ref.fcd", lines.join("\r\n\n"));
            }
            "xdma" => {
                dma_nodes(lab, 0);
                ["user", "events_0", "events_1"]
                    .iter()
                    .for_each(|node| drop(lab.write(&format!("root/dev/xdma0_{node}"), "")));
                let [device, class] = [
                    format!("root/sys/devices/{PCI}"),
                    "root/sys/class/xdma/xdma0_user".to_owned(),
                ]
                .map(|it| lab.path(&it));
                [&device, &class, &lab.path("root/run/almacl")]
                    .iter()
                    .for_each(|folder| fs::create_dir_all(folder).unwrap());
                symlink(device, class.join("device")).unwrap();
            }
            _ => self.soc_nodes(lab),
        }
        if ["xdma", "aws", "soc"].contains(&self.kind) {
            lab.set("LD_PRELOAD", compiled(self.kind));
        }
        lab.set("ALMACL_DB", "db").boards(&self.line());
    }

    pub fn line(self) -> String {
        let window = if self.is_rtl() { "" } else { ",window-size=64KiB" };
        let optional = |name, option| if self.has(name) { option } else { "" };
        match self.kind {
            "xrt" => "xrt".to_owned(),
            "xdma" => format!(
                "xdma,shell=custom,build=7,memory={MEMORY},regions={},interrupts=true{window}{}",
                self.regions(),
                optional("reset", ",reset=0x180000")
            ),
            "aws" => format!("aws,slot=1,memory={MEMORY}{window}"),
            "altera" => format!(
                "altera,shell=a10gx,memory={MEMORY}{window}{}",
                optional("flat", ",paged=false")
            ),
            _ => format!(
                "soc,shell=custom{window}{}",
                optional("partial", ",regions=2,build=7,decoupler=0x70000000")
            ),
        }
    }

    /// Publishes the logic with the `almacl` command, as a distributor would.
    pub fn publish(self, lab: &Lab, logic: &Logic) {
        let Logic { name, kernels, file, firmware } = logic;
        let per_region = |suffix: &str, make: &dyn Fn(usize) -> Vec<u8>| {
            let write = |region| {
                format!("{} ", lab.write(&format!("{region}{suffix}"), make(region)).display())
            };
            (0..self.regions()).map(write).collect::<Vec<_>>()
        };
        let option = |name: &str, files: Vec<String>| {
            String::from_iter(files.iter().map(|file| format!("--{name} {file}")))
        };
        let regions = if self.regions() == 1 { "--region 0" } else { "--region 0,1" };
        let files = match self.kind {
            "xrt" => {
                let (mode, window_size) = (
                    if self.has("emulated") { 4 } else { 0 },
                    if self.has("large-windows") { 1 << 20 } else { 1 << 16 },
                );
                per_region(".xclbin", &|_| Xclbin { mode, window_size, ..Xclbin::of(file) }.file())
                    .concat()
            }
            "aws" => {
                let id = format!("agfi-{:.17}", bitstream_db::Digest::of(file).to_string());
                lab.write(&format!("root/agfi/{id}"), file);
                format!("{id} --shell {}", self.shell())
            }
            "altera" => per_region(".aocx", &|_| vendor_files::aocx(lab, "a10gx", file)).concat(),
            _ => {
                let swap = |file: Vec<u8>| {
                    file.chunks(4).flat_map(|word| word.iter().rev().copied()).collect()
                };
                let mut files = match self.has("swapped") {
                    true => per_region(".bin", &|region| swap(bin(region, file))).concat(),
                    false => {
                        per_region(".bit", &|region| bit_of("xcku040", &bin(region, file))).concat()
                    }
                };
                if self.has("ultrascale") {
                    files += &option(
                        "clearing",
                        per_region("-clear.bit", &|region| {
                            bit_of("xcku040", &bin(region, &[b"clear", &file[..]].concat()))
                        }),
                    );
                } else if self.has("overlay") {
                    files += &option(
                        "overlay",
                        per_region(".dtbo", &|region| {
                            vendor_files::overlay(lab, &format!("almacl/{region}.bin"))
                        }),
                    );
                }
                let build = if self.kind == "soc" && !self.has("partial") { "any" } else { "7" };
                format!("{files} --shell custom --shell-build {build} {regions}")
            }
        };
        lab.write("firmware", firmware);
        let firmware = if firmware.is_empty() { "" } else { "--firmware firmware" };
        let kernels = kernels.join(",");
        lab.typed(&format!("db publish db --key key --version 1.0.0 --name {name} --kernel {kernels} {firmware} {files}")).succeeds();
    }

    pub fn shell(self) -> &'static str {
        match self.kind {
            "xrt" => SHELL,
            "aws" if self.has("f1") => "aws-f1",
            "aws" => "aws-f2",
            "altera" => "a10gx",
            _ => "custom",
        }
    }

    fn has(self, name: &str) -> bool {
        self.traits.split(',').any(|it| it == name)
    }

    fn is_rtl(self) -> bool {
        self.behind.starts_with("rtl")
    }

    fn regions(self) -> usize {
        if self.has("partial") { 2 } else { 1 }
    }

    fn link(self, lab: &mut Lab, name: &str) {
        let folder = lab.path("lib");
        fs::create_dir_all(&folder)
            .and_then(|()| symlink(compiled(self.kind), folder.join(name)))
            .unwrap();
        lab.set("LD_LIBRARY_PATH", folder);
    }

    fn soc_nodes(self, lab: &Lab) {
        let (family, address) = if self.has("zynqmp") {
            ("ZynqMP", "0x0000000800000000")
        } else {
            ("Zynq", "0x1e000000")
        };
        let manager = "root/sys/class/fpga_manager/fpga0";
        let sensor = "root/sys/bus/iio/devices/iio:device0";
        for (folder, name, value) in [
            (manager, "name", &*format!("Xilinx {family} FPGA Manager")),
            (manager, "state", "unknown"),
            (POOL, "phys_addr", address),
            (POOL, "size", "33554432"),
            (POOL, "sync_mode", "1"),
            (POOL, "dma_coherent", if self.has("coherent") { "1" } else { "0" }),
            (POOL, "sync_for_cpu", ""),
            (POOL, "sync_for_device", ""),
            (sensor, "name", "xadc"),
            (sensor, "in_temp0_raw", "2600"),
            (sensor, "in_temp0_offset", "-2219"),
            (sensor, "in_temp0_scale", "123.040771484"),
            ("root/dev", "almacl", ""),
        ] {
            lab.write(&format!("{folder}/{name}"), format!("{value}\n"));
        }
        if !self.has("mainline") {
            lab.write(&format!("{manager}/flags"), "");
            lab.write(&format!("{manager}/firmware"), "");
        }
        if !self.has("overlay") {
            lab.write("root/dev/mem", "");
        }
        for folder in ["root/sys/class/uio", "root/sys/kernel/config/device-tree/overlays"] {
            fs::create_dir_all(lab.path(folder)).unwrap();
        }
    }
}

/// What the twin has noted since the last call.
pub fn take_notes(lab: &Lab) -> Vec<String> {
    let notes = fs::read_to_string(lab.path("root/notes")).unwrap_or_default();
    lab.write("root/notes", "");
    notes.lines().map(str::to_owned).collect()
}

/// For a test's program: has the twin do something at the driver's next access.
pub fn ask_twin(event: &str) {
    fs::write(Path::new(&env::var_os("ALMACL_ROOT").unwrap()).join(event), "").unwrap();
}

fn dma_nodes(lab: &Lab, number: usize) {
    for (direction, channel) in
        ["h2c", "c2h"].into_iter().flat_map(|it| (0..4).map(move |channel| (it, channel)))
    {
        lab.write(&format!("root/dev/xdma{number}_{direction}_{channel}"), "");
    }
}

/// Compiles a twin, once in each run of the tests. The compiler is CXX if that is set.
fn compiled(name: &'static str) -> PathBuf {
    static LIBRARIES: Mutex<BTreeMap<&str, Arc<OnceLock<PathBuf>>>> = Mutex::new(BTreeMap::new());
    let compile = || {
        let library =
            Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}-{}.so", env::consts::ARCH));
        let mut compiler = Command::new(env::var_os("CXX").unwrap_or("c++".into()));
        compiler
            .args("-std=c++20 -O1 -Wall -Wextra -Werror -Wno-psabi -U_FORTIFY_SOURCE -shared -fPIC -fvisibility=hidden".split(' '))
            .args(["-isystem", "/usr/include/xrt", "-o"])
            .args([&library, &in_repository(&format!("tests/twins/{name}.cpp"))]);
        Process::start(&mut compiler).wait().succeeds();
        library
    };
    let once = LIBRARIES.lock().unwrap().entry(name).or_default().clone();
    once.get_or_init(compile).clone()
}
