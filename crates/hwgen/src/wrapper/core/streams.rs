//! Connects a core's streams: AXI4-Stream ports, the FIFO ports of HLS, and the results of a call.

use anyhow::{Context, Result, bail, ensure};

use super::parts::{Part, Parts};
use super::pins::{Bundle, Pins, wire};
use crate::core_ports::Port;
use crate::design::RoutedArgument;
use crate::wrapper::builder::{Builder, address};

/// The names of a stream's members, and whether the stream goes into the core.
#[derive(Clone, Copy)]
struct Protocol {
    is_input: bool,
    data: &'static str,
    valid: &'static str,
    ready: &'static str,
}

const PROTOCOLS: [Protocol; 4] = [
    Protocol { is_input: true, data: "tdata", valid: "tvalid", ready: "tready" },
    Protocol { is_input: false, data: "tdata", valid: "tvalid", ready: "tready" },
    Protocol { is_input: true, data: "_dout", valid: "_empty_n", ready: "_read" },
    Protocol { is_input: false, data: "_din", valid: "_write", ready: "_full_n" },
];
/// Inputs of a stream that carry nothing here.
const IDLE_MEMBERS: [&str; 5] = ["tuser", "tid", "tdest", "_num_data_valid", "_fifo_cap"];

struct Stream<'a> {
    bundle: Bundle,
    data: &'a Port,
    /// `None` for a result, which is one word that leaves when the call has ended.
    protocol: Option<Protocol>,
}

/// `has_control` says that the core has `ap_start` and `ap_done`.
pub fn connect(
    builder: &mut Builder,
    pins: &mut Pins,
    parts: &mut Parts,
    has_control: bool,
) -> Result<()> {
    if let Some(bundle) = pins.bundles("_address0", false).first() {
        bail!(
            "`{}` is an ap_memory port; give that array the interface m_axi or axis",
            bundle.name()
        );
    }
    let streams = find(pins, has_control);
    let mut buffers = Vec::new();
    for stream in &streams {
        buffers.push(parts.named_buffer(stream.bundle.name(), stream.is_input())?);
    }
    for (index, stream) in streams.iter().enumerate() {
        let is_unnamed = |&(other, buffer): &(&Stream, &Option<_>)| {
            other.protocol.is_some() && other.is_input() == stream.is_input() && buffer.is_none()
        };
        let is_only_unnamed = streams.iter().zip(&buffers).filter(is_unnamed).count() == 1;
        let name = stream.bundle.name();
        let routed = match buffers[index] {
            None if is_only_unnamed && stream.protocol.is_some() => {
                parts.remaining_buffer(stream.is_input())
            }
            named => named,
        };
        let Some(routed) = routed else {
            // Nothing obliges a kernel to use a result.
            ensure!(
                stream.protocol.is_none(),
                "say in `ports` which buffer the stream `{name}` has"
            );
            continue;
        };
        let part = parts.part(builder, routed)?;
        let id = format!("stream_{index}");
        add(builder, pins, stream, routed, &part, &id)
            .with_context(|| format!("the stream `{name}`"))?;
    }
    Ok(())
}

fn find<'a>(pins: &Pins<'a>, has_control: bool) -> Vec<Stream<'a>> {
    let mut streams = Vec::new();
    for protocol in PROTOCOLS {
        for bundle in pins.bundles(protocol.valid, protocol.is_input) {
            if let Some(data) = pins.member(&bundle, protocol.data) {
                streams.push(Stream { bundle, data, protocol: Some(protocol) });
            }
        }
    }
    if has_control {
        for bundle in pins.bundles("_ap_vld", false).into_iter().chain([Bundle::new("ap_return")]) {
            if let Some(data) = pins.member(&bundle, "") {
                streams.push(Stream { bundle, data, protocol: None });
            }
        }
    }
    streams
}

impl Stream<'_> {
    fn is_input(&self) -> bool {
        self.protocol.is_some_and(|protocol| protocol.is_input)
    }
}

/// Gives a stream a DMA engine, which gets one request for each slice. `id` starts the names of its wires.
fn add(
    builder: &mut Builder,
    pins: &mut Pins,
    stream: &Stream,
    routed: RoutedArgument,
    part: &Part,
    id: &str,
) -> Result<()> {
    let element = routed.argument.element;
    let (size, bits) = (element.size(), stream.data.bits);
    let lanes = bits.div_ceil(8 * size);
    ensure!(
        lanes == 1 || (lanes.is_power_of_two() && bits == 8 * size * lanes),
        "its {bits} bits are not a power of two of the elements of `{}`",
        routed.argument.name
    );
    ensure!(
        8 * size * lanes <= builder.width,
        "it is wider than the bus, which has {} bits",
        builder.width
    );

    let Part { offset, count, rows, stride } = part;
    builder.wire(&format!("{id}_data"), 8 * size * lanes);
    builder.wire(&format!("{id}_valid, {id}_ready, {id}_requests, {id}_takes_request"), 1);
    builder.add(format!("always_ff @(posedge clk_i) {id}_requests <= rst_i || ({id}_requests && !{id}_takes_request);"));
    builder.computed.push(format!("!{id}_requests"));
    pins.progress.push(format!("({id}_valid && {id}_ready)"));
    let common = format!(
        "#(.DataWidth({}), .Size({size}), .Lanes({lanes})) {id} (
    .clk_i, .rst_i, .base_i({}), .request_valid_i({id}_requests), .request_ready_o({id}_takes_request),
    .offset_i({offset}), .count_i({count}), .rows_i({rows}), .stride_i({stride}),",
        builder.width,
        address(routed),
    );
    let bundle = &stream.bundle;
    for member in IDLE_MEMBERS {
        pins.drive_member(builder, bundle, member, "1'b0");
    }

    if let Some(protocol) = stream.protocol.filter(|it| it.is_input) {
        let engine = builder.take_reader();
        let bytes = size * lanes;
        builder.wire(&format!("{id}_is_last"), 1);
        builder.wire(&format!("{id}_last_keep"), bytes);
        let ready = pins.output(bundle, protocol.ready).unwrap_or("1'b1".to_owned());
        builder.add(format!(
            "almaif_burst_reader {common}
    .valid_o({id}_valid), .ready_i({id}_ready), .data_o({id}_data), .is_last_o({id}_is_last), {engine}
);
assign {id}_ready = core_may_start && {ready};
always_ff @(posedge clk_i) {id}_last_keep <= {{{bytes}{{1'b1}}}} >> (-{count} & 32'd{}) * {size};",
            lanes - 1
        ));
        let keep = format!("{id}_last_keep | {{{bytes}{{!{id}_is_last}}}}");
        pins.drive_member(builder, bundle, protocol.data, &format!("{id}_data"));
        pins.drive_member(
            builder,
            bundle,
            protocol.valid,
            &format!("{id}_valid && core_may_start"),
        );
        pins.drive_member(builder, bundle, "tlast", &format!("{id}_is_last"));
        pins.drive_member(builder, bundle, "tkeep", &keep);
        pins.drive_member(builder, bundle, "tstrb", &keep);
        return Ok(());
    }

    let engine = builder.take_writer();
    builder.wire(&format!("{id}_is_written"), 1);
    builder.written.push(format!("{id}_is_written"));
    builder.add(format!(
        "almaif_burst_writer {common}
    .valid_i({id}_valid), .ready_o({id}_ready), .data_i({id}_data), .strobe_i({{{}{{1'b1}}}}),
    .is_written_o({id}_is_written), {engine}
);",
        size * lanes
    ));
    let is_signed = !element.is_unsigned() && !element.is_float();
    let data =
        if is_signed { format!("$signed({})", wire(stream.data)) } else { wire(stream.data) };
    let data = format!("{}'({data})", 8 * size * lanes);
    let Some(protocol) = stream.protocol else {
        let is_valid =
            pins.output(bundle, "_ap_vld").unwrap_or(pins.required(&Bundle::new("ap_"), "done")?);
        builder.add(format!(
            "always_ff @(posedge clk_i) if ({is_valid} && !core_finished) {id}_data <= {data};
assign {id}_valid = core_finished;"
        ));
        return Ok(());
    };
    ensure!(
        pins.member(bundle, protocol.ready).is_some(),
        "it has no {}, so it cannot wait for memory",
        protocol.ready.trim_start_matches('_')
    );
    builder.add(format!(
        "assign {{{id}_valid, {id}_data}} = {{{}, {data}}};",
        pins.required(bundle, protocol.valid)?
    ));
    pins.drive_member(builder, bundle, protocol.ready, &format!("{id}_ready"));
    Ok(())
}
