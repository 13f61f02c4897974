// Chooses the next block of a convolutional layer's output channels, and requests each channel's weights.
//
// The channels are dealt out to Filters filters in turn, and each round of those is a group. A block ends
// with the layer's last channel, after 64 groups, or when the filters have no room for another group.
//
// Ports:
//   start_i                         Starts a block, at the channel after the previous block's last.
//   channels_left_i                 The channels from there on.
//   window_size_i, window_words_i   The bytes of a channel's weights in memory, and the words that they take in RAM.
//   valid_o, ready_i, offset_o      The request for one channel's weights.
//   done_o                          High for one cycle after the last request.
//   channels_o                      The channels that have been requested.
module conv_layer_block #(
    parameter int Filters = 1,
    parameter int Bits = 9
) (
    input  logic          clk_i,
    input  logic          rst_i,
    input  logic          start_i,
    input  logic [  31:0] channels_left_i,
    input  logic [  31:0] window_size_i,
    input  logic [Bits:0] window_words_i,
    output logic          valid_o,
    input  logic          ready_i,
    output logic [  31:0] offset_o,
    output logic          done_o,
    output logic [  10:0] channels_o
);
  // The words that would be left in each filter after one more group. It is negative if that does not fit.
  logic [Bits+1:0] spare_q;
  logic was_taken_q, has_counted_q, ends_group, is_last_channel, ends_layer_q, ends_block;

  loop_counter layer_channels (
      .clk_i, .start_i, .count_i(channels_left_i), .step_i(was_taken_q), .is_last_o(is_last_channel)
  );

  assign ends_group = (channels_o & 11'(Filters - 1)) == '0;
  assign ends_block = ends_layer_q || (ends_group && spare_q[Bits+1]) || channels_o[$clog2(64*Filters)];

  always_ff @(posedge clk_i) begin
    was_taken_q <= valid_o && ready_i;
    has_counted_q <= was_taken_q;
    if (was_taken_q) begin
      offset_o <= offset_o + window_size_i;
      channels_o <= channels_o + 1'b1;
      ends_layer_q <= is_last_channel;
      // This channel is the first of its group.
      if (ends_group) spare_q <= spare_q - {1'b0, window_words_i};
    end
    if (start_i) begin
      channels_o <= '0;
      spare_q <= (Bits + 2)'(2 ** Bits) - {1'b0, window_words_i};
    end
    valid_o <= start_i || (has_counted_q && !ends_block) || (valid_o && !ready_i);
    done_o <= has_counted_q && ends_block;
    if (rst_i) {offset_o, valid_o, was_taken_q, has_counted_q, done_o} <= '0;
  end
endmodule
