//! How a compiled kernel is launched on an AlmaIF accelerator.
//!
//! The dispatch packet is the ordinary one: dimensions, work-group size, grid size in work-items, kernel id and the
//! address of the argument block. With the slice bit, the words at 48 and 52 are the linear index of the first
//! work-group and the number of work-groups, which is at least 1.
//!
//! The argument block lies in the accelerator's data memory, at a multiple of 4. All fields are little-endian.
//!
//! | offset | bytes | content |
//! |---|---|---|
//! | 0 | 16 | the [`Report`], which the accelerator writes before the completion word |
//! | 16 | 4 | [`VERSION`] |
//! | 20 | 3 x 4 | the number of work-groups in each dimension |
//! | 32 | 8 | the cycle limit, or 0 |
//! | 40 | 3 x 8 | the global offset |
//! | 64 | | each argument in order, and then the buffer for `printf` if the kernel has one |
//!
//! A value takes its size rounded up to 4 bytes, and local memory 4 bytes for its size. A buffer takes 16 bytes: its
//! address (8), its size (4), the top 16 bits of the pointer that the kernel sees for it (2), and flags (2). Flag 1
//! says that it overlaps another buffer, which makes the hardware keep its caches coherent through memory.
//!
//! A packet that names an unknown kernel, another version or work-groups outside the grid fails with an empty report,
//! as does a launch that gets an error from the bus.

use crate::ir::{
    ADDRESS_SHIFT, Kernel, Location, Object, ObjectKind, Parameter, ParameterKind, Qualifiers,
    static_address,
};
use crate::launch::{BadAccess, NdRange};
use crate::{container, text};
use std::ops::Range;

/// The version of the argument block.
pub const VERSION: u32 = 1;
/// The most work-items in a work-group on a board.
pub const MAX_WORK_GROUP_SIZE: u64 = 256;
/// The most bytes for one `__local` argument.
pub const MAX_LOCAL_ARGUMENT: u64 = 32 << 10;
/// The most bytes in a buffer. The hardware computes offsets in 32 bits once it has checked them.
pub const MAX_BUFFER_SIZE: u64 = (1 << 32) - 4096;
/// The most bytes in an argument block. It holds 1,024 bytes of arguments of any kinds.
pub const MAX_BLOCK_SIZE: usize = 4224;

pub(crate) const VERSION_OFFSET: usize = 16;
pub(crate) const GROUP_COUNTS_OFFSET: usize = 20;
pub(crate) const CYCLE_LIMIT_OFFSET: usize = 32;
pub(crate) const GLOBAL_OFFSETS_OFFSET: usize = 40;
const HEADER_SIZE: usize = 64;
/// The fields of a buffer, after its address.
pub(crate) const BUFFER_SIZE_OFFSET: usize = 8;
pub(crate) const BUFFER_POINTER_OFFSET: usize = 12;
pub(crate) const BUFFER_FLAGS_OFFSET: usize = 14;
const BUFFER_ENTRY_SIZE: usize = 16;
/// The hardware counts cycles in 48 bits.
const MAX_CYCLE_LIMIT: u64 = (1 << 48) - 1;

/// Names a kernel's hardware. It covers all that the hardware depends on, and so no names and no source lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KernelKey(u128);

impl KernelKey {
    pub const NAME_PREFIX: &str = "compiled.";

    pub fn of(kernel: &Kernel) -> KernelKey {
        let bare = key_contents(kernel);
        let digest = container::digest(format!("{VERSION}\n{}", text::print(&bare)).as_bytes());
        KernelKey(u128::from_be_bytes(std::array::from_fn(|index| digest[index])))
    }

    /// The kernel id in a dispatch packet. Its highest bit keeps it apart from those of built-in kernels.
    pub fn id(self) -> u64 {
        (self.0 >> 64) as u64 | 1 << 63
    }

    /// The name under which an image lists the kernel.
    pub fn name(self) -> String {
        format!("{}{:032x}", Self::NAME_PREFIX, self.0)
    }
}

/// All of a kernel that its [`KernelKey`] covers. It has no text, and gives the same hardware.
pub fn key_contents(kernel: &Kernel) -> Kernel {
    let mut bare = Kernel {
        function: kernel.function.clone(),
        ignores_bad_writes: kernel.ignores_bad_writes,
        ..Kernel::default()
    };
    for parameter in &kernel.parameters {
        bare.parameters.push(Parameter {
            name: String::new(),
            type_name: String::new(),
            qualifiers: Qualifiers::default(),
            kind: parameter.kind,
        });
    }
    for object in &kernel.objects {
        bare.add_object("", object.kind.clone());
    }
    for instruction in &mut bare.function.values {
        instruction.location = Location::default();
    }
    for block in &mut bare.function.blocks {
        block.location = Location::default();
    }
    bare
}

/// Where each argument of a kernel is in its argument block.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The offset of each parameter.
    pub parameters: Vec<usize>,
    pub print_buffer: Option<usize>,
    /// The size of the block, a multiple of 4.
    pub size: usize,
}

impl Layout {
    pub fn of(kernel: &Kernel) -> Layout {
        let mut size = HEADER_SIZE;
        let mut parameters = Vec::new();
        for parameter in &kernel.parameters {
            parameters.push(size);
            size += match parameter.kind {
                ParameterKind::Value { size } => (size as usize).next_multiple_of(4),
                ParameterKind::Global | ParameterKind::Constant => BUFFER_ENTRY_SIZE,
                ParameterKind::Local => 4,
            };
        }
        let mut print_buffer = None;
        if print_object(kernel).is_some() {
            print_buffer = Some(size);
            size += BUFFER_ENTRY_SIZE;
        }
        Layout { parameters, print_buffer, size }
    }

    /// The offset of the entry that describes an object, if the launch supplies the object.
    pub fn object(&self, kind: &ObjectKind) -> Option<usize> {
        match kind.parameter() {
            Some(parameter) => self.parameters.get(parameter as usize).copied(),
            None => self.print_buffer.filter(|_| *kind == ObjectKind::Print),
        }
    }
}

/// The object that `printf` fills, if the kernel has one.
pub fn print_object(kernel: &Kernel) -> Option<Object> {
    kernel.object_ids().find(|&object| kernel[object].kind == ObjectKind::Print)
}

/// Some bytes of board memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BoardBuffer {
    /// As the accelerator sees it. It is a multiple of the size of the kernel's widest access to the buffer.
    pub address: u64,
    pub size: u64,
}

impl BoardBuffer {
    /// The argument for a null pointer.
    pub const NULL: BoardBuffer = BoardBuffer { address: 0, size: 0 };

    pub fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }

    fn overlaps(&self, other: &BoardBuffer) -> bool {
        self.address.max(other.address) < self.range().end.min(other.range().end)
    }
}

/// What is passed for one parameter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BoardArgument {
    /// The little-endian bytes of a scalar, a vector or a struct.
    Value(Vec<u8>),
    Buffer(BoardBuffer),
    /// A number of bytes of local memory.
    Local(u64),
}

/// The fields of a dispatch packet that describe the ND-range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PacketRange {
    pub dimensions: u16,
    pub work_group: [u16; 3],
    pub grid: [u32; 3],
}

/// Why a launch cannot be given to an accelerator, or an argument block cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AbiError {
    #[error(
        "a board takes 1 to {MAX_WORK_GROUP_SIZE} items in a work-group, fewer than 2^32 items in each dimension and \
         fewer than 2^32 work-groups, and not {0:?}"
    )]
    Range(NdRange),
    #[error("the kernel has {expected} parameters, and got {given} arguments")]
    ArgumentCount { expected: usize, given: usize },
    #[error("argument {0} is of the wrong kind or size")]
    Argument(usize),
    #[error("{what} has {size} bytes, and a board takes at most {limit}")]
    TooLarge { what: String, size: u64, limit: u64 },
    #[error("{what} is at {address:#x}, and the kernel accesses it {alignment} bytes at a time")]
    Alignment { what: String, address: u64, alignment: u64 },
    #[error("the kernel calls printf, and the launch has no buffer for it")]
    NoPrintBuffer,
    #[error("the argument block is damaged, or not of version {VERSION}")]
    Damaged,
}

/// A launch of a compiled kernel on a board, apart from its slice.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BoardLaunch {
    pub range: NdRange,
    pub arguments: Vec<BoardArgument>,
    /// Needed if [`print_object`] finds one. It has `PRINT_BUFFER_SIZE` bytes, and its first 8 are zero.
    pub print_buffer: Option<BoardBuffer>,
    /// The launch times out when no work-item has finished for this many cycles. 0 means no limit.
    pub cycle_limit: u64,
}

impl BoardLaunch {
    /// The packet's fields, if a board can take the ND-range.
    pub fn packet_range(&self) -> Result<PacketRange, AbiError> {
        let range = &self.range;
        let mut is_valid = (1..=3).contains(&range.dimensions)
            && (1..=MAX_WORK_GROUP_SIZE).contains(&range.group_size())
            && (1..=u64::from(u32::MAX)).contains(&range.group_count());
        for (global, local) in range.global_size.into_iter().zip(range.local_size) {
            is_valid &= global <= u64::from(u32::MAX) && global.is_multiple_of(local);
        }
        if !is_valid {
            return Err(AbiError::Range(*range));
        }
        Ok(PacketRange {
            dimensions: range.dimensions as u16,
            work_group: range.local_size.map(|size| size as u16),
            grid: range.global_size.map(|size| size as u32),
        })
    }

    /// The argument block, with an empty report.
    pub fn encode(&self, kernel: &Kernel) -> Result<Vec<u8>, AbiError> {
        self.packet_range()?;
        let (expected, given) = (kernel.parameters.len(), self.arguments.len());
        if expected != given {
            return Err(AbiError::ArgumentCount { expected, given });
        }
        let layout = Layout::of(kernel);
        check_size(|| "the argument block".to_owned(), layout.size as u64, MAX_BLOCK_SIZE as u64)?;

        let mut block = vec![0; layout.size];
        let mut put = |at: usize, bytes: &[u8]| block[at..][..bytes.len()].copy_from_slice(bytes);
        put(VERSION_OFFSET, &VERSION.to_le_bytes());
        put(CYCLE_LIMIT_OFFSET, &self.cycle_limit.min(MAX_CYCLE_LIMIT).to_le_bytes());
        for (side, count) in self.range.group_counts().into_iter().enumerate() {
            put(GROUP_COUNTS_OFFSET + 4 * side, &(count as u32).to_le_bytes());
            put(GLOBAL_OFFSETS_OFFSET + 8 * side, &self.range.global_offset[side].to_le_bytes());
        }
        for (index, argument) in self.arguments.iter().enumerate() {
            let at = layout.parameters[index];
            match (kernel.parameters[index].kind, argument) {
                (ParameterKind::Value { size }, BoardArgument::Value(bytes))
                    if bytes.len() == size as usize =>
                {
                    put(at, bytes);
                }
                (ParameterKind::Local, &BoardArgument::Local(size)) => {
                    check_size(|| format!("argument {index}"), size, MAX_LOCAL_ARGUMENT)?;
                    put(at, &(size as u32).to_le_bytes());
                }
                (ParameterKind::Global | ParameterKind::Constant, BoardArgument::Buffer(_)) => {}
                _ => return Err(AbiError::Argument(index)),
            }
        }
        if layout.print_buffer.is_some() && self.print_buffer.is_none() {
            return Err(AbiError::NoPrintBuffer);
        }
        for object in kernel.object_ids() {
            if let Some(buffer) = self.buffer(kernel, object)
                && let Some(at) = layout.object(&kernel[object].kind)
            {
                put(at, &self.buffer_entry(kernel, object, buffer)?);
            }
        }
        Ok(block)
    }

    /// Reads back what [`BoardLaunch::encode`] and [`BoardLaunch::packet_range`] gave. `block` may be longer.
    pub fn decode(
        kernel: &Kernel,
        packet: PacketRange,
        block: &[u8],
    ) -> Result<BoardLaunch, AbiError> {
        let layout = Layout::of(kernel);
        if block.len() < layout.size || number(block, VERSION_OFFSET, 4) != u64::from(VERSION) {
            return Err(AbiError::Damaged);
        }
        let buffer = |at: usize| BoardBuffer {
            address: number(block, at, 8),
            size: number(block, at + BUFFER_SIZE_OFFSET, 4),
        };
        let mut arguments = Vec::new();
        for (parameter, &at) in kernel.parameters.iter().zip(&layout.parameters) {
            arguments.push(match parameter.kind {
                ParameterKind::Value { size } => {
                    BoardArgument::Value(block[at..][..size as usize].to_vec())
                }
                ParameterKind::Global | ParameterKind::Constant => {
                    BoardArgument::Buffer(buffer(at))
                }
                ParameterKind::Local => BoardArgument::Local(number(block, at, 4)),
            });
        }
        let launch = BoardLaunch {
            range: NdRange {
                dimensions: packet.dimensions.into(),
                global_offset: std::array::from_fn(|side| {
                    number(block, GLOBAL_OFFSETS_OFFSET + 8 * side, 8)
                }),
                global_size: packet.grid.map(u64::from),
                local_size: packet.work_group.map(u64::from),
            },
            arguments,
            print_buffer: layout.print_buffer.map(buffer),
            cycle_limit: number(block, CYCLE_LIMIT_OFFSET, 8),
        };
        // The fields that the hardware trusts and that were not read above must be what encoding gives.
        if launch.encode(kernel)?[Report::SIZE..] != block[Report::SIZE..layout.size] {
            return Err(AbiError::Damaged);
        }
        Ok(launch)
    }

    /// The board memory of an object, if it is in global memory.
    pub fn buffer(&self, kernel: &Kernel, object: Object) -> Option<BoardBuffer> {
        match kernel[object].kind {
            ObjectKind::Buffer { parameter } => match self.arguments.get(parameter as usize)? {
                BoardArgument::Buffer(buffer) => Some(*buffer),
                _ => None,
            },
            ObjectKind::Print => self.print_buffer,
            _ => None,
        }
    }

    fn buffer_entry(
        &self,
        kernel: &Kernel,
        object: Object,
        buffer: BoardBuffer,
    ) -> Result<Vec<u8>, AbiError> {
        let what = || match kernel[object].kind.parameter() {
            Some(index) => format!("argument {index}"),
            None => "the buffer for printf".to_owned(),
        };
        check_size(what, buffer.size, MAX_BUFFER_SIZE)?;
        if !buffer.address.is_multiple_of(8) {
            let mut alignment = 1;
            for instruction in &kernel.function.values {
                if instruction.op.access().is_some_and(|access| access.object == object) {
                    alignment = alignment.max(u64::from(instruction.ty.bytes()));
                }
            }
            if !buffer.address.is_multiple_of(alignment) {
                return Err(AbiError::Alignment {
                    what: what(),
                    address: buffer.address,
                    alignment,
                });
            }
        }

        // As in `Launch::address`, arguments that are the same buffer all get the pointer of the first.
        let mut same = object;
        let mut overlaps = false;
        for other in kernel.object_ids() {
            if let Some(other_buffer) = self.buffer(kernel, other) {
                if other_buffer == buffer {
                    same = same.min(other);
                }
                overlaps |= other != object && other_buffer.overlaps(&buffer);
            }
        }
        let pointer = if buffer == BoardBuffer::NULL { 0 } else { static_address(same) };
        let mut entry = vec![0; BUFFER_ENTRY_SIZE];
        entry[..8].copy_from_slice(&buffer.address.to_le_bytes());
        entry[BUFFER_SIZE_OFFSET..][..4].copy_from_slice(&(buffer.size as u32).to_le_bytes());
        let pointer_bits = (pointer >> ADDRESS_SHIFT) as u16;
        entry[BUFFER_POINTER_OFFSET..][..2].copy_from_slice(&pointer_bits.to_le_bytes());
        entry[BUFFER_FLAGS_OFFSET] = u8::from(overlaps);
        Ok(entry)
    }
}

fn check_size(what: impl Fn() -> String, size: u64, limit: u64) -> Result<(), AbiError> {
    if size > limit { Err(AbiError::TooLarge { what: what(), size, limit }) } else { Ok(()) }
}

fn number(bytes: &[u8], at: usize, size: usize) -> u64 {
    let mut padded = [0; 8];
    padded[..size].copy_from_slice(&bytes[at..][..size]);
    u64::from_le_bytes(padded)
}

/// What a kernel did wrong. In the argument block it is a code (4 bytes), an object (4) and an offset (8).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Report {
    /// Code 0. If the completion word is a failure, the kernel is not to blame.
    #[default]
    Nothing,
    /// Code 1, with a completion word of success. It is one of the bad reads, not always the first in item order.
    BadRead(BadAccess),
    /// Code 2, with a completion word of failure.
    BadWrite(BadAccess),
    /// Code 3, with a completion word of failure.
    TimedOut,
}

impl Report {
    pub const SIZE: usize = 16;

    pub fn encode(self) -> [u8; Report::SIZE] {
        let (code, access) = match self {
            Report::Nothing => (0, None),
            Report::BadRead(access) => (1, Some(access)),
            Report::BadWrite(access) => (2, Some(access)),
            Report::TimedOut => (3, None),
        };
        let mut bytes = [0; Report::SIZE];
        bytes[0] = code;
        if let Some(access) = access {
            bytes[4..8].copy_from_slice(&access.object.0.to_le_bytes());
            bytes[8..].copy_from_slice(&access.offset.to_le_bytes());
        }
        bytes
    }

    /// Gives `None` for an unknown code. The object comes from the device, so it may not be one of the kernel's.
    pub fn decode(bytes: &[u8; Report::SIZE]) -> Option<Report> {
        let access =
            BadAccess { object: Object(number(bytes, 4, 4) as u32), offset: number(bytes, 8, 8) };
        match number(bytes, 0, 4) {
            0 => Some(Report::Nothing),
            1 => Some(Report::BadRead(access)),
            2 => Some(Report::BadWrite(access)),
            3 => Some(Report::TimedOut),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{Builder, Type};

    fn example() -> (Kernel, BoardLaunch) {
        let mut builder = Builder::new("example");
        let first = builder.buffer_parameter("first");
        let index = builder.scalar_parameter("index", Type::I16);
        builder.parameter("scratch", ParameterKind::Local);
        builder.buffer_parameter("second");
        let access = builder.element(first, Type::I32, index);
        builder.load(access, Type::I32);
        let buffer = BoardArgument::Buffer(BoardBuffer { address: 0x1_0000_0040, size: 256 });
        let launch = BoardLaunch {
            range: NdRange { global_offset: [7, 0, 0], ..NdRange::linear(640, 64) },
            arguments: vec![
                buffer.clone(),
                BoardArgument::Value(vec![0x34, 0x12]),
                BoardArgument::Local(1024),
                buffer,
            ],
            print_buffer: None,
            cycle_limit: 5000,
        };
        (builder.finish(), launch)
    }

    #[test]
    fn a_block_has_the_documented_layout_and_reads_back() {
        let (kernel, launch) = example();
        let block = launch.encode(&kernel).unwrap();
        let words: Vec<u64> = (0..block.len() / 4).map(|at| number(&block, 4 * at, 4)).collect();
        assert_eq!(words[..16], [0, 0, 0, 0, 1, 10, 1, 1, 5000, 0, 7, 0, 0, 0, 0, 0]);
        assert_eq!(words[16..], [0x40, 1, 256, 0x1_0001, 0x1234, 1024, 0x40, 1, 256, 0x1_0001]);
        let packet = launch.packet_range().unwrap();
        assert_eq!(BoardLaunch::decode(&kernel, packet, &block), Ok(launch));

        assert_eq!(BoardLaunch::decode(&kernel, packet, &block[..100]), Err(AbiError::Damaged));
        let wider = PacketRange { grid: [1280, 1, 1], ..packet };
        assert_eq!(BoardLaunch::decode(&kernel, wider, &block), Err(AbiError::Damaged));
    }

    #[test]
    fn launches_past_the_limits_are_refused() {
        let (kernel, launch) = example();
        let refusal = |change: fn(&mut BoardLaunch)| {
            let mut launch = launch.clone();
            change(&mut launch);
            launch.encode(&kernel).unwrap_err().to_string()
        };
        assert!(refusal(|it| it.range = NdRange::linear(512, 512)).contains("1 to 256 items"));
        assert!(refusal(|it| it.range = NdRange::linear(1 << 32, 64)).contains("2^32 items"));
        assert_eq!(
            refusal(|it| it.arguments[2] = BoardArgument::Local(32769)),
            "argument 2 has 32769 bytes, and a board takes at most 32768"
        );
        assert_eq!(
            refusal(|it| {
                it.arguments[0] = BoardArgument::Buffer(BoardBuffer { address: 0x42, size: 4 });
            }),
            "argument 0 is at 0x42, and the kernel accesses it 4 bytes at a time"
        );
    }

    #[test]
    fn a_key_follows_the_code_and_not_the_names() {
        let (kernel, _) = example();
        let mut renamed = kernel.clone();
        renamed.name = "other".to_owned();
        renamed.parameters[0].name = "other".to_owned();
        renamed.files.push("other.cl".to_owned());
        renamed.function.values[1].location.line = 7;
        assert_eq!(KernelKey::of(&renamed), KernelKey::of(&kernel));

        let mut narrower = kernel.clone();
        narrower.function.values.last_mut().unwrap().ty = Type::I16;
        assert_ne!(KernelKey::of(&narrower).id(), KernelKey::of(&kernel).id());
    }

    #[test]
    fn reports_read_back() {
        let access = BadAccess { object: Object(3), offset: -4i64 as u64 };
        for report in
            [Report::Nothing, Report::BadRead(access), Report::BadWrite(access), Report::TimedOut]
        {
            assert_eq!(Report::decode(&report.encode()), Some(report));
        }
        assert_eq!(Report::decode(&[9; Report::SIZE]), None);
    }
}
