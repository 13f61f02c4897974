// A static shell with two regions, for an Alveo U200. `platform` is the block design of shell.tcl.
//
//   0x000000  HWICAP, in the platform
//   0x100000  a decoupler's register for each region, 0x10000 apart
//   0x200000  the regions' windows
`include "almaif_platform.svh"

module almaif_xdma_top #(
    // The memory has 2^MemoryBits bytes.
    parameter int MemoryBits = 34
) (
    input  wire        pcie_refclk_clk_p, pcie_refclk_clk_n, pcie_perstn,
    input  wire [15:0] pci_express_x16_rxp, pci_express_x16_rxn,
    output wire [15:0] pci_express_x16_txp, pci_express_x16_txn,
    input  wire        default_300mhz_clk1_clk_p, default_300mhz_clk1_clk_n,
    output wire        ddr4_sdram_c1_act_n, ddr4_sdram_c1_ck_c, ddr4_sdram_c1_ck_t, ddr4_sdram_c1_cke,
    output wire        ddr4_sdram_c1_cs_n, ddr4_sdram_c1_odt, ddr4_sdram_c1_par, ddr4_sdram_c1_reset_n,
    output wire [16:0] ddr4_sdram_c1_adr,
    output wire [ 1:0] ddr4_sdram_c1_ba, ddr4_sdram_c1_bg,
    inout  wire [71:0] ddr4_sdram_c1_dq,
    inout  wire [17:0] ddr4_sdram_c1_dqs_c, ddr4_sdram_c1_dqs_t
);
  localparam int Regions = 2;
  localparam int Width = 512;
  localparam int WindowBits = almaif_pkg::WindowBits;

  logic clk, resetn, reset_q, is_memory_ready;
  logic [Regions-1:0] decouple, region_reset_q, region_interrupt, interrupt, unused_busy, unused_fenced;
  logic [Regions-1:0] irq_request, irq_ack;
  // verilator lint_off UNUSEDSIGNAL
  `ALMAIF_LITE_WIRES(fence, 1, 32)
  `ALMAIF_LITE_WIRES(host, 1, 32)
  // verilator lint_on UNUSEDSIGNAL
  `ALMAIF_LITE_WIRES(control, Regions, WindowBits)
  `ALMAIF_READ_WIRES(region, Regions, Regions, Regions, Width)
  `ALMAIF_WRITE_WIRES(region, Regions, Regions, Regions, Width)
  `ALMAIF_WRITE_WIRES(shared, 1, 1, 1, Width)
  `ALMAIF_READ_WIRES(memory, 1, 1, 1, Width)
  `ALMAIF_WRITE_WIRES(memory, 1, 1, 1, Width)

  // verilator lint_off PINCONNECTEMPTY
  platform platform (
      .fence_awprot(), .fence_arprot(), .host_awprot(), .host_arprot(), `ALMAIF_DEFAULTS(memory, Width), .*
  );
  // verilator lint_on PINCONNECTEMPTY

  almaif_fence_registers #(.Regions(Regions)) fences (
      .clk_i(clk), .rst_i(reset_q), .hold_i(!is_memory_ready), .decouple_o(decouple), `ALMAIF_LITE(s, fence, 0, WindowBits)
  );
  almaif_shell #(.Regions(Regions), .Channels(1), .DataWidth(Width)) shell (
      .clk_i(clk), .rst_i(reset_q), .decouple_i(decouple), .interrupt_o(interrupt), .is_fenced_o(unused_fenced),
      .stripe_i(4'd0), .region_interrupt_i(region_interrupt), `ALMAIF_LITE(host, host, 0, WindowBits + 1),
      `ALMAIF_WRITE(memory, shared), .*
  );
  almaif_memory_clear #(.DataWidth(Width), .AddressBits(MemoryBits)) clear (
      .clk_i(clk), .rst_i(reset_q), .is_done_o(is_memory_ready), `ALMAIF_WRITE(s, shared), `ALMAIF_WRITE(m, memory)
  );
  for (genvar r = 0; r < Regions; r++) begin : g_region
    almaif_region logic_ (
        .clk_i(clk), .rst_i(region_reset_q[r]), .base_i(`ALMAIF_HIGH_WINDOW | 40'(r) << WindowBits),
        .hold_i(2'b0), .interrupt_o(region_interrupt[r]), .busy_o(unused_busy[r]),
        `ALMAIF_LITE(control, control, r, WindowBits),
        `ALMAIF_READ_AT(memory, region, r, r, Width), `ALMAIF_WRITE_AT(memory, region, r, r, Width)
    );
    almaif_xdma_interrupt interrupt_line (
        .clk_i(clk), .rst_i(reset_q), .pulse_i(interrupt[r]), .request_o(irq_request[r]), .ack_i(irq_ack[r]),
        .host_reads_i(host_arvalid && host_arready && host_araddr[WindowBits] == 1'(r))
    );
  end

  always_ff @(posedge clk) begin
    reset_q <= !resetn;
    region_reset_q <= decouple;
  end
endmodule
