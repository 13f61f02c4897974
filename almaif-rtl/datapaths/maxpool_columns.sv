// Takes the maximum over the columns of each window in a strip, and packs the results into words.
//
// For each piece of the output (see maxpool_pieces), it reads one unaligned word of the strip for each column
// of the window, takes the maximum of those words, and picks the piece's bytes from that.
//
// Ports:
//   write_i, write_address_i, data_i  The write port of the RAM for two strips.
//   size_*, is_last_strip_i           See maxpool_pieces.
//   can_read_i, half_i, read_o        The reader's side of double_buffer.
//   out_*                             The output's words. The last may be partly undefined.
//   done_o                            The slice's last word has been taken.
//
// Timing: one column of a piece in each cycle.
module maxpool_columns #(
    parameter int Lanes = 1,
    parameter int Bits  = 14
) (
    input  logic               clk_i,
    input  logic               rst_i,
    input  logic [       14:0] channels_i,
    input  logic [       31:0] pixel_step_i,
    input  logic [        8:0] window_columns_i,
    input  logic               write_i,
    input  logic [     Bits:0] write_address_i,
    input  logic [Lanes*8-1:0] data_i,
    input  logic               size_valid_i,
    output logic               size_ready_o,
    input  logic [       14:0] size_i,
    input  logic               is_last_strip_i,
    input  logic               can_read_i,
    input  logic               half_i,
    output logic               read_o,
    output logic               out_valid_o,
    input  logic               out_ready_i,
    output logic [Lanes*8-1:0] out_data_o,
    output logic               done_o
);
  localparam int LaneBits = $clog2(Lanes);

  logic [Lanes*6-1:0] sources;
  logic [13:0] piece_address, address_q;
  logic [6:0] piece_count, count_q, filled;
  logic [5:0] fill_q;
  logic has_piece, takes_piece, piece_ends_strip, piece_ends_slice, has_room, is_empty;
  logic is_active_q, is_first_column_q, is_last_column, ends_strip_q, ends_slice_q, ends_piece, completes;
  // The slice ends with a piece of Lanes - 1 undefined bytes, which completes a word that has been begun.
  logic flushes_q, has_flushed_q;

  maxpool_pieces #(.Lanes(Lanes)) pieces (
      .clk_i, .rst_i, .channels_i, .pixel_step_i, .sources_o(sources), .size_valid_i, .size_ready_o, .size_i,
      .is_last_strip_i, .valid_o(has_piece), .ready_i(takes_piece), .address_o(piece_address), .count_o(piece_count),
      .ends_strip_o(piece_ends_strip), .ends_slice_o(piece_ends_slice)
  );
  loop_counter #(.Bits(9)) columns (
      .clk_i, .start_i(rst_i), .count_i(window_columns_i), .step_i(is_active_q), .is_last_o(is_last_column)
  );

  assign read_o = is_active_q && is_last_column && ends_strip_q;
  assign takes_piece = can_read_i && has_room && (!is_active_q || (is_last_column && !ends_strip_q));
  assign ends_piece = (is_active_q && is_last_column) || flushes_q;
  assign filled = 7'(fill_q) + count_q;
  assign completes = filled[LaneBits];

  always_ff @(posedge clk_i) begin
    if (!is_active_q || is_last_column) begin
      is_active_q <= has_piece && takes_piece;
      {address_q, ends_strip_q, ends_slice_q} <= {piece_address, piece_ends_strip, piece_ends_slice};
      count_q <= is_active_q && ends_slice_q ? 7'(Lanes - 1) : piece_count;
      is_first_column_q <= 1'b1;
    end else begin
      address_q <= address_q + channels_i[13:0];
      is_first_column_q <= 1'b0;
    end
    if (ends_piece) fill_q <= filled[5:0] & 6'(Lanes - 1);
    flushes_q <= is_active_q && is_last_column && ends_slice_q;
    if (flushes_q) has_flushed_q <= 1'b1;
    done_o <= has_flushed_q && is_empty;
    if (rst_i) {is_active_q, fill_q, flushes_q, has_flushed_q, done_o} <= '0;
  end

  // The RAM has a bank for even words and one for odd words, so that it can give two neighbours at once.
  logic [Bits-1:0] even_address_q, odd_address_q;
  logic [Lanes*8-1:0] even, odd, merged_q, word, best_q, piece_q, packed_word;
  logic [6:0] place;
  logic [5:0] places_q, fill;
  logic is_first_column, has_result, result_completes, has_word;

  block_ram #(.Width(Lanes * 8), .Bits(Bits)) even_ram (
      .clk_i, .write_i(write_i && !write_address_i[0]), .write_address_i(write_address_i[Bits:1]), .data_i,
      .read_address_i(even_address_q), .data_o(even)
  );
  block_ram #(.Width(Lanes * 8), .Bits(Bits)) odd_ram (
      .clk_i, .write_i(write_i && write_address_i[0]), .write_address_i(write_address_i[Bits:1]), .data_i,
      .read_address_i(odd_address_q), .data_o(odd)
  );
  almaif_delay #(.Width(7), .Stages(3)) place_delay (
      .clk_i, .step_i(1'b1), .data_i({address_q[LaneBits], address_q[5:0] & 6'(Lanes - 1)}), .data_o(place)
  );
  byte_rotator #(.Lanes(Lanes)) rotator (.clk_i, .places_i(places_q), .data_i(merged_q), .data_o(word));
  almaif_delay #(.Width(1), .Stages(6)) first_delay (
      .clk_i, .step_i(1'b1), .data_i(is_first_column_q), .data_o(is_first_column)
  );

  always_ff @(posedge clk_i) begin
    odd_address_q <= {half_i, address_q[13:LaneBits+1]};
    even_address_q <= {half_i, address_q[13:LaneBits+1] + (Bits - 1)'(address_q[LaneBits])};
    places_q <= place[5:0];
    for (int i = 0; i < Lanes; i++) begin
      // The bytes before the address come from the next word.
      merged_q[i*8+:8] <= (6'(i) < place[5:0]) != place[6] ? odd[i*8+:8] : even[i*8+:8];
      if (is_first_column || $signed(word[i*8+:8]) > $signed(best_q[i*8+:8])) best_q[i*8+:8] <= word[i*8+:8];
      piece_q[i*8+:8] <= 8'(best_q >> {sources[i*6+:6] & 6'(Lanes - 1), 3'b0});
    end
  end

  valid_delay #(.Stages(8)) result_delay (.clk_i, .rst_i, .valid_i(ends_piece), .valid_o(has_result));
  almaif_delay #(.Width(7), .Stages(8)) fill_delay (
      .clk_i, .step_i(1'b1), .data_i({fill_q, completes}), .data_o({fill, result_completes})
  );
  byte_packer #(.Lanes(Lanes)) packer (
      .clk_i, .rst_i, .valid_i(has_result), .data_i(piece_q), .fill_i(fill), .completes_i(result_completes),
      .valid_o(has_word), .data_o(packed_word)
  );
  credit_fifo #(.Width(Lanes * 8), .Depth(32)) results (
      .clk_i, .rst_i, .has_room_o(has_room), .reserve_i(ends_piece && completes), .in_valid_i(has_word),
      .in_data_i(packed_word), .out_valid_o, .out_ready_i, .out_data_o, .is_empty_o(is_empty)
  );
endmodule
