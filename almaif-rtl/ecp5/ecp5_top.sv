// A top level for placing and routing one region by itself, with its control port on the chip's pins. The
// image keeps its buffers on the chip, so the memory port is tied off.
`include "almaif_axi.svh"

module ecp5_top (
    input  logic clk_i,
    input  logic rst_i,
    `ALMAIF_LITE_PORTS(control, input, output, 1, almaif_pkg::WindowBits),
    output logic interrupt_o,
    output logic busy_o
);
  // verilator lint_off UNUSEDSIGNAL
  `ALMAIF_READ_WIRES(memory, 1, 1, 1, 64)
  `ALMAIF_WRITE_WIRES(memory, 1, 1, 1, 64)
  // verilator lint_on UNUSEDSIGNAL

  assign {memory_arready, memory_rvalid, memory_rdata, memory_rresp, memory_rlast} = '0;
  assign {memory_awready, memory_wready, memory_bvalid, memory_bresp} = '0;

  almaif_region region (.base_i(40'b0), .hold_i(2'b0), .*);
endmodule
