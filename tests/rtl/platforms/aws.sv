module sh_ddr #(
    parameter int DDR_PRESENT = 0
) (
    input logic clk, rst_n, stat_clk, stat_rst_n, sh_ddr_stat_bus_wr, sh_ddr_stat_bus_rd,
    output logic cl_RST_DIMM_N, sh_cl_ddr_is_ready, sh_ddr_stat_bus_ack,
    input logic [7:0] sh_ddr_stat_bus_addr, cl_sh_ddr_axi_awlen, cl_sh_ddr_axi_arlen,
    input logic [31:0] sh_ddr_stat_bus_wdata,
    output logic [31:0] sh_ddr_stat_bus_rdata,
    output logic [7:0] ddr_sh_stat_int,
    input logic cl_sh_ddr_axi_awvalid, cl_sh_ddr_axi_wvalid, cl_sh_ddr_axi_wlast, cl_sh_ddr_axi_bready,
    input logic cl_sh_ddr_axi_arvalid, cl_sh_ddr_axi_rready, cl_sh_ddr_axi_awuser, cl_sh_ddr_axi_aruser,
    output logic cl_sh_ddr_axi_awready, cl_sh_ddr_axi_wready, cl_sh_ddr_axi_bvalid, cl_sh_ddr_axi_arready,
    output logic cl_sh_ddr_axi_rvalid, cl_sh_ddr_axi_rlast,
    input logic [15:0] cl_sh_ddr_axi_awid, cl_sh_ddr_axi_arid,
    output logic [15:0] cl_sh_ddr_axi_bid, cl_sh_ddr_axi_rid,
    input logic [63:0] cl_sh_ddr_axi_awaddr, cl_sh_ddr_axi_araddr, cl_sh_ddr_axi_wstrb,
    input logic [2:0] cl_sh_ddr_axi_awsize, cl_sh_ddr_axi_arsize,
    input logic [1:0] cl_sh_ddr_axi_awburst, cl_sh_ddr_axi_arburst,
    output logic [1:0] cl_sh_ddr_axi_bresp, cl_sh_ddr_axi_rresp,
    input logic [511:0] cl_sh_ddr_axi_wdata,
    output logic [511:0] cl_sh_ddr_axi_rdata
);
  // The status bus is echoed, so that the bench can check its way here and back.
  assign {sh_ddr_stat_bus_ack, ddr_sh_stat_int} = {sh_ddr_stat_bus_wr, sh_ddr_stat_bus_addr};
  assign sh_ddr_stat_bus_rdata = sh_ddr_stat_bus_wdata + 32'(sh_ddr_stat_bus_rd);

  // verilator lint_off WIDTH
  bench_memory #(.HasEcc(1'b1)) memory (
      .clk, .resetn(rst_n && DDR_PRESENT == 1), .start_i(1'b0), .request_i('0), .is_done_o(), .data_o(),
      `ALMAIF_READ(s, cl_sh_ddr_axi), `ALMAIF_WRITE(s, cl_sh_ddr_axi)
  );
  // verilator lint_on WIDTH
endmodule

// The host reaches memory only through BAR4: a word at a time, each with an id of its own.
module bench;
  logic clk, resetn;
  logic [2:0] start;
  logic [1:0] is_done;
  logic [31:0] data[2];
  logic [15:0] id = 0, bid, rid;
  logic [511:0] beat;
  request_t request_i;
  `ALMAIF_LITE_WIRES(ocl, 1, 32)
  `ALMAIF_LITE_WIRES(bar, 1, 64)

  bench_host host (.start_o(start), .request_o(request_i), .is_done_i(|is_done), .data_i(data[0] | data[1]), .count_i(0), .*);
  bench_lite registers (.start_i(start[0]), .is_done_o(is_done[0]), .data_o(data[0]), `ALMAIF_LITE(m, ocl, 0, 32), .*);
  bench_lite #(.Bits(64)) bar4 (.start_i(start[1]), .is_done_o(is_done[1]), .data_o(data[1]), `ALMAIF_LITE(m, bar, 0, 64), .*);
  assign bar_rdata = beat[8*bar_araddr[5:0]+:32];

  always @(posedge clk) if (resetn) begin
    if (start[1]) id <= 16'($urandom);
    if ((bar_bvalid && bid != id) || (bar_rvalid && rid != id)) $fatal(1, "a response with another id");
  end

  // sh_ddr is on another die than the shell. AWS's example gives the status bus eight stages each way.
  struct packed {logic write, read; logic [7:0] address; logic [31:0] data;} status = '0;
  logic [15:0][40:0] echoes = '0;
  logic [40:0] reply;
  int cycles = 0;
  always @(posedge clk) begin
    status <= 42'({$urandom, $urandom});
    echoes <= {echoes[14:0], status.write, status.address, status.data + 32'(status.read)};
    cycles <= cycles + 1;
    if (cycles > 16 && reply != echoes[15]) $fatal(1, "the status bus lacks its register stages, or is miswired");
  end

  // verilator lint_off PINMISSING
  cl_almaif #(.MemoryBits(16)) cl (
      .clk_main_a0(clk), .rst_main_n(resetn),
      .sh_cl_ddr_stat_wr(status.write), .sh_cl_ddr_stat_rd(status.read), .sh_cl_ddr_stat_addr(status.address),
      .sh_cl_ddr_stat_wdata(status.data), .cl_sh_ddr_stat_ack(reply[40]), .cl_sh_ddr_stat_int(reply[39:32]),
      .cl_sh_ddr_stat_rdata(reply[31:0]),
      .ocl_cl_awvalid(ocl_awvalid), .cl_ocl_awready(ocl_awready), .ocl_cl_awaddr(ocl_awaddr), .ocl_cl_wvalid(ocl_wvalid),
      .cl_ocl_wready(ocl_wready), .ocl_cl_wdata(ocl_wdata), .ocl_cl_wstrb(ocl_wstrb), .cl_ocl_bvalid(ocl_bvalid),
      .ocl_cl_bready(ocl_bready), .ocl_cl_arvalid(ocl_arvalid), .cl_ocl_arready(ocl_arready), .ocl_cl_araddr(ocl_araddr),
      .cl_ocl_rvalid(ocl_rvalid), .ocl_cl_rready(ocl_rready), .cl_ocl_rdata(ocl_rdata),
      .sh_cl_dma_pcis_awvalid(bar_awvalid), .cl_sh_dma_pcis_awready(bar_awready), .sh_cl_dma_pcis_awid(id),
      .sh_cl_dma_pcis_awaddr(bar_awaddr), .sh_cl_dma_pcis_awlen('0), .sh_cl_dma_pcis_wvalid(bar_wvalid),
      .cl_sh_dma_pcis_wready(bar_wready), .sh_cl_dma_pcis_wdata({16{bar_wdata}}), .sh_cl_dma_pcis_wlast(1'b1),
      .sh_cl_dma_pcis_wstrb(64'hF << bar_awaddr[5:0]), .cl_sh_dma_pcis_bvalid(bar_bvalid),
      .sh_cl_dma_pcis_bready(bar_bready), .cl_sh_dma_pcis_bid(bid),
      .sh_cl_dma_pcis_arvalid(bar_arvalid), .cl_sh_dma_pcis_arready(bar_arready), .sh_cl_dma_pcis_arid(id),
      .sh_cl_dma_pcis_araddr(bar_araddr), .sh_cl_dma_pcis_arlen('0), .cl_sh_dma_pcis_rvalid(bar_rvalid),
      .sh_cl_dma_pcis_rready(bar_rready), .cl_sh_dma_pcis_rid(rid), .cl_sh_dma_pcis_rdata(beat)
  );
endmodule
