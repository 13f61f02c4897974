// Serves the write channels of an existing core's AXI4 port with an almaif_writer. A beat of that port has Bytes
// bytes. Its bursts must increment by whole beats, and have the id 0.
//
// Ports:
//   request_*, address_i, length_i      The channel AW.
//   valid_i, ready_o, data_i, strobe_i  The channel W.
//   response_*                          The channel B.
//   is_written_o                        Memory has acknowledged every burst.
//
// Timing: it takes one beat a cycle. The responses come in batches, whenever memory has acknowledged all the
// bursts so far. It stops taking bursts while 128 await theirs.
`include "almaif_engine.svh"

module almaif_axi_writer #(
    parameter int DataWidth = 64,
    parameter int Bytes = 4
) (
    input  logic                                clk_i,
    input  logic                                rst_i,
    input  logic                                request_valid_i,
    output logic                                request_ready_o,
    input  logic [almaif_pkg::AddressWidth-1:0] address_i,
    input  logic [                         7:0] length_i,
    input  logic                                valid_i,
    output logic                                ready_o,
    input  logic [                 Bytes*8-1:0] data_i,
    input  logic [                   Bytes-1:0] strobe_i,
    output logic                                response_valid_o,
    input  logic                                response_ready_i,
    output logic                                is_written_o,
    `ALMAIF_WRITER_PORTS(output, input, 1, DataWidth)
);
  logic [almaif_pkg::AddressWidth-1:0] row_address;
  logic [7:0] row_length;
  // Running counts of the bursts that have been started, that memory has acknowledged, and that have a response.
  logic [7:0] started_q, acknowledged_q, answered_q;
  logic row_valid, row_ready, has_room_q, writer_idle;

  almaif_skid #(.Width(almaif_pkg::AddressWidth + 8)) requests (
      .clk_i, .rst_i, .in_valid_i(request_valid_i), .in_ready_o(request_ready_o), .in_data_i({address_i, length_i}),
      .out_valid_o(row_valid), .out_ready_i(row_ready && has_room_q), .out_data_o({row_address, row_length})
  );
  almaif_row_writer #(.DataWidth(DataWidth), .Size(Bytes), .Lanes(1), .LengthBits(8)) writer (
      .row_valid_i(row_valid && has_room_q), .row_ready_o(row_ready), .row_address_i(row_address),
      .row_length_i(row_length), .idle_o(writer_idle), .*
  );

  assign is_written_o = !row_valid && writer_idle;

  always_ff @(posedge clk_i) begin
    if (row_valid && has_room_q && row_ready) started_q <= started_q + 1'b1;
    if (writer_idle) acknowledged_q <= started_q;
    if (!response_valid_o || response_ready_i) begin
      response_valid_o <= answered_q != acknowledged_q;
      if (answered_q != acknowledged_q) answered_q <= answered_q + 1'b1;
    end
    has_room_q <= 8'(started_q - answered_q) < 8'd127;
    if (rst_i) {started_q, acknowledged_q, answered_q, response_valid_o} <= '0;
  end
endmodule
