// Writes a stream to a range of beats. A burst begins only when all of it is in the queue, so it never
// holds up the bus, and can be finished when run_i falls.
`include "almaif_axi.svh"

module almaif_writer #(
    parameter int DataWidth = 64
) (
    input  logic                                clk_i,
    input  logic                                rst_i,
    input  logic                                run_i,
    input  logic [almaif_pkg::AddressWidth-1:0] base_i,
    input  logic [                        31:0] first_i,
    input  logic [                        31:0] last_i,
    input  logic                                valid_i,
    output logic                                ready_o,
    input  logic [               DataWidth-1:0] data_i,
    input  logic [             DataWidth/8-1:0] strobe_i,
    // Set once memory has acknowledged all that was begun and, with run_i, the whole range.
    output logic                                is_quiet_o,
    output logic                                error_o,
    `ALMAIF_WRITE_PORTS(m, output, input, 1, 1, 1, DataWidth)
);
  // Beats in the queue that belong to no burst yet; beats after this one; unacknowledged bursts.
  logic [8:0] unclaimed_q;
  logic [7:0] left_q;
  logic [4:0] bursts_q;
  logic has_burst, has_data, is_over, begins, is_asking_q, is_sending_q;

  almaif_bursts #(.DataWidth(DataWidth)) bursts (
      .clk_i, .run_i, .hold_i(is_asking_q), .base_i, .first_i, .last_i, .valid_o(has_burst),
      .taken_i(m_awvalid && m_awready), .address_o(m_awaddr), .length_o(m_awlen), .is_over_o(is_over)
  );
  almaif_fifo #(.Width(DataWidth / 8 * 9), .Depth(256)) queue (
      .clk_i, .rst_i(!run_i && !is_sending_q),
      .in_valid_i(valid_i), .in_ready_o(ready_o), .in_data_i({strobe_i, data_i}),
      .out_valid_o(has_data), .out_ready_i(is_sending_q && m_wready), .out_data_o({m_wstrb, m_wdata})
  );

  assign begins = run_i && has_burst && unclaimed_q > 9'(m_awlen) && !is_asking_q && !is_sending_q
      && !bursts_q[4];
  assign m_awvalid = begins || is_asking_q;
  assign m_wvalid = is_sending_q && has_data;
  assign m_wlast = left_q == '0;
  assign m_bready = 1'b1;
  assign is_quiet_o = bursts_q == '0 && (is_over || !run_i);
  assign error_o = m_bvalid && m_bresp != '0;

  always_ff @(posedge clk_i) begin
    is_asking_q <= m_awvalid && !m_awready;
    unclaimed_q <= unclaimed_q + 9'(valid_i && ready_o) + (begins ? ~(9'(m_awlen)) : '0);
    bursts_q <= bursts_q + 5'(begins) - 5'(m_bvalid);
    if (begins) begin
      is_sending_q <= 1'b1;
      left_q <= m_awlen;
    end else if (m_wvalid && m_wready) begin
      is_sending_q <= !m_wlast;
      left_q <= left_q - 1'b1;
    end
    if (!run_i) unclaimed_q <= '0;
    if (rst_i) {is_asking_q, is_sending_q, bursts_q} <= '0;
  end
endmodule
