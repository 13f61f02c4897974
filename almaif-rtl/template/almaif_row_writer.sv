// Realigns rows to their addresses, and has an almaif_writer write them. The parameters and row_* are those of
// almaif_row_walker.
//
// Ports:
//   valid_i, ready_o, data_i  The words of all the rows, in order. Each row starts in lane 0 of a new word, and
//                             the lanes after its end are not written.
//   strobe_i                  The bytes of data_i that may be written.
//   idle_o                    Memory has acknowledged every row. It is low from the cycle after one is offered.
//
// Timing: it takes one cycle for each aligned word that a row touches. ready_o and idle_o are registers.
`include "almaif_engine.svh"

module almaif_row_writer #(
    parameter int DataWidth = 64,
    parameter int Size = 4,
    parameter int Lanes = 2,
    parameter int LengthBits = 32,
    parameter int Rows = 32
) (
    input  logic                                clk_i,
    input  logic                                rst_i,
    input  logic                                row_valid_i,
    output logic                                row_ready_o,
    input  logic [almaif_pkg::AddressWidth-1:0] row_address_i,
    input  logic [              LengthBits-1:0] row_length_i,
    input  logic                                valid_i,
    output logic                                ready_o,
    input  logic [            Lanes*Size*8-1:0] data_i,
    input  logic [              Lanes*Size-1:0] strobe_i,
    output logic                                idle_o,
    `ALMAIF_WRITER_PORTS(output, input, 1, DataWidth)
);
  localparam int AddressWidth = almaif_pkg::AddressWidth;
  localparam int WordBytes = Lanes * Size;
  localparam logic [5:0] LastLane = 6'(Lanes - 1);

  logic [AddressWidth-1:0] request_first, request_last;
  // The next word, and the last two. An aligned word ends in the current one.
  logic [WordBytes*8-1:0] word, current_q, previous_q, aligned;
  logic [WordBytes-1:0] strobe, current_strobe_q, previous_strobe_q, aligned_strobe, masked_strobe;
  // The lanes of an aligned word that belong to the row.
  logic [Lanes-1:0] lanes_q, aligned_lanes;
  logic [5:0] position, position_q, aligned_position, first_lane, last_lane, amount_q;
  // The rows that have been taken and have not reached the engine.
  logic [$clog2(Rows)+1:0] pending_q;
  logic request_valid, request_ready, has_word, has_place, takes_word, ends_beat, is_first, is_last, spills;
  logic has_current_q, ends_beat_q, aligned_valid, aligned_ends_beat, enters, leaves, unused_valid;

  almaif_row_walker #(.DataWidth(DataWidth), .Size(Size), .Lanes(Lanes), .LengthBits(LengthBits), .Rows(Rows)) walker (
      .request_valid_o(request_valid), .request_ready_i(request_ready), .request_first_o(request_first),
      .request_last_o(request_last), .valid_o(has_place), .ready_i(write_has_room && (has_word || !takes_word)),
      .position_o(position), .ends_beat_o(ends_beat), .is_first_o(is_first), .is_last_o(is_last),
      .first_lane_o(first_lane), .last_lane_o(last_lane), .spills_o(spills), .*
  );
  // The engine holds on to a request until its data has come, so the requests queue up here.
  almaif_block_fifo #(.Width(2 * AddressWidth), .Depth(Rows)) requests (
      .clk_i, .rst_i, .in_valid_i(request_valid), .in_ready_o(request_ready), .in_data_i({request_first, request_last}),
      .out_valid_o(write_request_valid), .out_ready_i(write_request_ready), .out_data_o({write_first, write_last})
  );
  almaif_skid #(.Width(WordBytes * 9)) skid (
      .clk_i, .rst_i, .in_valid_i(valid_i), .in_ready_o(ready_o), .in_data_i({strobe_i, data_i}),
      .out_valid_o(has_word), .out_ready_i(write_has_room && has_place && takes_word), .out_data_o({strobe, word})
  );
  almaif_funnel #(.Lanes(Lanes), .Bits(Size * 8), .TagBits(7)) data_funnel (
      .clk_i, .rst_i, .step_i(1'b1), .valid_i(has_current_q), .data_i({current_q, previous_q} >> Size * 8),
      .amount_i(amount_q), .tag_i({ends_beat_q, position_q}), .valid_o(aligned_valid), .data_o(aligned),
      .tag_o({aligned_ends_beat, aligned_position})
  );
  almaif_funnel #(.Lanes(Lanes), .Bits(Size), .TagBits(Lanes)) strobe_funnel (
      .clk_i, .rst_i, .step_i(1'b1), .valid_i(has_current_q), .data_i({current_strobe_q, previous_strobe_q} >> Size),
      .amount_i(amount_q), .tag_i(lanes_q), .valid_o(unused_valid), .data_o(aligned_strobe), .tag_o(aligned_lanes)
  );
  almaif_packer #(.DataWidth(DataWidth), .WordBytes(WordBytes)) packer (
      .valid_i(aligned_valid), .position_i(aligned_position), .ends_beat_i(aligned_ends_beat), .data_i(aligned),
      .strobe_i(masked_strobe), .*
  );

  // If a row spills, its last aligned word only holds the rest of the word before.
  assign takes_word = !(is_last && spills);
  assign enters = row_valid_i && row_ready_o;
  assign leaves = write_request_valid && write_request_ready;
  always_comb for (int i = 0; i < WordBytes; i++) masked_strobe[i] = aligned_strobe[i] && aligned_lanes[i/Size];

  always_ff @(posedge clk_i) begin
    has_current_q <= write_has_room && has_place && (has_word || !takes_word);
    if (write_has_room && has_place && (has_word || !takes_word)) begin
      {current_q, previous_q} <= {word, current_q};
      {current_strobe_q, previous_strobe_q} <= {strobe, current_strobe_q};
      amount_q <= ~first_lane & LastLane;
      lanes_q <= {Lanes{1'b1}} << (is_first ? first_lane : '0) & {Lanes{1'b1}} >> (is_last ? ~last_lane & LastLane : '0);
      {position_q, ends_beat_q} <= {position, ends_beat};
    end
    if (enters != leaves) pending_q <= pending_q + {{($clog2(Rows) + 1) {leaves}}, 1'b1};
    idle_o <= !row_valid_i && pending_q == '0 && write_idle;
    if (rst_i) {has_current_q, pending_q} <= '0;
  end
endmodule
