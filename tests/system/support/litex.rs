//! Labs with a simulated LiteX board, from tests/twins/litex, on a UDP port of loopback.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

use super::eventually;
use super::lab::{Lab, Process, driver, in_repository};
use super::twins::Logic;

pub const SHELL: &str = "colorlight-i9";

/// A board's process, which ends when this is dropped.
pub struct LitexTwin {
    process: Process,
    pub address: String,
}

impl LitexTwin {
    /// Starts the real endpoint with a virtual board behind it, and publishes the logic for it.
    pub fn install(lab: &mut Lab, logic: &[Logic]) -> Self {
        lab.typed("db init db --key key").succeeds();
        for Logic { name, kernels, file, firmware } in logic {
            lab.write("image.bit", ecp5_bit("LFE5U-45F-6CABGA381", file));
            lab.write("firmware", firmware);
            lab.typed(&format!(
                "db publish db --key key --version 1.0.0 --name {name} --kernel {} --firmware firmware \
                 image.bit --shell {SHELL} --shell-build 1 --region 0",
                kernels.join(",")
            ))
            .succeeds();
        }
        lab.set("TWIN_CARD_LIBRARY", driver().with_file_name("libtwin_card.so"));
        Self::start(lab.set("TWIN_BOARD", "virtual"), endpoint())
    }

    /// Starts a board's program, names it as the lab's board, and puts the stand-in for openFPGALoader in `PATH`.
    pub fn start(lab: &mut Lab, program: &Path) -> Self {
        fs::create_dir_all(lab.path("root/run/lock")).unwrap();
        let process = Process::start(&mut lab.set("TWIN_TRAITS", "requests").command(program));
        eventually("the board's port", || process.stdout_so_far().ends_with('\n'));
        let twin = Self { address: process.stdout_so_far().trim().to_owned(), process };
        let loader = in_repository("tests/twins/litex");
        lab.set("PATH", format!("{}:{}", loader.display(), env::var("PATH").unwrap()));
        // A busy machine must not make the board count as lost.
        lab.set("ALMACL_DB", "db").boards(&format!("{},reply-timeout-ms=60000", twin.line()));
        twin
    }

    pub fn line(&self) -> String {
        format!("litex,shell={SHELL},address={}", self.address)
    }

    /// Ends the board's process, and fails if that has seen a rule broken.
    pub fn finish(self) {
        assert_eq!(self.process.kill().stderr, "");
    }
}

/// A file with the header of an ECP5's bitstream, and any logic in place of its commands.
pub fn ecp5_bit(part: &str, logic: &[u8]) -> Vec<u8> {
    [b"\xFF\0Part: ", part.as_bytes(), b"\0\xFF\xFF\xFF\xBD\xB3", logic].concat()
}

/// Compiles the endpoint's twin, once in each run of the tests.
fn endpoint() -> &'static Path {
    static PROGRAM: OnceLock<PathBuf> = OnceLock::new();
    PROGRAM.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("litex-endpoint");
        let options = "--cc --exe --build --prefix Vmodel --x-initial unique -GAddress=32'hC0A8AD02 \
                       --top-module almaif_litex_endpoint -Icells cells/almaif_pkg.sv cells/almaif_skid.sv \
                       flows/litex/almaif_litex_endpoint.sv -LDFLAGS -ldl -MAKEFLAGS OPT_GLOBAL=-O0";
        let mut verilator = Command::new("verilator");
        verilator
            .current_dir(in_repository("almaif-rtl"))
            .args(options.split_whitespace())
            .args(["-CFLAGS", "-std=c++20 -Wall -Wextra -Werror", "--Mdir"])
            .args([&folder, &in_repository("tests/twins/litex/endpoint.cpp")]);
        Process::start(&mut verilator).wait().succeeds();
        folder.join("Vmodel")
    })
}
