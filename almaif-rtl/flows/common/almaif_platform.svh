// Macros that connect our AXI buses to a vendor's, which have further signals that ours
// leave at their defaults.
`ifndef ALMAIF_PLATFORM_SVH
`define ALMAIF_PLATFORM_SVH
`include "almaif_axi.svh"

// The address at which a region sees its own window. It lies outside every card's memory.
`define ALMAIF_HIGH_WINDOW 40'h80_0000_0000

`define ALMAIF_LITE_WIRES(p, n, bits) \
  logic [(n)-1:0] p``_awvalid, p``_awready, p``_wvalid, p``_wready, p``_bvalid, p``_bready; \
  logic [(n)-1:0] p``_arvalid, p``_arready, p``_rvalid, p``_rready; \
  logic [(bits)-1:0] p``_awaddr, p``_araddr; logic [(n)*32-1:0] p``_wdata; logic [3:0] p``_wstrb; \
  logic [(n)*32-1:0] p``_rdata; logic [(n)*2-1:0] p``_bresp, p``_rresp;

// Connects `port` to port `i` of the AXI4-Lite bundle `p`, with the low `bits` of its addresses.
`define ALMAIF_LITE(port, p, i, bits) \
  .port``_awvalid(p``_awvalid[i]), .port``_awready(p``_awready[i]), .port``_awaddr(p``_awaddr[(bits)-1:0]), \
  .port``_wvalid(p``_wvalid[i]), .port``_wready(p``_wready[i]), .port``_wdata(p``_wdata[(i)*32+:32]), \
  .port``_wstrb(p``_wstrb), .port``_bvalid(p``_bvalid[i]), .port``_bready(p``_bready[i]), .port``_bresp(p``_bresp[(i)*2+:2]), \
  .port``_arvalid(p``_arvalid[i]), .port``_arready(p``_arready[i]), .port``_araddr(p``_araddr[(bits)-1:0]), \
  .port``_rvalid(p``_rvalid[i]), .port``_rready(p``_rready[i]), .port``_rdata(p``_rdata[(i)*32+:32]), \
  .port``_rresp(p``_rresp[(i)*2+:2])

// Full-width INCR bursts that may be merged. They are not bufferable, so a response means "in memory".
`define ALMAIF_DEFAULTS(port, w) \
  .port``_awsize(3'($clog2((w) / 8))), .port``_awburst(2'b01), .port``_awcache(4'b0010), \
  .port``_awlock(1'b0), .port``_awprot(3'b0), .port``_awqos(4'b0), \
  .port``_arsize(3'($clog2((w) / 8))), .port``_arburst(2'b01), .port``_arcache(4'b0010), \
  .port``_arlock(1'b0), .port``_arprot(3'b0), .port``_arqos(4'b0)

`endif
