// The top level for a Zynq-7000: one region, connected to the processor. `platform` is the processor's
// block design from image.tcl. The processor has dedicated pins, so this module has no ports.
`include "almaif_platform.svh"

module almaif_pynq_top;
  localparam int Width = 64;

  logic clk, resetn, reset_q, has_completed, unused_busy;
  // PYNQ's own device tree has claimed the first interrupt line, so this design uses the second.
  logic [1:0] interrupt;
  logic [7:0] stretch_q;
  // verilator lint_off UNUSEDSIGNAL
  `ALMAIF_LITE_WIRES(host, 1, 32)
  // verilator lint_on UNUSEDSIGNAL
  `ALMAIF_READ_WIRES(memory, 1, 1, 1, Width)
  `ALMAIF_WRITE_WIRES(memory, 1, 1, 1, Width)

  // verilator lint_off PINCONNECTEMPTY
  platform platform (.host_awprot(), .host_arprot(), `ALMAIF_DEFAULTS(memory, Width), .*);
  // verilator lint_on PINCONNECTEMPTY

  almaif_guarded_region #(.DataWidth(Width)) region (
      .clk_i(clk), .rst_i(reset_q), .base_i(40'h4000_0000), .hold_i(2'b0), .interrupt_o(has_completed),
      .decouple_i(1'b0), .busy_o(unused_busy), `ALMAIF_LITE(control, host, 0, almaif_pkg::WindowBits), .*
  );

  always_ff @(posedge clk) begin
    reset_q <= !resetn;
    // Stretch the interrupt, since the interrupt controller could miss a pulse of one cycle.
    stretch_q <= reset_q ? '0 : {stretch_q[6:0], has_completed};
    interrupt <= {stretch_q != '0, 1'b0};
  end
endmodule
