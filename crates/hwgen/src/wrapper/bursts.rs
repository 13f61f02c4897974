//! Connects the buffers of which a datapath requests rows. Each direction of each has its own DMA engine.

use super::builder::{Builder, address, misalignment};
use crate::design::Route;

pub fn connect(builder: &mut Builder) {
    let datapath = builder.datapath;
    if !datapath.has_bursts() {
        return;
    }
    for routed in datapath.arguments() {
        let Route::Bursts { reads, writes } = routed.route else { continue };
        let size = routed.argument.element.size();
        let port = Port {
            name: &routed.argument.name,
            base: address(routed),
            size,
            lanes: datapath.lanes.min(builder.width / 8 / size),
        };
        builder.faults.push(format!("{} != '0", misalignment(routed, size)));
        if reads {
            port.add_reader(builder);
        }
        if writes {
            port.add_writer(builder);
        }
    }
    builder.output("done", 1);
    builder.wire("is_done", 1);
    builder.add("always_ff @(posedge clk_i) is_done <= done_o && !rst_i;");
    builder.computed.push("is_done".to_owned());
}

/// The datapath's ports for one buffer.
struct Port<'a> {
    name: &'a str,
    /// The buffer's address.
    base: String,
    /// A word has `lanes` elements of `size` bytes.
    size: usize,
    lanes: usize,
}

impl Port<'_> {
    fn add_reader(&self, builder: &mut Builder) {
        let name = self.name;
        let instance = self.instance(builder, "read", "reader");
        let engine = builder.take_reader();
        builder.input(name, 8 * self.size * self.lanes);
        builder.input(&format!("{name}_valid"), 1);
        builder.input(&format!("{name}_last"), 1);
        builder.output(&format!("{name}_ready"), 1);
        builder.add(format!(
            "{instance}
    .valid_o({name}_valid_i), .ready_i({name}_ready_o), .data_o({name}_i), .is_last_o({name}_last_i), {engine}
);"
        ));
    }

    fn add_writer(&self, builder: &mut Builder) {
        let (name, bytes) = (self.name, self.size * self.lanes);
        let instance = self.instance(builder, "write", "writer");
        let engine = builder.take_writer();
        builder.output(name, 8 * self.size * self.lanes);
        builder.output(&format!("{name}_valid"), 1);
        builder.input(&format!("{name}_ready"), 1);
        builder.input(&format!("{name}_written"), 1);
        builder.written.push(format!("{name}_written_i"));
        builder.add(format!(
            "{instance}
    .valid_i({name}_valid_o), .ready_o({name}_ready_i), .data_i({name}_o), .strobe_i({{{bytes}{{1'b1}}}}),
    .is_written_o({name}_written_i), {engine}
);"
        ));
    }

    /// Declares the ports of a request, and returns the start of an instance that has them connected.
    fn instance(&self, builder: &mut Builder, direction: &str, module: &str) -> String {
        let Self { name, base, size, lanes } = self;
        let request = format!("{name}_{direction}");
        builder.output(&format!("{request}_valid"), 1);
        builder.input(&format!("{request}_ready"), 1);
        for field in ["offset", "count", "rows", "stride"] {
            builder.output(&format!("{request}_{field}"), 32);
        }
        format!(
            "almaif_burst_{module} #(.DataWidth({}), .Size({size}), .Lanes({lanes})) burst_{module}_{} (
    .clk_i, .rst_i, .base_i({base}), .request_valid_i({request}_valid_o), .request_ready_o({request}_ready_i),
    .offset_i({request}_offset_o), .count_i({request}_count_o), .rows_i({request}_rows_o), .stride_i({request}_stride_o),",
            builder.width,
            builder.readers + builder.writers,
        )
    }
}
