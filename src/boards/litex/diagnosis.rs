//! Looks for the usual mistakes in a board's cables, addresses and permissions. It only reads this machine's
//! own state, so it is safe while another process uses the board.

use std::env;
use std::net::{Ipv4Addr, UdpSocket};
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use super::loader::PROGRAM;
use super::shells::ADDRESS;
use crate::boards::board::SetupProblem;
use crate::boards::card::machine;

const SUBNET_MASK: u32 = 0xFFFF_FF00;
const LINK_MBITS: u64 = 1000;
const LEAST_MTU: u64 = 1500;

/// A line of the kernel's routing table.
struct Route {
    interface: String,
    destination: u32,
    mask: u32,
    has_gateway: bool,
}

fn problem(what: impl Into<String>, cure: impl Into<String>) -> Option<SetupProblem> {
    Some(SetupProblem { what: what.into(), cure: cure.into() })
}

/// The first thing that is wrong between this machine and the board's Ethernet port.
pub(super) fn of_network(board: Ipv4Addr) -> Option<SetupProblem> {
    // A simulation or a tunnel has no cable to check.
    if board.is_loopback() {
        return None;
    }
    if board != ADDRESS {
        let what = format!("almacl's images answer only at {ADDRESS}, and not at {board}");
        return problem(what, format!("give the board the option address={ADDRESS}"));
    }
    let subnet = Ipv4Addr::from_bits(board.to_bits() & SUBNET_MASK);
    let host = Ipv4Addr::from_bits(subnet.to_bits() + 1);
    let set_up = format!(
        "connect the board directly to a spare Ethernet port, and give that port the address {host}/24"
    );
    let routes = routes();
    let is_direct = |route: &&Route| {
        !route.has_gateway && route.mask == SUBNET_MASK && route.destination == subnet.to_bits()
    };
    let Some(Route { interface, .. }) = routes.iter().find(is_direct) else {
        return problem(
            format!("no network interface is up with an address in {subnet}/24"),
            set_up,
        );
    };
    // Only an address of this machine can be bound. Nothing is sent.
    if UdpSocket::bind((board, 0)).is_ok() {
        return problem(format!("this machine has the board's own address, {board}"), set_up);
    }
    if routes.iter().any(|route| route.has_gateway && route.interface == *interface) {
        let what =
            format!("{interface} also leads to a router, and others there could use the board");
        return problem(what, set_up);
    }
    of_interface(interface)
}

fn of_interface(interface: &str) -> Option<SetupProblem> {
    let folder = machine::path("/sys/class/net").join(interface);
    let read = |name| machine::read_number(&folder.join(name)).ok();
    if read("carrier") == Some(0) {
        let cure = "check that the board has power, and that the cable is in both ports";
        return problem(format!("{interface} has no link"), cure);
    }
    if let Some(speed) = read("speed").filter(|&speed| speed < LINK_MBITS) {
        let what = format!("{interface} runs at {speed} Mb/s, and the board only at {LINK_MBITS}");
        return problem(what, "use a gigabit port, and a cable with all eight wires");
    }
    let mtu = read("mtu").filter(|&mtu| mtu < LEAST_MTU)?;
    let what = format!("{interface} has an MTU of {mtu}, and the board needs {LEAST_MTU}");
    problem(what, format!("run `sudo ip link set {interface} mtu {LEAST_MTU}`"))
}

fn routes() -> Vec<Route> {
    // The kernel prints each address as the number that its bytes form in memory.
    let address = |text| u32::from_str_radix(text, 16).ok().map(u32::from_be);
    let table = machine::read(&machine::path("/proc/net/route")).unwrap_or_default();
    let mut routes = Vec::new();
    for line in table.lines() {
        if let [interface, destination, gateway, _, _, _, _, mask, ..] =
            Vec::from_iter(line.split_whitespace())[..]
            && let [Some(destination), Some(gateway), Some(mask)] =
                [destination, gateway, mask].map(address)
        {
            let interface = interface.to_owned();
            routes.push(Route { interface, destination, mask, has_gateway: gateway != 0 });
        }
    }
    routes
}

pub(super) fn of_loader() -> Option<SetupProblem> {
    let search_path = env::var_os("PATH").unwrap_or_default();
    if env::split_paths(&search_path).any(|folder| folder.join(PROGRAM).is_file()) {
        return None;
    }
    problem(format!("{PROGRAM} is not in PATH"), "install the package openfpgaloader")
}

/// What keeps this user from the JTAG adapter with a USB id such as `0d28:0204`.
pub(super) fn of_adapter(usb_id: &str) -> Option<SetupProblem> {
    let has_id = |device: &PathBuf| {
        let read = |name| machine::read(&device.join(name)).unwrap_or_default();
        format!("{}:{}", read("idVendor"), read("idProduct")) == usb_id
    };
    let devices = machine::list(&machine::path("/sys/bus/usb/devices"), "");
    let Some(device) = devices.into_iter().find(has_id) else {
        let what = format!("the board's JTAG adapter, {usb_id}, is not among the USB devices");
        return problem(what, "connect the board's USB port, with a cable that carries data");
    };
    let node = node_of(&device)?;
    let error = access(&node, AccessFlags::R_OK | AccessFlags::W_OK).err()?;
    problem(
        format!("this user cannot open the JTAG adapter's {}: {}", node.display(), error.desc()),
        "install the udev rules of the package openfpgaloader, join the group plugdev, and plug the \
         adapter in again",
    )
}

/// The node that openFPGALoader opens: that of the device's HID interface if it has one, as a CMSIS-DAP
/// adapter does, and otherwise the USB device's own.
fn node_of(device: &Path) -> Option<PathBuf> {
    let interfaces = machine::list(device, &format!("{}:", machine::name_of(device)));
    let children = interfaces.iter().flat_map(|interface| machine::list(interface, ""));
    if let Some(hid) = children.flat_map(|child| machine::list(&child.join("hidraw"), "")).next() {
        return Some(machine::path("/dev").join(machine::name_of(&hid)));
    }
    let number = |name| machine::read_number(&device.join(name)).ok();
    Some(machine::path(&format!("/dev/bus/usb/{:03}/{:03}", number("busnum")?, number("devnum")?)))
}
