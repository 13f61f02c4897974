// Reads a range of beats into a stream. It asks only for what its queue has room for, so it never
// holds up the bus. When run_i falls it asks for no more, and drops what still arrives.
`include "almaif_axi.svh"

module almaif_reader #(
    parameter int DataWidth = 64
) (
    input  logic                                clk_i,
    input  logic                                rst_i,
    input  logic                                run_i,
    input  logic [almaif_pkg::AddressWidth-1:0] base_i,
    input  logic [                        31:0] first_i,
    input  logic [                        31:0] last_i,
    output logic                                valid_o,
    input  logic                                ready_i,
    output logic [               DataWidth-1:0] data_o,
    output logic                                idle_o,
    output logic                                error_o,
    `ALMAIF_READ_PORTS(m, output, input, 1, 1, 1, DataWidth)
);
  localparam int Depth = 256;

  // Beats that have been asked for and have not left the queue; bursts that have not all arrived.
  logic [8:0] reserved_q;
  logic [3:0] outstanding_q;
  logic burst_valid, ar_handshake, ar_pending_q, unused_done, unused_ready;

  almaif_burst_generator #(.DataWidth(DataWidth)) bursts (
      .clk_i, .run_i, .pending_i(ar_pending_q), .base_i, .first_i, .last_i, .valid_o(burst_valid),
      .accepted_i(ar_handshake), .address_o(m_araddr), .length_o(m_arlen), .done_o(unused_done)
  );
  almaif_fifo #(.Width(DataWidth), .Depth(Depth)) fifo (
      .clk_i, .rst_i(!run_i), .in_valid_i(m_rvalid), .in_ready_o(unused_ready), .in_data_i(m_rdata),
      .out_valid_o(valid_o), .out_ready_i(ready_i), .out_data_o(data_o)
  );

  assign m_arvalid = ar_pending_q || (run_i && burst_valid && reserved_q <= 9'(Depth - 64));
  assign ar_handshake = m_arvalid && m_arready;
  assign m_rready = 1'b1;
  assign idle_o = !m_arvalid && outstanding_q == '0;
  assign error_o = m_rvalid && m_rresp != '0;

  always_ff @(posedge clk_i) begin
    ar_pending_q <= m_arvalid && !m_arready && !rst_i;
    reserved_q <= reserved_q + (ar_handshake ? 9'(m_arlen) + 9'd1 : '0) - 9'(valid_o && ready_i);
    outstanding_q <= outstanding_q + 4'(ar_handshake) - 4'(m_rvalid && m_rlast);
    if (!run_i) reserved_q <= '0;
    if (rst_i) outstanding_q <= '0;
  end
endmodule
