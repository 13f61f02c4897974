//! Connects a core's AXI4 manager ports. Each direction of each gets a DMA engine.

use anyhow::{Context, Result, ensure};

use super::pins::{Bundle, Pins};
use crate::design::ADDRESS_BITS;
use crate::wrapper::builder::Builder;

/// Returns the bytes in a beat of the widest port, or `None` if the core has no such port.
pub fn connect(builder: &mut Builder, pins: &mut Pins) -> Result<Option<usize>> {
    let mut alignment = None;
    for (index, bus) in pins.bundles("arvalid", false).iter().enumerate() {
        let bytes = beat_bytes(builder, pins, bus, "araddr", "rdata")?;
        alignment = alignment.max(Some(bytes));
        read_port(builder, pins, bus, bytes, &format!("axi_read_{index}"))?;
    }
    for (index, bus) in pins.bundles("awvalid", false).iter().enumerate() {
        let bytes = beat_bytes(builder, pins, bus, "awaddr", "wdata")?;
        alignment = alignment.max(Some(bytes));
        write_port(builder, pins, bus, bytes, &format!("axi_write_{index}"))?;
    }
    Ok(alignment)
}

fn beat_bytes(
    builder: &Builder,
    pins: &Pins,
    bus: &Bundle,
    address: &str,
    data: &str,
) -> Result<usize> {
    let name = bus.name();
    let bits = |member| {
        Ok::<_, anyhow::Error>(
            pins.member(bus, member).with_context(|| format!("{name} has no {member}"))?.bits,
        )
    };
    let (address_bits, data_bits) = (bits(address)?, bits(data)?);
    ensure!(
        address_bits >= ADDRESS_BITS,
        "{name} has {address_bits}-bit addresses; give the core 64-bit ones"
    );
    ensure!(
        data_bits.is_power_of_two() && (8..=builder.width).contains(&data_bits),
        "{name} has {data_bits} bits of data, but the bus takes a power of two up to {}",
        builder.width
    );
    Ok(data_bits / 8)
}

/// The connections of a request channel. `channel` is `ar` or `aw`.
fn request(
    builder: &mut Builder,
    pins: &mut Pins,
    bus: &Bundle,
    channel: &str,
    id: &str,
) -> Result<String> {
    let member = |name: &str| format!("{channel}{name}");
    builder.wire(&format!("{id}_takes_request"), 1);
    pins.drive_member(builder, bus, &member("ready"), &format!("{id}_takes_request"));
    Ok(format!(
        ".request_valid_i({}), .request_ready_o({id}_takes_request), .address_i({ADDRESS_BITS}'({})), .length_i(8'({}))",
        pins.required(bus, &member("valid"))?,
        pins.required(bus, &member("addr"))?,
        pins.output(bus, &member("len")).unwrap_or("1'b0".to_owned()),
    ))
}

fn read_port(
    builder: &mut Builder,
    pins: &mut Pins,
    bus: &Bundle,
    bytes: usize,
    id: &str,
) -> Result<()> {
    let request = request(builder, pins, bus, "ar", id)?;
    let engine = builder.take_reader();
    builder.wire(&format!("{id}_valid, {id}_is_last"), 1);
    builder.wire(&format!("{id}_data"), 8 * bytes);
    builder.add(format!(
        "almaif_axi_reader #(.DataWidth({}), .Bytes({bytes})) {id} (
    .clk_i, .rst_i, {request},
    .valid_o({id}_valid), .ready_i({}), .data_o({id}_data), .is_last_o({id}_is_last), {engine}
);",
        builder.width,
        pins.required(bus, "rready")?,
    ));
    for (member, wire) in [("rvalid", "valid"), ("rdata", "data"), ("rlast", "is_last")] {
        pins.drive_member(builder, bus, member, &format!("{id}_{wire}"));
    }
    for member in ["rresp", "rid", "ruser"] {
        pins.drive_member(builder, bus, member, "1'b0");
    }
    Ok(())
}

fn write_port(
    builder: &mut Builder,
    pins: &mut Pins,
    bus: &Bundle,
    bytes: usize,
    id: &str,
) -> Result<()> {
    let request = request(builder, pins, bus, "aw", id)?;
    let engine = builder.take_writer();
    builder.wire(&format!("{id}_ready, {id}_responds, {id}_is_written"), 1);
    builder.written.push(format!("{id}_is_written"));
    builder.add(format!(
        "almaif_axi_writer #(.DataWidth({}), .Bytes({bytes})) {id} (
    .clk_i, .rst_i, {request},
    .valid_i({}), .ready_o({id}_ready), .data_i({}), .strobe_i({}),
    .response_valid_o({id}_responds), .response_ready_i({}), .is_written_o({id}_is_written), {engine}
);",
        builder.width,
        pins.required(bus, "wvalid")?,
        pins.required(bus, "wdata")?,
        pins.output(bus, "wstrb").unwrap_or(format!("{{{bytes}{{1'b1}}}}")),
        pins.required(bus, "bready")?,
    ));
    pins.drive_member(builder, bus, "wready", &format!("{id}_ready"));
    pins.drive_member(builder, bus, "bvalid", &format!("{id}_responds"));
    for member in ["bresp", "bid", "buser"] {
        pins.drive_member(builder, bus, member, "1'b0");
    }
    Ok(())
}
