// Macros that declare and connect AXI4 and AXI4-Lite ports. They stand in for SystemVerilog interfaces,
// which not every tool accepts.
//
// The AXI4 ports leave out the signals that are constant here: every burst is INCR, uses the full width
// of the bus and has the id 0.
//
// One macro can declare a bundle of several ports as packed vectors. The arguments are:
//   p         The prefix of the signals' names.
//   to, from  The port directions of requests and of responses: `output, input` for a manager, and
//             `input, output` for a subordinate.
//   n         The number of ports. Each has its own valid and ready signals.
//   q, a      The number of request payloads (address, length, write data) and of response payloads.
//             Each is either n, or 1 if all the ports share one payload.
//   w         The data width in bits.
`ifndef ALMAIF_AXI_SVH
`define ALMAIF_AXI_SVH

`define ALMAIF_READ_PORTS(p, to, from, n, q, a, w) \
  to logic [(n)-1:0] p``_arvalid, from logic [(n)-1:0] p``_arready, \
  to logic [(q)*almaif_pkg::AddressWidth-1:0] p``_araddr, to logic [(q)*8-1:0] p``_arlen, \
  from logic [(n)-1:0] p``_rvalid, to logic [(n)-1:0] p``_rready, \
  from logic [(a)*(w)-1:0] p``_rdata, from logic [(a)*2-1:0] p``_rresp, from logic [(a)-1:0] p``_rlast

`define ALMAIF_WRITE_PORTS(p, to, from, n, q, a, w) \
  to logic [(n)-1:0] p``_awvalid, from logic [(n)-1:0] p``_awready, \
  to logic [(q)*almaif_pkg::AddressWidth-1:0] p``_awaddr, to logic [(q)*8-1:0] p``_awlen, \
  to logic [(n)-1:0] p``_wvalid, from logic [(n)-1:0] p``_wready, \
  to logic [(q)*(w)-1:0] p``_wdata, to logic [(q)*(w)/8-1:0] p``_wstrb, to logic [(q)-1:0] p``_wlast, \
  from logic [(n)-1:0] p``_bvalid, to logic [(n)-1:0] p``_bready, from logic [(a)*2-1:0] p``_bresp

`define ALMAIF_MANAGER(p, w) \
  `ALMAIF_READ_PORTS(p, output, input, 1, 1, 1, w), `ALMAIF_WRITE_PORTS(p, output, input, 1, 1, 1, w)

`define ALMAIF_SUBORDINATE(p, w) \
  `ALMAIF_READ_PORTS(p, input, output, 1, 1, 1, w), `ALMAIF_WRITE_PORTS(p, input, output, 1, 1, 1, w)

`define ALMAIF_READ_WIRES(p, n, q, a, w) \
  logic [(n)-1:0] p``_arvalid, p``_arready, p``_rvalid, p``_rready; \
  logic [(q)*almaif_pkg::AddressWidth-1:0] p``_araddr; logic [(q)*8-1:0] p``_arlen; \
  logic [(a)*(w)-1:0] p``_rdata; logic [(a)*2-1:0] p``_rresp; logic [(a)-1:0] p``_rlast;

`define ALMAIF_WRITE_WIRES(p, n, q, a, w) \
  logic [(n)-1:0] p``_awvalid, p``_awready, p``_wvalid, p``_wready, p``_bvalid, p``_bready; \
  logic [(q)*almaif_pkg::AddressWidth-1:0] p``_awaddr; logic [(q)*8-1:0] p``_awlen; \
  logic [(q)*(w)-1:0] p``_wdata; logic [(q)*(w)/8-1:0] p``_wstrb; logic [(q)-1:0] p``_wlast; \
  logic [(a)*2-1:0] p``_bresp;

// Connects `port` to the whole of the bundle `p`.
`define ALMAIF_READ(port, p) \
  .port``_arvalid(p``_arvalid), .port``_arready(p``_arready), .port``_araddr(p``_araddr), \
  .port``_arlen(p``_arlen), .port``_rvalid(p``_rvalid), .port``_rready(p``_rready), \
  .port``_rdata(p``_rdata), .port``_rresp(p``_rresp), .port``_rlast(p``_rlast)

`define ALMAIF_WRITE(port, p) \
  .port``_awvalid(p``_awvalid), .port``_awready(p``_awready), .port``_awaddr(p``_awaddr), \
  .port``_awlen(p``_awlen), .port``_wvalid(p``_wvalid), .port``_wready(p``_wready), \
  .port``_wdata(p``_wdata), .port``_wstrb(p``_wstrb), .port``_wlast(p``_wlast), \
  .port``_bvalid(p``_bvalid), .port``_bready(p``_bready), .port``_bresp(p``_bresp)

// Connects `port` to port number `i` of the bundle `p`, and to its response payload number `a`.
`define ALMAIF_READ_AT(port, p, i, a, w) \
  .port``_arvalid(p``_arvalid[i]), .port``_arready(p``_arready[i]), \
  .port``_araddr(p``_araddr[(i)*almaif_pkg::AddressWidth+:almaif_pkg::AddressWidth]), \
  .port``_arlen(p``_arlen[(i)*8+:8]), .port``_rvalid(p``_rvalid[i]), .port``_rready(p``_rready[i]), \
  .port``_rdata(p``_rdata[(a)*(w)+:(w)]), .port``_rresp(p``_rresp[(a)*2+:2]), .port``_rlast(p``_rlast[a])

`define ALMAIF_WRITE_AT(port, p, i, a, w) \
  .port``_awvalid(p``_awvalid[i]), .port``_awready(p``_awready[i]), \
  .port``_awaddr(p``_awaddr[(i)*almaif_pkg::AddressWidth+:almaif_pkg::AddressWidth]), \
  .port``_awlen(p``_awlen[(i)*8+:8]), .port``_wvalid(p``_wvalid[i]), .port``_wready(p``_wready[i]), \
  .port``_wdata(p``_wdata[(i)*(w)+:(w)]), .port``_wstrb(p``_wstrb[(i)*(w)/8+:(w)/8]), \
  .port``_wlast(p``_wlast[i]), .port``_bvalid(p``_bvalid[i]), .port``_bready(p``_bready[i]), \
  .port``_bresp(p``_bresp[(a)*2+:2])

// `n` AXI4-Lite ports that share their addresses and strobes, with addresses of `bits` bits.
`define ALMAIF_LITE_PORTS(p, to, from, n, bits) \
  to logic [(n)-1:0] p``_awvalid, from logic [(n)-1:0] p``_awready, to logic [(bits)-1:0] p``_awaddr, \
  to logic [(n)-1:0] p``_wvalid, from logic [(n)-1:0] p``_wready, \
  to logic [(n)*32-1:0] p``_wdata, to logic [3:0] p``_wstrb, \
  from logic [(n)-1:0] p``_bvalid, to logic [(n)-1:0] p``_bready, from logic [(n)*2-1:0] p``_bresp, \
  to logic [(n)-1:0] p``_arvalid, from logic [(n)-1:0] p``_arready, to logic [(bits)-1:0] p``_araddr, \
  from logic [(n)-1:0] p``_rvalid, to logic [(n)-1:0] p``_rready, \
  from logic [(n)*32-1:0] p``_rdata, from logic [(n)*2-1:0] p``_rresp

// The ports of a reconfigurable region, which are all the signals between it and the shell:
//   base_i       The address of the region's window, as accelerators see it.
//   control_*    The host's accesses to that window.
//   memory_*     The region's accesses to the board's memory.
//   hold_i       For simulation only; a board ties it to 0. Bit 0 stalls the datapath's input and bit 1
//                its output, to test handshakes that the DMA engines' FIFOs would seldom stall.
//   interrupt_o  High for one cycle when a packet completes.
//   busy_o       High while a packet is being processed.
`define ALMAIF_REGION_PORTS(w) \
  input logic clk_i, input logic rst_i, input logic [almaif_pkg::AddressWidth-1:0] base_i, \
  `ALMAIF_LITE_PORTS(control, input, output, 1, almaif_pkg::WindowBits), `ALMAIF_MANAGER(memory, w), \
  input logic [1:0] hold_i, output logic interrupt_o, output logic busy_o

`endif
