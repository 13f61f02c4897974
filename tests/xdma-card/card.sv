// The XDMA flow's top level, with the signals of its empty parts brought out to shell.h: those of Vivado's
// block design, and those of the two regions.
`include "almaif_platform.svh"
`include "memory_ports.svh"

`define LITE_REQUESTS(p) \
  {p``_awvalid, p``_awaddr, p``_wvalid, p``_wdata, p``_wstrb, p``_bready, p``_arvalid, p``_araddr, p``_rready}
`define LITE_RESPONSES(p) \
  {p``_awready, p``_wready, p``_bvalid, p``_bresp, p``_arready, p``_rvalid, p``_rdata, p``_rresp}
`define AXI_REQUESTS(p) {`LITE_REQUESTS(p), p``_awlen, p``_wlast, p``_arlen}
`define AXI_RESPONSES(p) {`LITE_RESPONSES(p), p``_rlast}

// Connects a manager to a subordinate. `kind` is LITE or AXI.
`define JOIN(kind, manager, subordinate) \
  assign `kind``_REQUESTS(subordinate) = `kind``_REQUESTS(manager); \
  assign `kind``_RESPONSES(manager) = `kind``_RESPONSES(subordinate);

`define REGION_PORTS(p) \
  output logic p``_reset, output logic [almaif_pkg::AddressWidth-1:0] p``_base, input logic p``_interrupt, \
  `ALMAIF_LITE_PORTS(p``_control, output, input, 1, almaif_pkg::WindowBits), `ALMAIF_SUBORDINATE(p``_memory, 512)

`define JOIN_REGION(p, region) \
  assign {p``_reset, p``_base} = {region.rst_i, region.base_i}; \
  assign {region.interrupt_o, region.busy_o} = {p``_interrupt, 1'b0}; \
  `JOIN(LITE, region.control, p``_control) \
  `JOIN(AXI, p``_memory, region.memory)

module platform (
    `include "xdma_ports.vh"
);
endmodule

module card #(
    parameter int MemoryBits = 26
) (
    input  logic       clk_i,
    input  logic       rst_i,
    output logic [1:0] irq_request_o,
    input  logic [1:0] irq_ack_i,
    `ALMAIF_LITE_PORTS(host, input, output, 1, 32),
    `ALMAIF_LITE_PORTS(fence, input, output, 1, 32),
    `ALMAIF_MANAGER(memory, 512),
    `REGION_PORTS(region0),
    `REGION_PORTS(region1)
);
  // verilator lint_off PINMISSING
  almaif_xdma_top #(.MemoryBits(MemoryBits)) top ();

  assign top.platform.clk = clk_i;
  assign top.platform.resetn = !rst_i;
  assign top.platform.irq_ack = irq_ack_i;
  assign irq_request_o = top.platform.irq_request;
  `JOIN(LITE, host, top.platform.host)
  `JOIN(LITE, fence, top.platform.fence)
  `JOIN(AXI, top.platform.memory, memory)
  `JOIN_REGION(region0, top.g_region[0].logic_)
  `JOIN_REGION(region1, top.g_region[1].logic_)
endmodule
