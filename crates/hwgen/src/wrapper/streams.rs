//! Connects a datapath's streams, and the handshakes for its groups.

use almacl_kernels::{Access, Shape};

use super::builder::{Builder, address, misalignment};
use crate::design::{Route, RoutedArgument, lane_bytes};

struct Stream<'a> {
    routed: RoutedArgument<'a>,
    item_bytes: usize,
    lane_bytes: usize,
}

/// `reads_start` is the signal that lets the input streams make their requests.
pub fn connect(builder: &mut Builder, reads_start: &str) {
    let datapath = builder.datapath;
    if !datapath.has_groups() {
        builder.add("assign {kernel_progress, slice_start, slice_read_last} = '0;");
        return;
    }
    let mut streams = Vec::new();
    for routed in datapath.arguments() {
        if let Route::Stream { item_bytes } = routed.route {
            let lane_bytes = lane_bytes(item_bytes, builder.width / 8);
            streams.push(Stream { routed, item_bytes, lane_bytes });
        }
    }
    slice(builder, &streams);

    let lanes = datapath.lanes;
    let mut has_groups = vec!["1'b1".to_owned()];
    let mut has_room = vec!["1'b1".to_owned()];
    let mut input_bits = 0;
    let mut output_cycles = 1;
    for (index, &Stream { routed, item_bytes, lane_bytes }) in streams.iter().enumerate() {
        let (name, base, bits) = (&routed.argument.name, address(routed), 8 * lanes * item_bytes);
        let parameters = format!(
            ".DataWidth({}), .Lanes({lanes}), .ItemBytes({item_bytes}), .WordBytes({})",
            builder.width,
            lanes * lane_bytes
        );
        if routed.argument.access().is_some_and(Access::reads) {
            let engine = builder.take_reader();
            builder.wire(&format!("has_group_{index}"), 1);
            builder.driven_input(name, bits, &format!("in_data[{input_bits}+:{bits}]"));
            builder.add(format!(
                "almaif_stream_reader #({parameters}) stream_reader_{index} (
    .clk_i, .rst_i, .start_i({reads_start}), .base_i({base}), .first_i(slice_start), .last_i(slice_read_last),
    .needed_i(needed), .valid_o(has_group_{index}), .take_i(take), .group_o(groups[{input_bits}+:{bits}]), {engine}
);"
            ));
            has_groups.push(format!("has_group_{index}"));
            input_bits += bits;
        }
        if routed.argument.is_written() {
            has_room.push(format!("write_has_room[{}]", builder.writers));
            builder.written.push(format!("write_idle[{}]", builder.writers));
            let engine = builder.take_writer();
            builder.output(name, bits);
            builder.add(format!(
                "almaif_stream_writer #({parameters}) stream_writer_{index} (
    .clk_i, .rst_i, .start_i(start), .base_i({base}), .first_i(launch_first), .last_i(launch_last),
    .give_i(give), .group_i({name}_o), .own_i, .is_last_i(is_last_group), {engine}
);"
            ));
            output_cycles = output_cycles.max(item_bytes / lane_bytes);
        }
    }

    if input_bits == 0 {
        input_bits = 1;
        builder.add("assign groups = '0;");
    }
    builder.wire("groups, in_data", input_bits);
    builder.wire("needed", lanes);
    builder.wire("take, give, is_last_group, is_drained", 1);
    for (name, bits) in [("in_valid", 1), ("out_ready", 1), ("inside", lanes), ("own", lanes)] {
        builder.input(name, bits);
    }
    builder.output("in_ready", 1);
    builder.output("out_valid", 1);
    builder.optional_input("is_drained", 1, "is_drained");
    builder.computed.push("is_drained".to_owned());
    builder.add(format!(
        "almaif_sequencer #(.Lanes({lanes}), .GroupBits({input_bits}), .OutputCycles({output_cycles})) sequencer (
    .clk_i, .rst_i, .start_i(start), .hold_i(launch_hold), .first_offset_i(first_offset), .last_offset_i(last_offset),
    .read_last_offset_i(read_last_offset), .has_groups_i({}), .groups_i(groups),
    .take_o(take), .needed_o(needed), .has_room_i({}), .give_o(give), .is_last_o(is_last_group),
    .is_drained_o(is_drained), .in_valid_o(in_valid_i), .in_ready_i(in_ready_o), .in_data_o(in_data),
    .inside_o(inside_i), .out_valid_i(out_valid_o), .out_ready_o(out_ready_i), .own_o(own_i)
);
assign kernel_progress = (take && needed[0]) || give;",
        has_groups.join(" && "),
        has_room.join(" && "),
    ));
}

/// Instantiates the module that widens the slice by its halo, and checks the streams' alignment.
///
/// A global offset moves all the pointers of an element-wise kernel by the same number of items. The items
/// then move to other lanes, so that the groups stay aligned in memory.
fn slice(builder: &mut Builder, streams: &[Stream]) {
    let datapath = builder.datapath;
    let lanes = datapath.lanes;
    let may_shift = datapath.kernel.description.shape == Shape::ElementWise
        && streams.iter().all(|stream| stream.item_bytes == stream.lane_bytes);
    let shift = match streams.first() {
        Some(&Stream { routed, lane_bytes, .. }) if may_shift => {
            format!("{} >> {}", misalignment(routed, lanes * lane_bytes), lane_bytes.ilog2())
        }
        _ => "'0".to_owned(),
    };
    for &Stream { routed, lane_bytes, .. } in streams {
        let found = misalignment(routed, lanes * lane_bytes);
        builder.faults.push(format!("{found} != shift << {}", lane_bytes.ilog2()));
    }

    let (before, after) = (datapath.entry.before, datapath.entry.after);
    builder.wire("shift", 6);
    builder.wire("first_offset, last_offset, read_last_offset", 33);
    builder.add(format!(
        "assign shift = {shift};
almaif_slice #(
    .Lanes({lanes}), .IsElementWise(1'b{}), .BeforeRows({}), .BeforeItems({}), .AfterRows({}), .AfterItems({})
) slice (
    .clk_i, .launch_width, .launch_items, .launch_first, .launch_last, .shift_i(shift), .start_o(slice_start),
    .read_last_o(slice_read_last), .first_offset_o(first_offset), .last_offset_o(last_offset),
    .read_last_offset_o(read_last_offset)
);",
        u8::from(may_shift),
        before.rows,
        before.items,
        after.rows,
        after.items,
    ));
}
