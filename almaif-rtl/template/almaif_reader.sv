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
    output logic                                is_quiet_o,
    output logic                                error_o,
    `ALMAIF_READ_PORTS(m, output, input, 1, 1, 1, DataWidth)
);
  localparam int Depth = 256;

  // Beats that have been asked for and have not left the queue; bursts that have not all arrived.
  logic [8:0] claimed_q;
  logic [3:0] bursts_q;
  logic has_burst, is_asked, is_asking_q, unused_over, unused_room;

  almaif_bursts #(.DataWidth(DataWidth)) bursts (
      .clk_i, .run_i, .hold_i(is_asking_q), .base_i, .first_i, .last_i, .valid_o(has_burst),
      .taken_i(is_asked), .address_o(m_araddr), .length_o(m_arlen), .is_over_o(unused_over)
  );
  almaif_fifo #(.Width(DataWidth), .Depth(Depth)) queue (
      .clk_i, .rst_i(!run_i), .in_valid_i(m_rvalid), .in_ready_o(unused_room), .in_data_i(m_rdata),
      .out_valid_o(valid_o), .out_ready_i(ready_i), .out_data_o(data_o)
  );

  assign m_arvalid = is_asking_q || (run_i && has_burst && claimed_q <= 9'(Depth - 64));
  assign is_asked = m_arvalid && m_arready;
  assign m_rready = 1'b1;
  assign is_quiet_o = !m_arvalid && bursts_q == '0;
  assign error_o = m_rvalid && m_rresp != '0;

  always_ff @(posedge clk_i) begin
    is_asking_q <= m_arvalid && !m_arready && !rst_i;
    claimed_q <= claimed_q + (is_asked ? 9'(m_arlen) + 9'd1 : '0) - 9'(valid_o && ready_i);
    bursts_q <= bursts_q + 4'(is_asked) - 4'(m_rvalid && m_rlast);
    if (!run_i) claimed_q <= '0;
    if (rst_i) bursts_q <= '0;
  end
endmodule
