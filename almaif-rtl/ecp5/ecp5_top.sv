// A top level for placing and routing one region with a 64-bit bus. With GUARDED defined, the region is behind
// its guard, as in the vendors' flows.
//
// The region has more ports than the chip has pins. So each input comes from its own flip-flop of a shift
// register, and each output goes through a gate into its own flip-flop of another. Synthesis can then assume
// nothing about the inputs and must keep the logic of every output, and the paths through the ports are timed.
`include "almaif_axi.svh"

module ecp5_top (
    input  logic clk_i,
    input  logic serial_i,
    output logic serial_o
);
  localparam int Width = 64;
  localparam int AddressWidth = almaif_pkg::AddressWidth;
  localparam int InputBits = 2 + AddressWidth + (41 + 2 * almaif_pkg::WindowBits) + (10 + Width);
  localparam int OutputBits = 2 + 41 + (22 + 2 * AddressWidth + Width / 8 * 9);

  logic [InputBits-1:0] inputs_q;
  logic [OutputBits-1:0] outputs, outputs_q;

  // Only a guarded region has decouple_i.
  // verilator lint_off UNUSEDSIGNAL
  logic decouple_i;
  // verilator lint_on UNUSEDSIGNAL
  logic rst_i, interrupt_o, busy_o;
  logic [AddressWidth-1:0] base_i;
  logic control_awvalid, control_awready, control_wvalid, control_wready, control_bvalid, control_bready;
  logic control_arvalid, control_arready, control_rvalid, control_rready;
  logic [almaif_pkg::WindowBits-1:0] control_awaddr, control_araddr;
  logic [31:0] control_wdata, control_rdata;
  logic [3:0] control_wstrb;
  logic [1:0] control_bresp, control_rresp;
  `ALMAIF_READ_WIRES(memory, 1, 1, 1, Width)
  `ALMAIF_WRITE_WIRES(memory, 1, 1, 1, Width)

  assign {
    rst_i, decouple_i, base_i,
    control_awvalid, control_awaddr, control_wvalid, control_wdata, control_wstrb, control_bready,
    control_arvalid, control_araddr, control_rready,
    memory_arready, memory_rvalid, memory_rdata, memory_rresp, memory_rlast,
    memory_awready, memory_wready, memory_bvalid, memory_bresp
  } = inputs_q;
  assign outputs = {
    interrupt_o, busy_o,
    control_awready, control_wready, control_bvalid, control_bresp,
    control_arready, control_rvalid, control_rdata, control_rresp,
    memory_arvalid, memory_araddr, memory_arlen, memory_rready,
    memory_awvalid, memory_awaddr, memory_awlen, memory_wvalid, memory_wdata, memory_wstrb, memory_wlast,
    memory_bready
  };

  always_ff @(posedge clk_i) begin
    inputs_q  <= {inputs_q[InputBits-2:0], serial_i};
    outputs_q <= outputs_q << 1 ^ outputs;
  end
  assign serial_o = outputs_q[OutputBits-1];

  // Every board ties hold_i to 0.
`ifdef GUARDED
  almaif_guarded_region #(.DataWidth(Width)) region (.hold_i(2'b0), .*);
`else
  almaif_region region (.hold_i(2'b0), .*);
`endif
endmodule
