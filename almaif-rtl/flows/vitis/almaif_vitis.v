// Wraps a region as a user-managed Vitis kernel. The IP packager recognises the buses by these port names,
// and requires plain Verilog at the top level. `almacl build` fills in the size of the register window.
module almaif_vitis (
    input  wire         ap_clk,
    input  wire         ap_rst_n,

    input  wire         s_axi_control_awvalid,
    output wire         s_axi_control_awready,
    input  wire [@WINDOW_BITS@-1:0] s_axi_control_awaddr,
    input  wire         s_axi_control_wvalid,
    output wire         s_axi_control_wready,
    input  wire [ 31:0] s_axi_control_wdata,
    input  wire [  3:0] s_axi_control_wstrb,
    output wire         s_axi_control_bvalid,
    input  wire         s_axi_control_bready,
    output wire [  1:0] s_axi_control_bresp,
    input  wire         s_axi_control_arvalid,
    output wire         s_axi_control_arready,
    input  wire [@WINDOW_BITS@-1:0] s_axi_control_araddr,
    output wire         s_axi_control_rvalid,
    input  wire         s_axi_control_rready,
    output wire [ 31:0] s_axi_control_rdata,
    output wire [  1:0] s_axi_control_rresp,

    output wire         m_axi_awvalid,
    input  wire         m_axi_awready,
    output wire [ 63:0] m_axi_awaddr,
    output wire [  7:0] m_axi_awlen,
    output wire         m_axi_wvalid,
    input  wire         m_axi_wready,
    output wire [511:0] m_axi_wdata,
    output wire [ 63:0] m_axi_wstrb,
    output wire         m_axi_wlast,
    input  wire         m_axi_bvalid,
    output wire         m_axi_bready,
    input  wire [  1:0] m_axi_bresp,
    output wire         m_axi_arvalid,
    input  wire         m_axi_arready,
    output wire [ 63:0] m_axi_araddr,
    output wire [  7:0] m_axi_arlen,
    input  wire         m_axi_rvalid,
    output wire         m_axi_rready,
    input  wire [511:0] m_axi_rdata,
    input  wire [  1:0] m_axi_rresp,
    input  wire         m_axi_rlast
);
  reg reset_q;
  wire [1:0] unused;
  // verilator lint_off UNUSEDSIGNAL
  wire [@WINDOW_BITS@+19:0] awaddr = {20'b0, s_axi_control_awaddr};
  wire [@WINDOW_BITS@+19:0] araddr = {20'b0, s_axi_control_araddr};
  // verilator lint_on UNUSEDSIGNAL

  always @(posedge ap_clk) reset_q <= !ap_rst_n;
  assign m_axi_awaddr[63:40] = 24'b0;
  assign m_axi_araddr[63:40] = 24'b0;

  // The region sees its own window at an address above all of the card's memory.
  almaif_guarded_region region (
      .clk_i(ap_clk), .rst_i(reset_q), .base_i(40'h80_0000_0000), .hold_i(2'b0),
      .decouple_i(1'b0), .interrupt_o(unused[0]), .busy_o(unused[1]),
      .control_awvalid(s_axi_control_awvalid), .control_awready(s_axi_control_awready),
      .control_awaddr(awaddr[19:0]), .control_wvalid(s_axi_control_wvalid),
      .control_wready(s_axi_control_wready), .control_wdata(s_axi_control_wdata),
      .control_wstrb(s_axi_control_wstrb), .control_bvalid(s_axi_control_bvalid),
      .control_bready(s_axi_control_bready), .control_bresp(s_axi_control_bresp),
      .control_arvalid(s_axi_control_arvalid), .control_arready(s_axi_control_arready),
      .control_araddr(araddr[19:0]), .control_rvalid(s_axi_control_rvalid),
      .control_rready(s_axi_control_rready), .control_rdata(s_axi_control_rdata),
      .control_rresp(s_axi_control_rresp),
      .memory_awvalid(m_axi_awvalid), .memory_awready(m_axi_awready), .memory_awaddr(m_axi_awaddr[39:0]),
      .memory_awlen(m_axi_awlen), .memory_wvalid(m_axi_wvalid), .memory_wready(m_axi_wready),
      .memory_wdata(m_axi_wdata), .memory_wstrb(m_axi_wstrb), .memory_wlast(m_axi_wlast),
      .memory_bvalid(m_axi_bvalid), .memory_bready(m_axi_bready), .memory_bresp(m_axi_bresp),
      .memory_arvalid(m_axi_arvalid), .memory_arready(m_axi_arready), .memory_araddr(m_axi_araddr[39:0]),
      .memory_arlen(m_axi_arlen), .memory_rvalid(m_axi_rvalid), .memory_rready(m_axi_rready),
      .memory_rdata(m_axi_rdata), .memory_rresp(m_axi_rresp), .memory_rlast(m_axi_rlast)
  );
endmodule
