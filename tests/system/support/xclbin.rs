//! An xclbin, written from its documented layout.

use std::hash::{DefaultHasher, Hash, Hasher};

pub const PLATFORM: &str = "xilinx_u280_gen3x16_xdma_1_202211_1";
pub const SHELL: &str = "xilinx_u280_gen3x16_xdma_1";
pub const INTERFACE: &str = "abababababababababababababababab";
/// The U280's HBM has 32 banks of 256 MiB. These are smaller.
pub const BANK_SIZE: u64 = 8 << 20;

#[derive(Clone, Hash)]
pub struct Xclbin<'a> {
    pub platform: &'a str,
    pub mode: u16,
    pub bitstream: &'a [u8],
    /// Each instance's name, with the banks that its port reaches.
    pub instances: &'a [(&'a str, &'a [i32])],
    pub window_size: u64,
}

impl<'a> Xclbin<'a> {
    /// An xclbin with one instance, which does not reach bank 0.
    pub fn of(bitstream: &'a [u8]) -> Self {
        let instances: &[(&str, &[i32])] = &[("almaif:almaif_1", &[2, 3, 4, 5])];
        Self { platform: PLATFORM, mode: 0, bitstream, instances, window_size: 0x10000 }
    }

    pub fn file(&self) -> Vec<u8> {
        let sections = self.sections();
        let mut file = vec![0; 456 + 40 * sections.len()];
        for (index, (kind, content)) in sections.iter().enumerate() {
            file.resize(file.len().next_multiple_of(8), 0);
            let (offset, size) = (file.len() as u64, content.len() as u64);
            let entry = fields(
                40,
                &[(0, &kind.to_le_bytes()), (24, &offset.to_le_bytes()), (32, &size.to_le_bytes())],
            );
            file[456 + 40 * index..][..40].copy_from_slice(&entry);
            file.extend(content);
        }
        let mut uuid = DefaultHasher::new();
        self.hash(&mut uuid);
        let header = fields(
            456,
            &[
                (0, b"xclbin2\0\xFF\xFF\xFF\xFF"),
                (304, &(file.len() as u64).to_le_bytes()),
                (332, &self.mode.to_le_bytes()),
                (336, &[0xAB; 16]),
                (352, self.platform.as_bytes()),
                (416, &uuid.finish().to_le_bytes()),
                (448, &(sections.len() as u32).to_le_bytes()),
            ],
        );
        file[..456].copy_from_slice(&header);
        file
    }

    fn sections(&self) -> [(u32, Vec<u8>); 7] {
        let table = |start, entries: Vec<Vec<u8>>| {
            [fields(start, &[(0, &(entries.len() as u32).to_le_bytes())]), entries.concat()]
                .concat()
        };
        let memory = |index: i32, count: usize| {
            let is_used = self.instances.iter().any(|(_, banks)| banks.contains(&index));
            let (size, base) = (count as u64 * (BANK_SIZE >> 10), index as u64 * BANK_SIZE);
            fields(
                40,
                &[
                    (0, &[6, is_used.into()]),
                    (8, &size.to_le_bytes()),
                    (16, &base.to_le_bytes()),
                    (24, b"HBM"),
                ],
            )
        };
        let single_banks: Vec<_> = (0..16).map(|index| memory(index, 1)).collect();
        // Vitis adds a group for each port that reaches several neighbouring banks.
        let (mut groups, mut group_connections) = (single_banks.clone(), Vec::new());
        // A memory controller comes first.
        let mut ips = vec![fields(80, &[(0, &[4]), (16, b"hbm")])];
        let (mut connections, mut kernels) = (Vec::new(), String::new());
        for (&(name, banks), index) in self.instances.iter().zip(1_i32..) {
            ips.push(fields(
                80,
                &[
                    (0, &[1]),
                    (5, &[2]),
                    (8, &(0x80_0000 * index).to_le_bytes()),
                    (16, name.as_bytes()),
                ],
            ));
            connections
                .extend(banks.iter().map(|&bank| [0, index, bank].map(i32::to_le_bytes).concat()));
            if banks.len() > 1 {
                group_connections
                    .push([0, index, groups.len() as i32].map(i32::to_le_bytes).concat());
                groups.push(memory(banks[0], banks.len()));
            }
            let (kernel, instance) = name.split_once(':').unwrap();
            kernels += &format!(
                r#"<kernel name="{kernel}" language="ip_c"><port name="m_axi" mode="master" range="0xFFFFFFFF"/>
                <port name="s_axi_control" mode="slave" range="{:#x}" dataWidth="32"/><instance name="{instance}"/></kernel>"#,
                self.window_size
            );
        }
        let xml = format!(
            r#"<?xml version="1.0"?><project name="p"><platform><device><core>{kernels}</core></device></platform></project>"#
        );
        [
            (0, self.bitstream.to_vec()),
            (2, xml.into_bytes()),
            (6, table(8, single_banks)),
            (7, table(4, connections.clone())),
            (8, table(8, ips)),
            (26, table(8, groups)),
            (27, table(4, [group_connections, connections].concat())),
        ]
    }
}

/// Zeros, with these bytes at these offsets.
fn fields(size: usize, fields: &[(usize, &[u8])]) -> Vec<u8> {
    let mut record = vec![0; size];
    fields.iter().for_each(|&(at, bytes)| record[at..][..bytes.len()].copy_from_slice(bytes));
    record
}
