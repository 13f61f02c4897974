//! The `litex` back end against the RTL of the board's endpoint, and that endpoint against single datagrams.

use std::fs;
use std::net::UdpSocket;
use std::time::Duration;

use super::{add_and_mul, conforms_after, program};
use crate::support::lab::Lab;
use crate::support::litex::{LitexTwin, SHELL, ecp5_bit};
use crate::support::twins::Logic;
use crate::support::{assert_mentions, eventually};

const OPEN: u8 = 1;
const READ_MEMORY: u8 = 4;
const WRITE_MEMORY: u8 = 5;
const SESSION: u32 = 77;
/// The strobes of whole words, in a request's count.
const WHOLE: u32 = 0xFF << 16;

fn lab_with_twin() -> (Lab, LitexTwin) {
    let mut lab = Lab::with_program(program);
    let twin = LitexTwin::install(&mut lab, &add_and_mul());
    (lab, twin)
}

/// A host that writes its datagrams itself.
struct Host(UdpSocket);

impl Host {
    fn at(own_address: &str, twin: &LitexTwin) -> Self {
        let socket = UdpSocket::bind((own_address, 0)).unwrap();
        socket.connect(&twin.address).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        Self(socket)
    }

    /// Loads the board, and opens `SESSION`. The next write has the number 1.
    fn in_session(lab: &Lab, twin: &LitexTwin) -> Self {
        lab.write("root/new", ecp5_bit("", &add_and_mul()[0].file));
        fs::rename(lab.path("root/new"), lab.path("root/bitstream")).unwrap();
        eventually("the load", || !lab.path("root/bitstream").exists());
        let host = Self::at("127.0.0.1", twin);
        assert_eq!(host.ask(OPEN, &[0, 0, SESSION, 0]), [SESSION, 0, 1, 0]);
        host
    }

    fn send(&self, operation: u8, words: &[u32]) {
        let words = words.iter().flat_map(|word| word.to_le_bytes());
        self.0.send(&Vec::from_iter([b'A', b'L', 1, operation].into_iter().chain(words))).unwrap();
    }

    /// Returns the words of the next reply, after its first.
    fn ask(&self, operation: u8, words: &[u32]) -> Vec<u32> {
        self.send(operation, words);
        let mut reply = [0; 2000];
        let length = self.0.recv(&mut reply).unwrap();
        assert_eq!(reply[..4], [b'A', b'L', 1, operation]);
        reply[4..length].as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
    }

    /// Writes the word at the address 8, and returns the number of the write that the board expects next.
    fn write(&self, session: u32, number: u32, word: u32) -> u32 {
        self.ask(WRITE_MEMORY, &[session, number, 8, WHOLE | 1, word])[2]
    }

    fn read(&self) -> u32 {
        self.ask(READ_MEMORY, &[SESSION, 0, 8, WHOLE | 1])[4]
    }
}

#[test]
fn conforms_also_with_datagrams_dropped_repeated_and_reordered() {
    let install = |lab: &mut Lab| {
        let twin = LitexTwin::install(lab, &Logic::every_family());
        lab.with("memory=2MiB");
        twin
    };
    conforms_after(install, &["drop", "repeat", "reorder", "late", "load"]).0.finish();
}

#[test]
fn a_write_takes_effect_once_in_order_and_only_in_its_session() {
    let (lab, twin) = lab_with_twin();
    let host = Host::in_session(&lab, &twin);
    assert_eq!([host.write(SESSION, 1, 10), host.write(SESSION, 2, 20)], [2, 3]);
    // A late repeat, a write that has overtaken another, and writes of other sessions.
    for (session, number) in [(SESSION, 1), (SESSION, 2), (SESSION, 4), (0, 3), (SESSION + 1, 3)] {
        assert_eq!((host.write(session, number, 666), host.read()), (3, 20), "{session} {number}");
    }
    // Neither a late repeat of the opening nor another host's starts the numbers again.
    for session in [SESSION, 5] {
        assert_eq!(host.ask(OPEN, &[0, 0, session, 0]), [SESSION, 0, 3, 0]);
    }
    assert_eq!(host.ask(READ_MEMORY, &[5, 9, 8, WHOLE | 1]), [SESSION, 9, 3, 0]);
    assert_eq!((host.write(SESSION, 3, 30), host.read()), (4, 30));
    twin.finish();
}

#[test]
fn malformed_requests_and_those_from_another_subnet_are_ignored() {
    let (lab, twin) = lab_with_twin();
    let host = Host::in_session(&lab, &twin);
    host.write(SESSION, 1, 10);
    // To the board, these are a host in another subnet, and its own subnet's broadcast address.
    for stranger in ["127.0.1.1", "127.0.0.255"] {
        Host::at(stranger, &twin).send(WRITE_MEMORY, &[SESSION, 2, 8, WHOLE | 1, 666]);
    }
    let too_long = [&[SESSION, 2, 8, WHOLE | 361][..], &[666; 361]].concat();
    let malformed: [(u8, &[u32]); 9] = [
        (WRITE_MEMORY, &[]),
        (WRITE_MEMORY, &[SESSION, 2, 8]),
        (WRITE_MEMORY, &[SESSION, 2, 8, WHOLE]),
        (WRITE_MEMORY, &[SESSION, 2, 8, WHOLE | 2, 666]),
        (WRITE_MEMORY, &[SESSION, 2, 8, WHOLE | 1, 666, 666]),
        (WRITE_MEMORY, &too_long),
        (READ_MEMORY, &[SESSION, 2, 8, WHOLE | 513]),
        (OPEN, &[SESSION, 2, 5, 0, 0]),
        (13, &[SESSION, 2, 8, WHOLE | 1, 666]),
    ];
    for (operation, words) in malformed {
        host.send(operation, words);
        // Replies come in order, so one to that request would come before this one.
        assert_eq!(host.ask(READ_MEMORY, &[SESSION, 40, 8, WHOLE | 1]), [SESSION, 40, 2, 1, 10]);
    }
    twin.finish();
}

#[test]
fn a_board_that_falls_silent_or_is_reprogrammed_costs_its_buffers_and_comes_back() {
    let (mut lab, twin) = lab_with_twin();
    assert_mentions(&lab.run("reprogram"), &["something else has reprogrammed it"]);
    let log = lab.boards(&twin.line()).run("vanish");
    assert_mentions(&log, &["has not answered for 2000 ms", "buffers on it are lost"]);
    twin.finish();
}

#[test]
fn a_load_that_fails_says_why() {
    let (mut lab, twin) = lab_with_twin();
    lab.with("fallback=never").run_quietly("works");
    let log = lab.set("TWIN_FAULTS", "no-adapter").run("fails");
    assert_mentions(&log, &["No device found", "0d28:0204, is not among the USB devices"]);
    assert_mentions(
        &lab.set("TWIN_FAULTS", "other-board").run("fails"),
        &["still has its old image"],
    );

    let silent = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    lab.boards(&format!("litex,shell={SHELL},address={address},link-timeout-ms=20,fallback=never"));
    assert_mentions(&lab.run("fails"), &["after its load", "has not answered for 20 ms"]);
    let log = lab.set("PATH", lab.path("nothing")).run("fails");
    assert_mentions(&log, &["cannot run openFPGALoader", "install the package openfpgaloader"]);
    twin.finish();
}

#[test]
fn another_cable_is_passed_to_the_loader() {
    let (mut lab, twin) = lab_with_twin();
    let arguments = "--board=colorlight-i9 --cable=ft232 --file-type=bit --write-sram";
    lab.with("cable=ft232,fallback=never")
        .set("TWIN_LOADER_ARGUMENTS", arguments)
        .run_quietly("alternate");
    twin.finish();
}

#[test]
fn bad_options_and_an_image_for_another_part_are_refused() {
    let mut lab = Lab::new();
    for (options, why) in [
        ("shell=colorlight-i9", "needs the option address"),
        ("address=127.0.0.1", "needs the option shell"),
        ("shell=i9,address=127.0.0.1", "one of colorlight-5a-75b, colorlight-i9"),
        ("shell=colorlight-i9,address=board.local", "one board's IPv4 address"),
        ("shell=colorlight-i9,address=255.255.255.255", "one board's IPv4 address"),
        ("shell=colorlight-i9,address=127.0.0.1,memory=16MiB", "to 8.0 MiB"),
        ("shell=colorlight-5a-75b,address=127.0.0.1", "needs the option cable"),
    ] {
        assert_mentions(&lab.boards(&format!("litex,{options}")).typed("boards").fails(), &[why]);
    }
    lab.typed("db init db --key key").succeeds();
    lab.write("a.bit", ecp5_bit("LFE5U-25F-6CABGA256", b"logic"));
    let publish = "db publish db --key key --version 1.0.0 --name a --kernel pocl.add.i8 a.bit";
    let said = lab.typed(&format!("{publish} --shell {SHELL} --shell-build 1 --region 0")).fails();
    assert_mentions(&said, &["is for the part LFE5U-25F", "is on an LFE5U-45F"]);
}

/// `doctor` sends nothing, so the board's real address can be named here. The machine's files are the lab's own.
#[test]
fn doctor_explains_each_mistake_in_the_set_up() {
    let (mut lab, twin) = lab_with_twin();
    twin.finish();
    lab.boards(&format!("litex,shell={SHELL},address=192.168.1.50"));
    assert_mentions(&lab.typed("doctor").fails(), &["answer only at 192.168.173.2"]);
    lab.boards(&format!("litex,shell={SHELL},address=192.168.173.2"));

    let direct =
        "Iface\tDestination\tGateway\neth7\t00ADA8C0\t00000000\t0001\t0\t0\t0\t00FFFFFF\t0\n";
    let router = format!("{direct}eth7\t00000000\t01ADA8C0\t0003\t0\t0\t0\t00000000\t0\n");
    let usb = "sys/bus/usb/devices/1-2";
    lab.write(&format!("root/{usb}/idVendor"), "0d28\n");
    lab.write(&format!("root/{usb}/1-2:1.3/0003:0D28:0204.0001/hidraw/hidraw4/dev"), "");
    for (name, value) in [("carrier", "0\n"), ("speed", "100\n"), ("mtu", "1400\n")] {
        lab.write(&format!("root/sys/class/net/eth7/{name}"), value);
    }
    // Each step finds one mistake, and then mends it.
    for (finding, file, content) in [
        ("give that port the address 192.168.173.1/24", "proc/net/route", router.as_str()),
        ("eth7 also leads to a router", "proc/net/route", direct),
        ("eth7 has no link", "sys/class/net/eth7/carrier", "1\n"),
        ("eth7 runs at 100 Mb/s", "sys/class/net/eth7/speed", "1000\n"),
        ("ip link set eth7 mtu 1500", "sys/class/net/eth7/mtu", "1500\n"),
        ("not among the USB devices", &format!("{usb}/idProduct"), "0204\n"),
        ("join the group plugdev", "dev/hidraw4", ""),
    ] {
        assert_mentions(&lab.typed("doctor").fails(), &[finding]);
        lab.write(&format!("root/{file}"), content);
    }
    assert_mentions(&lab.typed("doctor").succeeds().stdout, &["colorlight-i9 at 192.168.173.2"]);
}
