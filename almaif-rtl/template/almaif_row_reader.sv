// Has an almaif_reader read rows, and realigns them: each row starts in lane 0 of a new word, and the lanes
// after its end are zero. The parameters and row_* are those of almaif_row_walker.
//
// Ports:
//   valid_o, ready_i, data_o  The words of all the rows, in order.
//   is_last_o                 The word is the last of its row.
//
// Timing: it takes one cycle for each aligned word that a row touches. The outputs are registers.
`include "almaif_engine.svh"

module almaif_row_reader #(
    parameter int DataWidth = 64,
    parameter int Size = 4,
    parameter int Lanes = 2,
    parameter int LengthBits = 32,
    parameter int Rows = 128
) (
    input  logic                                clk_i,
    input  logic                                rst_i,
    input  logic                                row_valid_i,
    output logic                                row_ready_o,
    input  logic [almaif_pkg::AddressWidth-1:0] row_address_i,
    input  logic [              LengthBits-1:0] row_length_i,
    output logic                                valid_o,
    input  logic                                ready_i,
    output logic [            Lanes*Size*8-1:0] data_o,
    output logic                                is_last_o,
    `ALMAIF_READER_PORTS(output, input, 1, DataWidth)
);
  localparam int WordBits = Lanes * Size * 8;

  // Two consecutive aligned words. A realigned word starts in the low one.
  logic [WordBits-1:0] high_q, low_q, realigned, masked;
  // The tail is the lane of a row's last element after realignment.
  logic [5:0] position, first_lane, last_lane, high_first_lane_q, low_first_lane_q, high_tail_q, low_tail_q, tail;
  logic word_valid, ends_beat, is_last, spills, has_high_q, has_low_q, high_is_last_q, low_is_last_q;
  logic high_spills_q, low_spills_q, ends_row, realigned_valid, realigned_is_last, step, unused_first;

  almaif_row_walker #(.DataWidth(DataWidth), .Size(Size), .Lanes(Lanes), .LengthBits(LengthBits), .Rows(Rows)) walker (
      .request_valid_o(read_request_valid), .request_ready_i(read_request_ready), .request_first_o(read_first),
      .request_last_o(read_last), .valid_o(word_valid), .ready_i(step && read_valid), .position_o(position),
      .ends_beat_o(ends_beat), .is_first_o(unused_first), .is_last_o(is_last), .first_lane_o(first_lane),
      .last_lane_o(last_lane), .spills_o(spills), .*
  );
  // If a row spills, its last aligned word only completes the word before.
  almaif_funnel #(.Lanes(Lanes), .Bits(Size * 8), .TagBits(7)) funnel (
      .clk_i, .rst_i, .step_i(step), .valid_i(has_low_q && (low_is_last_q ? !low_spills_q : has_high_q)),
      .data_i({high_q, low_q}), .amount_i(low_first_lane_q), .tag_i({ends_row, ends_row ? low_tail_q : 6'(Lanes - 1)}),
      .valid_o(realigned_valid), .data_o(realigned), .tag_o({realigned_is_last, tail})
  );
  almaif_skid #(.Width(WordBits + 1)) skid (
      .clk_i, .rst_i, .in_valid_i(realigned_valid), .in_ready_o(step), .in_data_i({realigned_is_last, masked}),
      .out_valid_o(valid_o), .out_ready_i(ready_i), .out_data_o({is_last_o, data_o})
  );

  assign read_ready = step && word_valid && ends_beat;
  assign ends_row = low_is_last_q || (high_is_last_q && high_spills_q);
  always_comb begin
    masked = realigned;
    for (int lane = 1; lane < Lanes; lane++) if (6'(lane) > tail) masked[lane*Size*8+:Size*8] = '0;
  end

  always_ff @(posedge clk_i) begin
    if (step) has_high_q <= word_valid && read_valid;
    if (step && read_valid) begin
      high_q <= read_data[position*WordBits+:WordBits];
      high_tail_q <= last_lane - first_lane & 6'(Lanes - 1);
      {high_first_lane_q, high_is_last_q, high_spills_q} <= {first_lane, is_last, spills};
    end
    if (step && (has_high_q || low_is_last_q)) has_low_q <= has_high_q;
    if (step && has_high_q) begin
      low_q <= high_q;
      {low_first_lane_q, low_tail_q} <= {high_first_lane_q, high_tail_q};
      {low_is_last_q, low_spills_q} <= {high_is_last_q, high_spills_q};
    end
    if (rst_i) {has_high_q, has_low_q} <= '0;
  end
endmodule
