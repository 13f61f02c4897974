// Writes the lines that a cache evicts to board memory, in bursts. A burst begins only when all its data
// is in the queue, so it never holds up the bus.
`include "almaif_axi.svh"

module almaif_line_writer #(
    parameter int DataWidth = 512,
    parameter int Granule = 4,
    parameter int LineAddressBits = 34
) (
    input  logic                           clk_i,
    input  logic                           rst_i,
    // A line may be given in the cycle after one with has_room_o.
    output logic                           has_room_o,
    input  logic                           valid_i,
    input  logic [    LineAddressBits-1:0] line_i,
    input  logic [          DataWidth-1:0] data_i,
    input  logic [DataWidth/8/Granule-1:0] strobe_i,
    // Counts the lines that memory has acknowledged.
    output logic [                    9:0] acknowledged_o,
    output logic                           is_drained_o,
    output logic                           error_o,
    `ALMAIF_WRITE_PORTS(m, output, input, 1, 1, 1, DataWidth)
);
  localparam int Depth = 256;
  localparam int Granules = DataWidth / 8 / Granule;

  logic [LineAddressBits-1:0] line_q, built_line, burst_line;
  logic [DataWidth+Granules-1:0] beat_in_q;
  logic [Granules-1:0] strobe;
  logic [9:0] given_q;
  logic [3:0] built_length, burst_length, answered_length, beat_q;
  logic is_built, has_burst, has_data, address_sent_q, data_sent_q, address_sent, data_sent;
  logic valid_q, was_drained_q;
  // Fewer than Depth lines are outstanding, so no queue can be full.
  logic [3:0] unused_ready;

  almaif_buffered_fifo #(.Width(DataWidth + Granules), .Depth(Depth)) beats (
      .clk_i, .rst_i, .in_valid_i(valid_q), .in_ready_o(unused_ready[0]), .in_data_i(beat_in_q),
      .out_valid_o(has_data), .out_ready_i(m_wvalid && m_wready), .out_data_o({strobe, m_wdata})
  );
  almaif_burst_builder #(.LineAddressBits(LineAddressBits), .Patience(15)) builder (
      .clk_i, .rst_i, .in_valid_i(valid_q), .in_ready_o(unused_ready[1]), .line_i(line_q),
      .out_valid_o(is_built), .out_ready_i(1'b1), .first_line_o(built_line), .length_o(built_length)
  );
  almaif_buffered_fifo #(.Width(LineAddressBits + 4), .Depth(Depth)) bursts (
      .clk_i, .rst_i, .in_valid_i(is_built), .in_ready_o(unused_ready[2]),
      .in_data_i({built_line, built_length}), .out_valid_o(has_burst),
      .out_ready_i(address_sent && data_sent), .out_data_o({burst_line, burst_length})
  );
  almaif_buffered_fifo #(.Width(4), .Depth(Depth)) unanswered (
      .clk_i, .rst_i, .in_valid_i(m_awvalid && m_awready), .in_ready_o(unused_ready[3]),
      .in_data_i(burst_length), .out_valid_o(m_bready), .out_ready_i(m_bvalid), .out_data_o(answered_length)
  );

  assign m_awvalid = has_burst && !address_sent_q;
  assign m_awaddr = {burst_line, {$clog2(DataWidth / 8) {1'b0}}};
  assign m_awlen = 8'(burst_length);
  assign m_wvalid = has_burst && has_data && !data_sent_q;
  assign m_wlast = beat_q == burst_length;
  for (genvar granule = 0; granule < Granules; granule++) begin : g_strobe
    assign m_wstrb[granule*Granule+:Granule] = {Granule{strobe[granule]}};
  end
  assign address_sent = address_sent_q || (m_awvalid && m_awready);
  assign data_sent = data_sent_q || (m_wvalid && m_wready && m_wlast);

  assign is_drained_o = was_drained_q && !valid_i;
  assign error_o = m_bvalid && m_bresp != '0;

  always_ff @(posedge clk_i) begin
    valid_q <= valid_i && !rst_i;
    line_q <= line_i;
    beat_in_q <= {strobe_i, data_i};
    has_room_o <= given_q - acknowledged_o < 10'(Depth - 3);
    was_drained_q <= given_q == acknowledged_o && !valid_i;
    if (valid_i) given_q <= given_q + 1'b1;
    if (m_bvalid && m_bready) acknowledged_o <= acknowledged_o + 10'(answered_length) + 1'b1;
    if (m_wvalid && m_wready) beat_q <= m_wlast ? '0 : beat_q + 1'b1;
    address_sent_q <= address_sent && !data_sent;
    data_sent_q <= data_sent && !address_sent;
    if (rst_i) begin
      given_q <= '0;
      acknowledged_o <= '0;
      beat_q <= '0;
      address_sent_q <= 1'b0;
      data_sent_q <= 1'b0;
    end
  end
endmodule
