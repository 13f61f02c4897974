//! Generates `almaif_region`, an image's top level, which connects the kernels' wrappers to
//! `almaif_accelerator`.

use anyhow::{Context, Result};

use crate::assembly::Instance;
use crate::design::{Datapath, Design};
use crate::sources::{Source, TOP_MODULE};
use crate::wrapper::{NOTICE, Signal, Sizes, Wrapper};

/// Generates the wrappers and the top level.
pub fn modules(design: &Design, instances: &[Instance], image_id: &str) -> Result<Vec<Source>> {
    let mut modules = Vec::new();
    let mut sizes = Vec::new();
    for (index, (datapath, instance)) in design.datapaths.iter().zip(instances).enumerate() {
        let wrapper = Wrapper::new(datapath, instance, design.width)
            .with_context(|| format!("the kernel {}", datapath.entry.name))?;
        let name = format!("almaif_kernel_{index}");
        modules.push(Source::new(format!("{name}.sv"), wrapper.module(&name)));
        sizes.push(wrapper.sizes());
    }
    modules.push(Source::new(format!("{TOP_MODULE}.sv"), region(design, &sizes, image_id)));
    Ok(modules)
}

/// Generates the top level. Its wires have the names of the accelerator's ports, which connect by `.*`.
fn region(design: &Design, sizes: &[Sizes], image_id: &str) -> String {
    let count = sizes.len();
    let most = |size: fn(&Sizes) -> usize| sizes.iter().map(size).fold(1, usize::max);
    let shared = Sizes {
        readers: most(|it| it.readers),
        writers: most(|it| it.writers),
        argument_words: most(|it| it.argument_words),
    };
    let mut lines = vec![format!("logic [{}:0] kernel_o, run_o;", count - 1)];
    for Signal { name, bits, .. } in shared.signals(design.width) {
        lines.push(format!("logic [{}:0] {name};", bits - 1));
    }
    for (index, own) in sizes.iter().enumerate() {
        lines.extend(wrapper_instance(index, &own.signals(design.width)));
    }
    for Signal { name, bits, is_from_kernel } in shared.signals(design.width) {
        if is_from_kernel {
            let others: String =
                (1..count).map(|k| format!("kernel_o[{k}] ? {bits}'({name}_{k}) : ")).collect();
            lines.push(format!("assign {name} = {others}{bits}'({name}_0);"));
        }
    }

    let Sizes { readers, writers, argument_words } = shared;
    let width = design.width;
    // A hexadecimal literal, with kernel 0 in the last digits.
    let datapaths = design.datapaths.iter().rev();
    let ids: String = datapaths.map(|it| format!("{:016X}", it.kernel.description.id)).collect();
    let has_word_writes = design.datapaths.iter().any(|it| !it.entry.random_access.is_empty());
    // A stream's bursts are long, while a datapath's own may be single beats.
    let outstanding = if design.datapaths.iter().any(Datapath::makes_requests) { 128 } else { 32 };
    let on_chip = match design.on_chip {
        Some(size) => format!(".IsOnChip(1'b1), .LocalSize({size}), "),
        None => String::new(),
    };
    format!(
        "{NOTICE}
`include \"almaif_axi.svh\"

// verilator lint_off UNUSEDSIGNAL
module {TOP_MODULE} (
    `ALMAIF_REGION_PORTS({width})
);
  {}
  almaif_accelerator #(
      .DataWidth({width}), .Readers({readers}), .Writers({writers}), .HasWordWrites(1'b{}), .Outstanding({outstanding}),
      .Kernels({count}), .KernelIds({}'h{ids}), .Words({argument_words}),
      {on_chip}.Identity(128'h{image_id})
  ) accelerator (.*);
endmodule
",
        lines.join("\n  "),
        u8::from(has_word_writes),
        64 * count,
    )
}

/// Instantiates a kernel's wrapper. Each signal from it gets a wire with the kernel's number.
fn wrapper_instance(index: usize, signals: &[Signal]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut connections = Vec::new();
    for Signal { name, bits, is_from_kernel } in signals {
        if *is_from_kernel {
            lines.push(format!("logic [{}:0] {name}_{index};", bits - 1));
            connections.push(format!(".{name}({name}_{index})"));
        } else {
            connections.push(format!(".{name}({name}[{}:0])", bits - 1));
        }
    }
    lines.push(format!(
        "almaif_kernel_{index} kernel_{index} (\n      .clk_i,\n      .launch_run(run_o[{index}]),\n      {}\n  );",
        connections.join(",\n      ")
    ));
    lines
}
