// Turns each row into a request for a DMA engine, and then walks through the aligned words that the row touches.
// A word has Lanes elements of Size bytes. A row may start at any element.
//
// Parameters:
//   LengthBits  The width of a row's length.
//   Rows        How many rows may have been requested and not yet walked, a power of two.
//
// Ports:
//   row_*        A row: its address, and its number of elements less one.
//   request_*    The engine's request: the addresses of the row's first and last element.
//   valid_o, ready_i  The handshake for one aligned word, which the other outputs describe:
//   position_o   Its number within its beat. ends_beat_o says that the row has no further word in that beat.
//   is_first_o, is_last_o  It is the row's first word, or its last.
//   first_lane_o, last_lane_o  The lanes of the row's first and last element in their aligned words.
//   spills_o     The row touches one word more than it would if it started in lane 0.
//
// Timing: it takes one row a cycle, and gives one word a cycle. All the outputs about a word are registers.
module almaif_row_walker #(
    parameter int DataWidth = 64,
    parameter int Size = 4,
    parameter int Lanes = 2,
    parameter int LengthBits = 32,
    parameter int Rows = 4
) (
    input  logic                                clk_i,
    input  logic                                rst_i,
    input  logic                                row_valid_i,
    output logic                                row_ready_o,
    input  logic [almaif_pkg::AddressWidth-1:0] row_address_i,
    input  logic [              LengthBits-1:0] row_length_i,
    output logic                                request_valid_o,
    input  logic                                request_ready_i,
    output logic [almaif_pkg::AddressWidth-1:0] request_first_o,
    output logic [almaif_pkg::AddressWidth-1:0] request_last_o,
    output logic                                valid_o,
    input  logic                                ready_i,
    output logic [                         5:0] position_o,
    output logic                                ends_beat_o,
    output logic                                is_first_o,
    output logic                                is_last_o,
    output logic [                         5:0] first_lane_o,
    output logic [                         5:0] last_lane_o,
    output logic                                spills_o
);
  localparam int AddressWidth = almaif_pkg::AddressWidth;
  localparam int SizeBits = $clog2(Size);
  localparam int LaneBits = $clog2(Lanes);
  localparam logic [5:0] LastLane = 6'(Lanes - 1);
  localparam logic [5:0] LastPosition = 6'(DataWidth / 8 / Size / Lanes - 1);

  // The row's last element, counted from lane 0 of its first word.
  logic [LengthBits:0] span_q, span;
  // The words of the row that follow the current one.
  logic [LengthBits-LaneBits:0] remaining_q;
  logic [5:0] row_lane, address, first_lane, last_lane, position;
  logic has_row_q, queue_ready, has_next, is_one_word, is_free, is_last;

  almaif_block_fifo #(.Width(LengthBits + 8), .Depth(Rows)) queue (
      .clk_i, .rst_i, .in_valid_i(has_row_q && request_ready_i), .in_ready_o(queue_ready),
      .in_data_i({span_q >> LaneBits == '0, span_q, request_first_o[5:0]}), .out_valid_o(has_next),
      .out_ready_i(!valid_o || (ready_i && is_last_o)), .out_data_o({is_one_word, span, address})
  );

  assign row_lane = row_address_i[5:0] >> SizeBits & LastLane;
  assign request_valid_o = has_row_q && queue_ready;
  assign row_ready_o = !has_row_q || (request_ready_i && queue_ready);

  always_ff @(posedge clk_i) begin
    if (row_ready_o) begin
      has_row_q <= row_valid_i;
      request_first_o <= row_address_i;
      request_last_o <= row_address_i + (AddressWidth'(row_length_i) << SizeBits);
      span_q <= {1'b0, row_length_i} + (LengthBits + 1)'(row_lane);
    end
    if (rst_i) has_row_q <= 1'b0;
  end

  assign is_free = !valid_o || is_last_o;
  assign first_lane = address >> SizeBits & LastLane;
  assign last_lane = span[5:0] & LastLane;
  assign position = (is_free ? address >> (SizeBits + LaneBits) : position_o + 1'b1) & LastPosition;
  assign is_last = is_free ? is_one_word : remaining_q == 1;

  always_ff @(posedge clk_i) begin
    if (!valid_o || ready_i) begin
      remaining_q <= is_free ? span[LengthBits:LaneBits] : remaining_q - 1'b1;
      position_o <= position;
      ends_beat_o <= is_last || position == LastPosition;
      is_first_o <= is_free;
      is_last_o <= is_last;
      if (is_free) begin
        valid_o <= has_next;
        first_lane_o <= first_lane;
        last_lane_o <= last_lane;
        spills_o <= last_lane < first_lane;
      end
    end
    if (rst_i) valid_o <= 1'b0;
  end
endmodule
