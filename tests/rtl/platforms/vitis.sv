module bench;
  logic clk, resetn;
  logic [63:0] awaddr, araddr;
  `ALMAIF_LITE_WIRES(host, 1, 32)
  `ALMAIF_LITE_WIRES(fence, 1, 32)
  `ALMAIF_READ_WIRES(memory, 1, 1, 1, 512)
  `ALMAIF_WRITE_WIRES(memory, 1, 1, 1, 512)

  assign {memory_awaddr, memory_araddr} = {awaddr[39:0], araddr[39:0]};
  assign {fence_bvalid, fence_rvalid} = '0;
  always @(posedge clk) if ({awaddr[63:40], araddr[63:40]} != '0) $fatal(1, "an address past 40 bits");

  bench_platform platform (.count_i(0), .*);
  almaif_vitis kernel (
      .ap_clk(clk), .ap_rst_n(resetn), `ALMAIF_LITE(s_axi_control, host, 0, 16),
      .m_axi_awvalid(memory_awvalid), .m_axi_awready(memory_awready), .m_axi_awaddr(awaddr), .m_axi_awlen(memory_awlen),
      .m_axi_wvalid(memory_wvalid), .m_axi_wready(memory_wready), .m_axi_wdata(memory_wdata),
      .m_axi_wstrb(memory_wstrb), .m_axi_wlast(memory_wlast),
      .m_axi_bvalid(memory_bvalid), .m_axi_bready(memory_bready), .m_axi_bresp(memory_bresp),
      .m_axi_arvalid(memory_arvalid), .m_axi_arready(memory_arready), .m_axi_araddr(araddr), .m_axi_arlen(memory_arlen),
      .m_axi_rvalid(memory_rvalid), .m_axi_rready(memory_rready), .m_axi_rdata(memory_rdata),
      .m_axi_rresp(memory_rresp), .m_axi_rlast(memory_rlast)
  );
endmodule
