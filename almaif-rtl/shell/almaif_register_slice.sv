// Puts a skid buffer in each of the five channels of an AXI4 bus, between a manager on s_* and a subordinate
// on m_*.
//
// Timing: it adds one cycle to each channel, keeps the full rate, and leaves no combinational path between
// the two sides.
`include "almaif_axi.svh"

module almaif_register_slice #(
    parameter int DataWidth = 64
) (
    input logic clk_i,
    input logic rst_i,
    `ALMAIF_SUBORDINATE(s, DataWidth),
    `ALMAIF_MANAGER(m, DataWidth)
);
  localparam int BurstWidth = almaif_pkg::AddressWidth + 8;

  almaif_skid #(.Width(BurstWidth)) ar (
      .clk_i, .rst_i, .in_valid_i(s_arvalid), .in_ready_o(s_arready), .in_data_i({s_arlen, s_araddr}),
      .out_valid_o(m_arvalid), .out_ready_i(m_arready), .out_data_o({m_arlen, m_araddr})
  );
  almaif_skid #(.Width(BurstWidth)) aw (
      .clk_i, .rst_i, .in_valid_i(s_awvalid), .in_ready_o(s_awready), .in_data_i({s_awlen, s_awaddr}),
      .out_valid_o(m_awvalid), .out_ready_i(m_awready), .out_data_o({m_awlen, m_awaddr})
  );
  almaif_skid #(.Width(DataWidth / 8 * 9 + 1)) w (
      .clk_i, .rst_i, .in_valid_i(s_wvalid), .in_ready_o(s_wready), .in_data_i({s_wlast, s_wstrb, s_wdata}),
      .out_valid_o(m_wvalid), .out_ready_i(m_wready), .out_data_o({m_wlast, m_wstrb, m_wdata})
  );
  almaif_skid #(.Width(DataWidth + 3)) r (
      .clk_i, .rst_i, .in_valid_i(m_rvalid), .in_ready_o(m_rready), .in_data_i({m_rlast, m_rresp, m_rdata}),
      .out_valid_o(s_rvalid), .out_ready_i(s_rready), .out_data_o({s_rlast, s_rresp, s_rdata})
  );
  almaif_skid #(.Width(2)) b (
      .clk_i, .rst_i, .in_valid_i(m_bvalid), .in_ready_o(m_bready), .in_data_i(m_bresp),
      .out_valid_o(s_bvalid), .out_ready_i(s_bready), .out_data_o(s_bresp)
  );
endmodule
