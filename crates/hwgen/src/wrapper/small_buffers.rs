//! Connects the buffers that a datapath has in registers. They share one DMA reader and one writer.

use almacl_kernels::{Access, Extent, Kind};

use super::builder::{Builder, address, scalar, vector};
use crate::design::{Route, RoutedArgument, largest};

#[derive(Clone, Copy)]
struct SmallBuffer<'a> {
    routed: RoutedArgument<'a>,
    /// The most that it can have.
    bytes: usize,
}

/// Returns the signal after which the streams may make their requests. They come second, since a stream's
/// first bursts would hold the small buffers up.
pub fn connect(builder: &mut Builder) -> &'static str {
    let mut buffers = Vec::new();
    for routed in builder.datapath.arguments() {
        if let Route::Small { bytes } = routed.route {
            buffers.push(SmallBuffer { routed, bytes });
        }
    }
    if buffers.is_empty() {
        return "start";
    }
    // A launch's first slice does not read those that are only written, so they go last.
    buffers.sort_by_key(|buffer| buffer.routed.argument.access() == Some(Access::Write));
    load(builder, &buffers);
    buffers.retain(|buffer| buffer.routed.argument.is_written());
    if !buffers.is_empty() {
        store(builder, &buffers);
    }
    "small_requested"
}

fn load(builder: &mut Builder, buffers: &[SmallBuffer]) {
    let [mut addresses, mut lengths, mut wanted, mut starts] = [const { Vec::new() }; 4];
    let mut words = 0;
    for &buffer in buffers {
        let SmallBuffer { routed, bytes } = buffer;
        let values = format!("small_inputs[{}+:{}]", 64 * words, 8 * bytes);
        builder.driven_input(&routed.argument.name, 8 * bytes, &values);
        addresses.push(address(routed));
        lengths.push(length(builder, buffer));
        let is_only_written = routed.argument.access() == Some(Access::Write);
        wanted.push(if is_only_written { "!is_fresh" } else { "1'b1" }.to_owned());
        starts.push(format!("16'd{words}"));
        words += bytes.div_ceil(8);
    }
    let engine = builder.take_reader();
    builder.wire("small_inputs", 64 * words);
    builder.wire("small_requested, small_loaded", 1);
    builder.loaded.push("small_loaded && small_requested".to_owned());
    builder.add(format!(
        "almaif_small_reader #(.DataWidth({}), .Buffers({}), .Words({words}), .Starts({})) small_reader (
    .clk_i, .run_i(start), .addresses_i({}),
    .lengths_i({}), .is_wanted_i({}),
    .values_o(small_inputs), .is_requested_o(small_requested), .done_o(small_loaded), {engine}
);",
        builder.width,
        buffers.len(),
        vector(&starts),
        vector(&addresses),
        vector(&lengths),
        vector(&wanted),
    ));
}

fn store(builder: &mut Builder, buffers: &[SmallBuffer]) {
    let [mut addresses, mut lengths, mut values] = [const { Vec::new() }; 3];
    let mut words = 0;
    for &buffer in buffers {
        let SmallBuffer { routed, bytes } = buffer;
        builder.output(&routed.argument.name, 8 * bytes);
        addresses.push(address(routed));
        lengths.push(length(builder, buffer));
        values.push(format!("{}'({}_o)", 64 * bytes.div_ceil(8), routed.argument.name));
        words += bytes.div_ceil(8);
    }
    let engine = builder.take_writer();
    builder.wire("small_stored", 1);
    builder.written.push("small_stored".to_owned());
    builder.has_results = true;
    builder.add(format!(
        "almaif_small_writer #(.DataWidth({}), .Buffers({}), .Words({words})) small_writer (
    .clk_i, .run_i(store), .addresses_i({}),
    .lengths_i({}), .values_i({}),
    .done_o(small_stored), {engine}
);",
        builder.width,
        buffers.len(),
        vector(&addresses),
        vector(&lengths),
        vector(&values),
    ));
}

/// A buffer's bytes less one, in 12 bits. If a scalar counts it, that scalar's range is checked.
fn length(builder: &mut Builder, SmallBuffer { routed, bytes }: SmallBuffer) -> String {
    let Kind::Buffer { extent: Extent::CountedBy(index), .. } = routed.argument.kind else {
        return format!("12'd{}", bytes - 1);
    };
    let counter = builder.datapath.arguments()[index];
    let (count, most) = (scalar(counter), largest(counter.argument));
    builder.faults.push(format!("{count} == '0"));
    if most < counter.argument.element.all_bits() {
        builder.faults.push(format!("64'({count}) > 64'd{most}"));
    }
    format!("(12'({count}) << {}) - 12'd1", routed.argument.element.size().ilog2())
}
