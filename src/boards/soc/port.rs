//! Registers at a physical address, through UIO or /dev/mem.

use std::fs::File;
use std::path::PathBuf;

use nix::unistd::{SysconfVar, sysconf};

use crate::boards::BoardError;
use crate::boards::card::interrupts::{Bell, Listener, Masking};
use crate::boards::card::machine::{self, NodeError};
use crate::boards::card::registers::Registers;
use crate::boards::card::wait_until;

pub(super) struct Port {
    pub registers: Registers,
    /// The UIO node, or `None` if the registers are mapped from /dev/mem.
    node: Option<File>,
    listener: Option<Listener>,
}

impl Port {
    /// Maps registers through the UIO device that has their address, or else through /dev/mem. The device is
    /// looked for each time, because overlays change its number.
    pub(super) fn open(address: u64, size: u64) -> Result<Self, BoardError> {
        let Some((path, file_offset, start)) = find_uio(address, size) else {
            let path = machine::path("/dev/mem");
            let file = machine::open(&path, libc::O_SYNC).map_err(|cause| {
                BoardError::Failed(format!(
                    "no UIO device has {size:#x} bytes at {address:#x}, and {cause}"
                ))
            })?;
            let registers =
                Registers::map(&file, address, 0, size).map_err(NodeError::at(&path))?;
            return Ok(Self { registers, node: None, listener: None });
        };
        // udev takes a moment to give a new node its permissions.
        let _ = wait_until("the node opens", || Ok(machine::open(&path, 0).is_ok()));
        let node = machine::open(&path, 0)?;
        let registers =
            Registers::map(&node, file_offset, start, size).map_err(NodeError::at(&path))?;
        Ok(Self { registers, node: Some(node), listener: None })
    }

    /// Starts to listen for interrupts. Returns whether the device has any.
    pub(super) fn listen(&mut self, bell: &Bell) -> bool {
        let start = |node| Listener::start(node, Masking::AfterEach, bell.clone()).ok();
        self.listener = self.node.take().and_then(start);
        self.listener.is_some()
    }
}

/// Finds the UIO map that holds an address range. Returns its node, the file offset that selects the map, and
/// the address's offset in the mapping.
fn find_uio(address: u64, size: u64) -> Option<(PathBuf, u64, u64)> {
    let page = sysconf(SysconfVar::PAGE_SIZE).ok()?? as u64;
    machine::list(&machine::path("/sys/class/uio"), "uio").iter().find_map(|device| {
        machine::list(&device.join("maps"), "map").iter().find_map(|map| {
            let number = |name| machine::read_number(&map.join(name)).ok();
            // Some drivers give the page's address and an offset, and others the address itself.
            let start = address.checked_sub(number("addr")? / page * page)?;
            let index: u64 = machine::name_of(map).strip_prefix("map")?.parse().ok()?;
            let node = machine::path("/dev").join(machine::name_of(device));
            (start + size <= number("size")?.next_multiple_of(page)).then_some((
                node,
                index * page,
                start,
            ))
        })
    })
}
