//! XRT's container: its header, and the sections that say what the image holds.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use xmlparser::{Token, Tokenizer};

use super::bit;
use super::error::FormatError;
use super::fields::{field, text};

pub const MAGIC: &[u8] = b"xclbin2\0";
/// Ends the name of a shell under hardware emulation, whose images no card takes.
pub const EMULATED: &str = "_hw_emu";

// The kinds of section.
const BITSTREAM: u32 = 0;
const METADATA: u32 = 2;
const MEM_TOPOLOGY: u32 = 6;
const CONNECTIVITY: u32 = 7;
const IP_LAYOUT: u32 = 8;
const GROUP_TOPOLOGY: u32 = 26;
const GROUP_CONNECTIVITY: u32 = 27;
// The offsets of the header's fields.
const SIGNATURE_LENGTH_AT: usize = 8;
const LENGTH_AT: usize = 304;
const MODE_AT: usize = 332;
const INTERFACE_AT: usize = 336;
const PLATFORM_AT: usize = 352;
pub const UUID_AT: usize = 416;
const SECTION_TABLE_AT: usize = 448;

// The values of the header's mode.
const HARDWARE_EMULATION: u16 = 4;
const SOFTWARE_EMULATION: u16 = 5;
const PARTIAL_HARDWARE_EMULATION: u16 = 6;

/// The type of an IP that is a kernel.
const KERNEL_IP: u32 = 1;
/// Far more banks, IPs, ports or sections than any card has.
const MAX_ENTRIES: usize = 4096;
const DEFAULT_WINDOW: u64 = 64 << 10;

pub struct Xclbin {
    /// See [`shell_name`].
    pub shell: Option<String>,
    pub interface: Option<[u8; 16]>,
    pub uuid: [u8; 16],
    pub is_signed: bool,
    pub is_software_emulation: bool,
    pub part: Option<String>,
    /// The sizes of the memory banks in use, by index. A group of neighbouring banks, in which a
    /// buffer can be larger than one of them, counts as a bank too.
    pub banks: BTreeMap<usize, u64>,
    pub instances: Vec<Instance>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Instance {
    /// `kernel:instance`.
    pub name: String,
    pub window_size: u64,
    /// The banks that every one of its ports reaches. A group stands for its members.
    pub banks: Vec<usize>,
}

impl Xclbin {
    pub fn parse(file: &[u8]) -> Result<Self, FormatError> {
        Self::read(file).ok_or(FormatError::Incomplete("xclbin"))
    }

    fn read(file: &[u8]) -> Option<Self> {
        // XRT is given no length and trusts the one in the header, so that must lie within the file.
        let file = file.get(..size(file, LENGTH_AT)?).filter(|file| file.starts_with(MAGIC))?;
        let mut sections = BTreeMap::new();
        for entry in entries::<40>(file.get(SECTION_TABLE_AT..)?, 8)? {
            let content = file.get(size(entry, 24)?..)?.get(..size(entry, 32)?)?;
            sections.entry(word(entry, 0)?).or_insert(content);
        }
        let table = |kind| sections.get(&kind).copied().unwrap_or(&[0; 8]);
        // The group topology repeats the plain one, with the same indices, and adds the groups.
        let topology = sections.get(&GROUP_TOPOLOGY).copied().unwrap_or(table(MEM_TOPOLOGY));
        let banks = banks(entries(topology, 8)?)?;
        let connections =
            [entries(table(CONNECTIVITY), 4)?, entries(table(GROUP_CONNECTIVITY), 4)?].concat();
        let windows = sections.get(&METADATA).map_or(Some(BTreeMap::new()), |xml| windows(xml))?;

        let mut instances = Vec::new();
        for (index, entry) in entries::<80>(table(IP_LAYOUT), 8)?.iter().enumerate() {
            if word(entry, 0)? == KERNEL_IP {
                let name = text(&entry[16..])?;
                let window = windows.get(name.split(':').next()?);
                instances.push(Instance {
                    window_size: window.copied().unwrap_or(DEFAULT_WINDOW),
                    banks: reachable_banks(index, &connections, &banks)?,
                    name,
                });
            }
        }
        let mode = u16::from_le_bytes(field(file, MODE_AT)?);
        let is_emulated = matches!(mode, HARDWARE_EMULATION | PARTIAL_HARDWARE_EMULATION);
        Some(Self {
            shell: text(file.get(PLATFORM_AT..UUID_AT)?).map(|name| shell_name(&name, is_emulated)),
            interface: Some(field(file, INTERFACE_AT)?).filter(|uuid| *uuid != [0; 16]),
            uuid: field(file, UUID_AT)?,
            is_signed: i32::from_le_bytes(field(file, SIGNATURE_LENGTH_AT)?) > 0,
            is_software_emulation: mode == SOFTWARE_EMULATION,
            part: sections.get(&BITSTREAM).and_then(|bits| bit::Bit::parse(bits).ok()?.part),
            banks: banks.iter().map(|(&index, range)| (index, range.end - range.start)).collect(),
            instances,
        })
    }
}

/// What a card's name and its images' platform have in common. A card that calls itself
/// `xilinx_u280_gen3x16_xdma_base_1` takes images for `xilinx_u280_gen3x16_xdma_1_202211_1`.
pub fn shell_name(vbnv: &str, is_emulated: bool) -> String {
    let mut words: Vec<_> =
        vbnv.split(['_', ':']).filter(|word| !["base", "shell"].contains(word)).collect();
    let is_number = |word: &str| word.parse::<u32>().is_ok();
    if let [.., revision, release, _] = words[..]
        && is_number(revision)
        && is_number(release)
        && release.len() == 6
    {
        words.truncate(words.len() - 2);
    }
    words.join("_") + if is_emulated { EMULATED } else { "" }
}

/// The addresses of the banks in use, by index.
fn banks(entries: &[[u8; 40]]) -> Option<BTreeMap<usize, Range<u64>>> {
    // The types 3, 9 and 10 are streams and the host's own memory.
    let is_on_card = |kind| ![3, 9, 10].contains(&kind);
    let used =
        entries.iter().enumerate().filter(|(_, entry)| entry[1] != 0 && is_on_card(entry[0]));
    used.map(|(index, entry)| {
        let size = u64::from_le_bytes(field(entry, 8)?).checked_mul(1024)?;
        let base = u64::from_le_bytes(field(entry, 16)?);
        Some((index, base..base.checked_add(size)?))
    })
    .collect()
}

/// The banks that every port of an IP is connected to.
fn reachable_banks(
    ip: usize,
    connections: &[[u8; 12]],
    banks: &BTreeMap<usize, Range<u64>>,
) -> Option<Vec<usize>> {
    let mut by_port = BTreeMap::<_, BTreeSet<_>>::new();
    for connection in connections {
        let bank = word(connection, 8)? as usize;
        if word(connection, 4)? as usize == ip && banks.contains_key(&bank) {
            by_port.entry(word(connection, 0)?).or_default().insert(bank);
        }
    }
    let common = by_port.into_values().reduce(|common, port| &common & &port);
    // In this order a group comes before its members.
    let mut by_address: Vec<usize> = common.into_iter().flatten().collect();
    by_address.sort_by_key(|bank| (banks[bank].start, std::cmp::Reverse(banks[bank].end)));
    let mut outermost: Vec<usize> = Vec::new();
    for bank in by_address {
        if outermost.last().is_none_or(|last| banks[last].end < banks[&bank].end) {
            outermost.push(bank);
        }
    }
    Some(outermost)
}

/// The size of each kernel's register window, which is the `range` of its first slave port.
fn windows(xml: &[u8]) -> Option<BTreeMap<&str, u64>> {
    let xml = str::from_utf8(xml).ok()?.trim_end_matches('\0');
    let (mut windows, mut element, mut kernel) = (BTreeMap::new(), "", "");
    let (mut is_slave, mut range) = (false, None);
    for token in Tokenizer::from(xml) {
        match token.ok()? {
            Token::ElementStart { local, .. } => {
                (element, is_slave, range) = (local.as_str(), false, None)
            }
            Token::Attribute { local, value, .. } => match (element, local.as_str()) {
                ("kernel", "name") => kernel = value.as_str(),
                ("port", "mode") => is_slave = value.as_str() == "slave",
                ("port", "range") => range = Some(value.as_str()),
                _ => {}
            },
            Token::ElementEnd { .. } if is_slave && windows.len() < MAX_ENTRIES => {
                let size = u64::from_str_radix(range?.trim_start_matches("0x"), 16).ok()?;
                windows.entry(kernel).or_insert(size);
            }
            _ => {}
        }
    }
    Some(windows)
}

/// The entries of a table that begins with their count. They are `N` bytes each, from `start` on.
fn entries<const N: usize>(table: &[u8], start: usize) -> Option<&[[u8; N]]> {
    let count = Some(word(table, 0)? as usize).filter(|&count| count <= MAX_ENTRIES)?;
    table.get(start..).unwrap_or_default().as_chunks().0.get(..count)
}

fn word(bytes: &[u8], at: usize) -> Option<u32> {
    field(bytes, at).map(u32::from_le_bytes)
}

fn size(bytes: &[u8], at: usize) -> Option<usize> {
    u64::from_le_bytes(field(bytes, at)?).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::shell_name;

    #[test]
    fn a_card_and_its_platform_have_one_shell_name() {
        for (card, platform, shell) in [
            ("u280_gen3x16_xdma_base_1", "u280_gen3x16_xdma_1_202211_1", "u280_gen3x16_xdma_1"),
            (
                "u250_gen3x16_xdma_shell_2_1",
                "u250_gen3x16_xdma_2_1_202010_1",
                "u250_gen3x16_xdma_2_1",
            ),
            ("u200_xdma_201830_2", "u200_xdma_201830_2", "u200_xdma_201830_2"),
        ] {
            assert_eq!([card, platform].map(|name| shell_name(name, false)), [shell; 2]);
        }
    }
}
