//! The signals between `almaif_accelerator` and a kernel's wrapper, which have the same names in both.

use crate::design::ADDRESS_BITS;

pub struct Signal {
    pub name: &'static str,
    pub bits: usize,
    pub is_from_kernel: bool,
}

/// What the widths of the signals depend on, besides the bus. Each is at least 1.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub readers: usize,
    pub writers: usize,
    pub argument_words: usize,
}

impl Sizes {
    /// The signals, on a bus of `width` bits.
    pub fn signals(self, width: usize) -> Vec<Signal> {
        let Self { readers, writers, argument_words } = self;
        let to_kernel = [
            ("launch_arguments", 32 * argument_words),
            ("launch_width", 32),
            ("launch_height", 32),
            ("launch_depth", 32),
            ("launch_items", 32),
            ("launch_first", 32),
            ("launch_last", 32),
            ("launch_hold", 2),
            ("read_request_ready", readers),
            ("read_valid", readers),
            ("read_data", readers * width),
            ("write_request_ready", writers),
            ("write_has_room", writers),
            ("write_idle", writers),
            ("access_ready", 1),
            ("reply_valid", 1),
            ("reply_data", 32),
        ];
        let from_kernel = [
            ("kernel_indices", 32),
            ("kernel_done", 1),
            ("kernel_refused", 1),
            ("kernel_progress", 1),
            ("read_request_valid", readers),
            ("read_first", readers * ADDRESS_BITS),
            ("read_last", readers * ADDRESS_BITS),
            ("read_ready", readers),
            ("write_request_valid", writers),
            ("write_first", writers * ADDRESS_BITS),
            ("write_last", writers * ADDRESS_BITS),
            ("write_valid", writers),
            ("write_data", writers * width),
            ("write_strobe", writers * width / 8),
            ("access_valid", 1),
            ("access_address", ADDRESS_BITS),
            ("access_strobe", 4),
            ("access_data", 32),
        ];
        let mut signals = Vec::new();
        for (list, is_from_kernel) in [(&to_kernel[..], false), (&from_kernel, true)] {
            signals.extend(list.iter().map(|&(name, bits)| Signal { name, bits, is_from_kernel }));
        }
        signals
    }
}
