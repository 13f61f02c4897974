//! The registers of a region's guard, which almacl's shell answers in the accelerator's place.

/// The guard's first register, which reads as [`MAGIC`].
pub const START: u64 = 0x1000;
pub const SIZE: u64 = 0x100;
/// Why the guard has stopped the region: 0 if it has not, or else one more than an index into [`CAUSES`].
/// Once this is set, a read of it waits until the region's transactions have ended.
pub const CAUSE: u64 = 0x1004;
/// A bit for each range that may be written. [`ALLOWED`] has a bit for each range that may be read.
pub const WRITABLE: u64 = 0x1008;
pub const ALLOWED: u64 = 0x100C;
/// For each range, its first and its last address, in two words each.
pub const RANGES: u64 = 0x1040;

pub const MAGIC: u32 = u32::from_le_bytes(*b"GRD1");
pub const RANGE_COUNT: usize = 12;
/// The bit of [`ALLOWED`] that allows all of memory.
pub const OPEN: u32 = 1 << 31;

pub const CAUSES: [&str; 5] = [
    "it read outside its launch's buffers",
    "it wrote outside its launch's outputs",
    "it broke the bus's protocol",
    "it stalled the bus",
    "it did not answer on its control port",
];
