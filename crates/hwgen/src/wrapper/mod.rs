//! Generates a kernel's wrapper: the module that holds its datapath, and connects each of its arguments to
//! the launch's registers or to a DMA engine, through the modules of almaif-rtl/template.
//!
//! The wrapper declares a wire for every port that the datapath may have, and those that it does have
//! connect by `.*`. Only those wires' names end in `_i` or `_o`, so an argument's name cannot clash with
//! any other.

mod builder;
mod bursts;
mod core;
mod signals;
mod small_buffers;
mod streams;

use almacl_kernels::Shape;
use anyhow::{Context, Result};

use self::builder::Builder;
pub use self::signals::{Signal, Sizes};
use crate::assembly::Instance;
use crate::design::{ADDRESS_BITS, Datapath, Route, RoutedArgument};

pub const NOTICE: &str = "// Written by `almacl build`.";

pub struct Wrapper<'a>(Builder<'a>);

impl<'a> Wrapper<'a> {
    /// `width` is that of the bus, in bits.
    pub fn new(datapath: &'a Datapath, instance: &Instance, width: usize) -> Result<Self> {
        let mut builder = Builder::new(datapath, width);
        builder.wire("start, store, is_fresh, is_computed", 1);
        builder.wire("slice_start, slice_read_last", 32);
        builder.input("rst", 1);
        builder.add("always_ff @(posedge clk_i) is_fresh <= launch_first == '0;");
        values(&mut builder)?;
        random_access(&mut builder);
        if let (Some(entry), Some(ports)) = (&datapath.entry.core, &instance.core) {
            self::core::connect(&mut builder, instance, ports, entry)?;
        } else {
            let streams_start = small_buffers::connect(&mut builder);
            streams::connect(&mut builder, streams_start);
            bursts::connect(&mut builder);
            context(&mut builder);
            builder.add(format!("{} datapath (.*);", instance.heading()));
        }
        control(&mut builder);
        builder.check_names()?;
        Ok(Self(builder))
    }

    pub fn sizes(&self) -> Sizes {
        Sizes {
            readers: self.0.readers.max(1),
            writers: self.0.writers.max(1),
            argument_words: self.0.datapath.argument_words(),
        }
    }

    /// The text of the wrapper, as the module `name`.
    pub fn module(&self, name: &str) -> String {
        let mut ports = Vec::new();
        for Signal { name, bits, is_from_kernel } in self.sizes().signals(self.0.width) {
            let direction = if is_from_kernel { "output" } else { "input" };
            ports.push(format!("{direction} logic [{}:0] {name}", bits - 1));
        }
        format!(
            "{NOTICE} It is for {}.
`include \"almaif_engine.svh\"

// verilator lint_off UNUSEDSIGNAL
module {name} (
    input logic clk_i,
    input logic launch_run,
    {}
);
  {}
endmodule
",
            self.0.datapath.kernel.description.name,
            ports.join(",\n    "),
            self.0.body().replace('\n', "\n  "),
        )
    }
}

/// Connects the scalars and the derived values, checks the pointers and a picture's size, and gives the
/// launcher the length of the split axis.
fn values(builder: &mut Builder) -> Result<()> {
    let datapath = builder.datapath;
    let rules = &datapath.kernel.description.rules;
    for routed in datapath.arguments() {
        let RoutedArgument { argument, route, offset } = routed;
        match route {
            Route::Scalar => {
                let bits = 8 * argument.element.size();
                builder.driven_input(&argument.name, bits, &builder::scalar(routed));
            }
            Route::RandomAccess => {
                let pointer = format!("launch_arguments[{}+:64]", 8 * offset);
                builder.driven_input(&argument.name, 64, &pointer);
            }
            // The bus has fewer bits than a pointer, so a higher address would wrap onto other data.
            _ => builder.faults.push(format!(
                "launch_arguments[{}+:{}] != '0",
                8 * offset + ADDRESS_BITS,
                64 - ADDRESS_BITS
            )),
        }
    }
    if datapath.kernel.description.shape == Shape::Picture {
        builder.faults.push("launch_depth != 32'd1".to_owned());
    }
    if let Some(max_width) = datapath.entry.max_width {
        builder.faults.push(format!("launch_width > 32'd{max_width}"));
    }
    for derived in &rules.derived {
        let value = builder.named_value(&derived.name)?;
        builder.driven_input(&derived.name, 32, &value);
    }
    let indices = match &rules.split {
        Some(split) => builder.value(split.along.term()).context("`split`")?,
        None => "launch_items".to_owned(),
    };
    builder.add(format!("assign kernel_indices = {indices};"));
    Ok(())
}

/// Connects the word port. It takes no access after the datapath's last group.
fn random_access(builder: &mut Builder) {
    if builder.datapath.entry.random_access.is_empty() {
        builder.add("assign {access_valid, access_address, access_strobe, access_data} = '0;");
        for (name, bits) in [("access_ready", 1), ("reply_valid", 1), ("reply_data", 32)] {
            builder.driven_input(name, bits, "'0");
        }
        return;
    }
    builder.driven_input("access_ready", 1, "access_ready && !is_computed");
    builder.driven_input("reply_valid", 1, "reply_valid");
    builder.driven_input("reply_data", 32, "reply_data");
    for (name, bits) in [("valid", 1), ("address", 64), ("strobe", 4), ("data", 32)] {
        builder.output(&format!("access_{name}"), bits);
    }
    builder.add(format!(
        "assign access_valid = access_valid_o && !rst_i && !is_computed;
assign access_address = access_address_o[{ADDRESS_BITS}-1:0];
assign access_strobe = access_strobe_o;
assign access_data = access_data_o;"
    ));
}

/// Tells the datapath where its slice lies.
fn context(builder: &mut Builder) {
    let datapath = builder.datapath;
    let shape = datapath.kernel.description.shape;
    if shape == Shape::ElementWise {
        return;
    }
    for name in ["width", "height", "depth", "items", "first", "last"] {
        builder.optional_input(name, 32, &format!("launch_{name}"));
    }
    builder.optional_input("is_fresh", 1, "is_fresh");
    if !datapath.has_groups() {
        return;
    }
    builder.optional_input("start", 32, "slice_start");
    if shape == Shape::Sequence {
        builder.optional_input("column", 32, "slice_start");
        builder.optional_input("row", 32, "'0");
        return;
    }
    builder.wire("slice_column, slice_row", 32);
    builder.wire("is_located", 1);
    builder.add(
        "almaif_locator locator (
    .clk_i, .run_i(start), .item_i(slice_start), .width_i(launch_width), .column_o(slice_column), .row_o(slice_row),
    .done_o(is_located)
);",
    );
    builder.loaded.push("is_located".to_owned());
    builder.optional_input("column", 32, "slice_column");
    builder.optional_input("row", 32, "slice_row");
}

/// Instantiates the module that takes the launch through its phases, and ties off the unused engines.
fn control(builder: &mut Builder) {
    let all = |conditions: &[String]| match conditions {
        [] => "1'b1".to_owned(),
        _ => conditions.join(" && "),
    };
    if builder.faults.is_empty() {
        builder.faults.push("1'b0".to_owned());
    }
    builder.add(format!(
        "assign is_computed = {};
almaif_kernel_control #(.Faults({}), .HasResults(1'b{})) control (
    .clk_i, .run_i(launch_run), .refused_o(kernel_refused), .start_o(start), .reset_o(rst_i), .store_o(store),
    .done_o(kernel_done), .is_computed_i(is_computed), .is_loaded_i({}),
    .is_written_i({}), .late_fault_i({}),
    .faults_i({{
        {}
    }})
);",
        all(&builder.computed),
        builder.faults.len(),
        u8::from(builder.has_results),
        all(&builder.loaded),
        all(&builder.written),
        [&["1'b0".to_owned()], &builder.late_faults[..]].concat().join(" || "),
        builder.faults.join(",\n        "),
    ));
    if builder.readers == 0 {
        builder.add("assign {read_request_valid, read_first, read_last, read_ready} = '0;");
    }
    if builder.writers == 0 {
        builder.add(
            "assign {write_request_valid, write_first, write_last, write_valid, write_data, write_strobe} = '0;",
        );
    }
}
