// The custom logic for an AWS F2 instance: one region, with its window on BAR0. The region and the host's
// BAR4 share the DDR memory. The port list, the tie-offs and sh_ddr come from AWS's HDK.
//
// The memory has ECC, so it is cleared after each load. Until then the window reads as all ones, and the host
// must leave BAR4 alone.
`include "almaif_platform.svh"

module cl_almaif #(
    // The memory has 2^MemoryBits bytes.
    parameter int MemoryBits = 36
) (
`include "cl_ports.vh"
);
`include "cl_id_defines.vh"
  localparam int Width = 512;
  localparam int StatusStages = 8;

  logic rst_main_n_sync, reset_q, is_memory_ready, unused_interrupt, unused_busy;
  `ALMAIF_READ_WIRES(region, 1, 1, 1, Width)
  `ALMAIF_WRITE_WIRES(region, 1, 1, 1, Width)
  `ALMAIF_READ_WIRES(shared, 1, 1, 1, Width)
  `ALMAIF_WRITE_WIRES(shared, 1, 1, 1, Width)
  `ALMAIF_WRITE_WIRES(cleared, 1, 1, 1, Width)
  `ALMAIF_READ_WIRES(crossing, 1, 1, 1, Width)
  `ALMAIF_WRITE_WIRES(crossing, 1, 1, 1, Width)
  `ALMAIF_READ_WIRES(memory, 1, 1, 1, Width)
  `ALMAIF_WRITE_WIRES(memory, 1, 1, 1, Width)

`include "unused_flr_template.inc"
`include "unused_pcim_template.inc"
`include "unused_cl_sda_template.inc"
`include "unused_apppf_irq_template.inc"

  assign {cl_sh_id0, cl_sh_id1} = {`CL_SH_ID0, `CL_SH_ID1};
  assign {cl_sh_status0, cl_sh_status1, cl_sh_status2, cl_sh_status_vled} = '0;
  assign {cl_sh_dma_wr_full, cl_sh_dma_rd_full, cl_sh_dma_pcis_ruser, tdo} = '0;
  assign {hbm_apb_paddr_0, hbm_apb_pprot_0, hbm_apb_psel_0, hbm_apb_penable_0, hbm_apb_pwrite_0} = '0;
  assign {hbm_apb_pwdata_0, hbm_apb_pstrb_0, hbm_apb_pready_0, hbm_apb_prdata_0, hbm_apb_pslverr_0} = '0;
  assign {hbm_apb_paddr_1, hbm_apb_pprot_1, hbm_apb_psel_1, hbm_apb_penable_1, hbm_apb_pwrite_1} = '0;
  assign {hbm_apb_pwdata_1, hbm_apb_pstrb_1, hbm_apb_pready_1, hbm_apb_prdata_1, hbm_apb_pslverr_1} = '0;
  assign {PCIE_EP_TXP, PCIE_EP_TXN, PCIE_RP_PERSTN, PCIE_RP_TXP, PCIE_RP_TXN} = '0;

  always_ff @(posedge clk_main_a0) begin
    rst_main_n_sync <= rst_main_n;
    reset_q <= !rst_main_n_sync;
  end

  almaif_guarded_region #(.DataWidth(Width)) accelerator (
      .clk_i(clk_main_a0), .rst_i(reset_q), .base_i(`ALMAIF_HIGH_WINDOW), .hold_i(2'b0), .decouple_i(!is_memory_ready),
      .interrupt_o(unused_interrupt), .busy_o(unused_busy), `ALMAIF_READ(memory, region), `ALMAIF_WRITE(memory, region),
      .control_awvalid(ocl_cl_awvalid), .control_awready(cl_ocl_awready),
      .control_awaddr(ocl_cl_awaddr[almaif_pkg::WindowBits-1:0]),
      .control_wvalid(ocl_cl_wvalid), .control_wready(cl_ocl_wready), .control_wdata(ocl_cl_wdata),
      .control_wstrb(ocl_cl_wstrb), .control_bvalid(cl_ocl_bvalid), .control_bready(ocl_cl_bready),
      .control_bresp(cl_ocl_bresp), .control_arvalid(ocl_cl_arvalid), .control_arready(cl_ocl_arready),
      .control_araddr(ocl_cl_araddr[almaif_pkg::WindowBits-1:0]),
      .control_rvalid(cl_ocl_rvalid), .control_rready(ocl_cl_rready), .control_rdata(cl_ocl_rdata),
      .control_rresp(cl_ocl_rresp)
  );

  almaif_host_port #(.DataWidth(Width), .IdWidth(16)) host_port (
      .clk_i(clk_main_a0), .rst_i(reset_q), `ALMAIF_READ(s, region), `ALMAIF_WRITE(s, region),
      `ALMAIF_READ(m, shared), `ALMAIF_WRITE(m, shared),
      .host_awvalid(sh_cl_dma_pcis_awvalid), .host_awready(cl_sh_dma_pcis_awready), .host_awid(sh_cl_dma_pcis_awid),
      .host_awaddr(sh_cl_dma_pcis_awaddr[almaif_pkg::AddressWidth-1:0]), .host_awlen(sh_cl_dma_pcis_awlen),
      .host_wvalid(sh_cl_dma_pcis_wvalid), .host_wready(cl_sh_dma_pcis_wready), .host_wdata(sh_cl_dma_pcis_wdata),
      .host_wstrb(sh_cl_dma_pcis_wstrb), .host_wlast(sh_cl_dma_pcis_wlast),
      .host_bvalid(cl_sh_dma_pcis_bvalid), .host_bready(sh_cl_dma_pcis_bready), .host_bid(cl_sh_dma_pcis_bid),
      .host_bresp(cl_sh_dma_pcis_bresp),
      .host_arvalid(sh_cl_dma_pcis_arvalid), .host_arready(cl_sh_dma_pcis_arready), .host_arid(sh_cl_dma_pcis_arid),
      .host_araddr(sh_cl_dma_pcis_araddr[almaif_pkg::AddressWidth-1:0]), .host_arlen(sh_cl_dma_pcis_arlen),
      .host_rvalid(cl_sh_dma_pcis_rvalid), .host_rready(sh_cl_dma_pcis_rready), .host_rid(cl_sh_dma_pcis_rid),
      .host_rdata(cl_sh_dma_pcis_rdata), .host_rresp(cl_sh_dma_pcis_rresp), .host_rlast(cl_sh_dma_pcis_rlast)
  );

  almaif_memory_clear #(.DataWidth(Width), .AddressBits(MemoryBits)) clear (
      .clk_i(clk_main_a0), .rst_i(reset_q), .is_done_o(is_memory_ready), `ALMAIF_WRITE(s, shared), `ALMAIF_WRITE(m, cleared)
  );

  // The DDR controller is on another die than AWS's shell, so the memory bus has a register stage on each
  // side of the crossing. The constraints refer to the second by its name.
  logic ddr_reset_q;
  always_ff @(posedge clk_main_a0) ddr_reset_q <= reset_q;

  almaif_decoupler #(.DataWidth(Width)) shell_die_stage (
      .clk_i(clk_main_a0), .rst_i(reset_q), .decouple_i(1'b0), `ALMAIF_READ(s, shared), `ALMAIF_WRITE(s, cleared),
      `ALMAIF_READ(m, crossing), `ALMAIF_WRITE(m, crossing)
  );
  almaif_decoupler #(.DataWidth(Width)) ddr_die_stage (
      .clk_i(clk_main_a0), .rst_i(ddr_reset_q), .decouple_i(1'b0), `ALMAIF_READ(s, crossing), `ALMAIF_WRITE(s, crossing),
      `ALMAIF_READ(m, memory), `ALMAIF_WRITE(m, memory)
  );

  // The status bus makes the same crossing. Its stages must stay flip-flops, which can be placed apart.
  (* shreg_extract = "no" *) logic [StatusStages-1:0][41:0] status_request_q;
  (* shreg_extract = "no" *) logic [StatusStages-1:0][40:0] status_reply_q;
  logic status_write, status_read, status_ack;
  logic [7:0] status_address, status_interrupts;
  logic [31:0] status_wdata, status_rdata;

  always_ff @(posedge clk_main_a0) begin
    status_request_q <= {status_request_q[StatusStages-2:0],
                         sh_cl_ddr_stat_wr, sh_cl_ddr_stat_rd, sh_cl_ddr_stat_addr, sh_cl_ddr_stat_wdata};
    status_reply_q <= {status_reply_q[StatusStages-2:0], status_ack, status_interrupts, status_rdata};
  end
  assign {status_write, status_read, status_address, status_wdata} = status_request_q[StatusStages-1];
  assign {cl_sh_ddr_stat_ack, cl_sh_ddr_stat_int, cl_sh_ddr_stat_rdata} = status_reply_q[StatusStages-1];

  // AWS's shell calibrates the DDR controller through the status bus. AWS's constraints refer to this
  // instance by its name.
  // verilator lint_off PINCONNECTEMPTY
  sh_ddr #(.DDR_PRESENT(1)) SH_DDR (
      .clk(clk_main_a0), .rst_n(!ddr_reset_q), .stat_clk(clk_main_a0), .stat_rst_n(!ddr_reset_q),
      .cl_RST_DIMM_N(RST_DIMM_N), .sh_cl_ddr_is_ready(),
      .cl_sh_ddr_axi_awvalid(memory_awvalid), .cl_sh_ddr_axi_awready(memory_awready), .cl_sh_ddr_axi_awid(16'b0),
      .cl_sh_ddr_axi_awaddr(64'(memory_awaddr)), .cl_sh_ddr_axi_awlen(memory_awlen), .cl_sh_ddr_axi_awsize(3'd6),
      .cl_sh_ddr_axi_awburst(2'b01), .cl_sh_ddr_axi_awuser(1'b0),
      .cl_sh_ddr_axi_wvalid(memory_wvalid), .cl_sh_ddr_axi_wready(memory_wready), .cl_sh_ddr_axi_wdata(memory_wdata),
      .cl_sh_ddr_axi_wstrb(memory_wstrb), .cl_sh_ddr_axi_wlast(memory_wlast),
      .cl_sh_ddr_axi_bvalid(memory_bvalid), .cl_sh_ddr_axi_bready(memory_bready), .cl_sh_ddr_axi_bid(),
      .cl_sh_ddr_axi_bresp(memory_bresp),
      .cl_sh_ddr_axi_arvalid(memory_arvalid), .cl_sh_ddr_axi_arready(memory_arready), .cl_sh_ddr_axi_arid(16'b0),
      .cl_sh_ddr_axi_araddr(64'(memory_araddr)), .cl_sh_ddr_axi_arlen(memory_arlen), .cl_sh_ddr_axi_arsize(3'd6),
      .cl_sh_ddr_axi_arburst(2'b01), .cl_sh_ddr_axi_aruser(1'b0),
      .cl_sh_ddr_axi_rvalid(memory_rvalid), .cl_sh_ddr_axi_rready(memory_rready), .cl_sh_ddr_axi_rid(),
      .cl_sh_ddr_axi_rdata(memory_rdata), .cl_sh_ddr_axi_rresp(memory_rresp), .cl_sh_ddr_axi_rlast(memory_rlast),
      .sh_ddr_stat_bus_addr(status_address), .sh_ddr_stat_bus_wdata(status_wdata),
      .sh_ddr_stat_bus_wr(status_write), .sh_ddr_stat_bus_rd(status_read),
      .sh_ddr_stat_bus_ack(status_ack), .sh_ddr_stat_bus_rdata(status_rdata),
      .ddr_sh_stat_int(status_interrupts), .*
  );
  // verilator lint_on PINCONNECTEMPTY
endmodule
