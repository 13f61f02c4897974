// Isolates a region's memory port (s_*) from the bus (m_*). This is needed while the region is being
// loaded, when its outputs are undefined, and after its guard has stopped it.
//
// While decouple_i is high, the region's requests and write data are ignored, and responses are accepted
// and discarded on its behalf.
//
// Timing: each of the five AXI channels passes through a skid buffer. That adds one cycle, keeps the full
// rate, and leaves no combinational path between the region and the shell.
`include "almaif_axi.svh"

module almaif_decoupler #(
    parameter int DataWidth = 64
) (
    input logic clk_i,
    input logic rst_i,
    input logic decouple_i,
    `ALMAIF_SUBORDINATE(s, DataWidth),
    `ALMAIF_MANAGER(m, DataWidth)
);
  localparam int BurstWidth = almaif_pkg::AddressWidth + 8;

  // The skid buffer still holds the last beat, which may belong to the region's previous user. The region
  // therefore sees zeros except while the data is valid.
  logic [DataWidth-1:0] beat;
  assign s_rdata = s_rvalid ? beat : '0;

  almaif_skid #(.Width(BurstWidth)) ar (
      .clk_i, .rst_i, .in_valid_i(s_arvalid && !decouple_i), .in_ready_o(s_arready),
      .in_data_i({s_arlen, s_araddr}),
      .out_valid_o(m_arvalid), .out_ready_i(m_arready), .out_data_o({m_arlen, m_araddr})
  );
  almaif_skid #(.Width(BurstWidth)) aw (
      .clk_i, .rst_i, .in_valid_i(s_awvalid && !decouple_i), .in_ready_o(s_awready),
      .in_data_i({s_awlen, s_awaddr}),
      .out_valid_o(m_awvalid), .out_ready_i(m_awready), .out_data_o({m_awlen, m_awaddr})
  );
  almaif_skid #(.Width(DataWidth / 8 * 9 + 1)) w (
      .clk_i, .rst_i, .in_valid_i(s_wvalid && !decouple_i), .in_ready_o(s_wready),
      .in_data_i({s_wlast, s_wstrb, s_wdata}),
      .out_valid_o(m_wvalid), .out_ready_i(m_wready), .out_data_o({m_wlast, m_wstrb, m_wdata})
  );
  almaif_skid #(.Width(DataWidth + 3)) r (
      .clk_i, .rst_i, .in_valid_i(m_rvalid), .in_ready_o(m_rready), .in_data_i({m_rlast, m_rresp, m_rdata}),
      .out_valid_o(s_rvalid), .out_ready_i(s_rready || decouple_i), .out_data_o({s_rlast, s_rresp, beat})
  );
  almaif_skid #(.Width(2)) b (
      .clk_i, .rst_i, .in_valid_i(m_bvalid), .in_ready_o(m_bready), .in_data_i(m_bresp),
      .out_valid_o(s_bvalid), .out_ready_i(s_bready || decouple_i), .out_data_o(s_bresp)
  );
endmodule
