// Cuts each strip's output into pieces, each of which takes its first column from one word of the strip's input.
//
// A group is as many output pixels as have their first columns within one word, and at least one. A piece is
// a group, or up to Lanes channels of a pixel that has more.
//
// Ports:
//   channels_i, pixel_step_i   The bytes of a pixel, and those from one window to the next.
//   sources_o                  For each byte of a piece, 6 bits that give its place in that word.
//   size_*, is_last_strip_i    The bytes of each strip's output, and whether it is the slice's last.
//   valid_o, ready_i           The handshake for one piece.
//   address_o, count_o         Its first byte in the strip's input, and its bytes.
//   ends_strip_o, ends_slice_o It is the last of its strip, or of all.
//
// Timing: sources_o is ready Lanes cycles after reset, and no piece comes before. Then one piece in two cycles.
module maxpool_pieces #(
    parameter int Lanes = 1
) (
    input  logic               clk_i,
    input  logic               rst_i,
    input  logic [       14:0] channels_i,
    input  logic [       31:0] pixel_step_i,
    output logic [Lanes*6-1:0] sources_o,
    input  logic               size_valid_i,
    output logic               size_ready_o,
    input  logic [       14:0] size_i,
    input  logic               is_last_strip_i,
    output logic               valid_o,
    input  logic               ready_i,
    output logic [       13:0] address_o,
    output logic [        6:0] count_o,
    output logic               ends_strip_o,
    output logic               ends_slice_o
);
  // Setting up, one lane a cycle: the place of that lane's byte, and of the next pixel's first. Bit 7 of a place
  // stays set once it is beyond any word.
  logic [7:0] place_q, next_pixel_q, step_q;
  logic [6:0] lanes_q;
  logic [14:0] group_size_q;
  logic [13:0] group_step_q, pixels_step_q;
  logic is_set_up_q, ends_pixel;

  loop_counter #(.Bits(15)) channels (
      .clk_i, .start_i(rst_i), .count_i(channels_i), .step_i(1'b1), .is_last_o(ends_pixel)
  );

  always_ff @(posedge clk_i) begin
    step_q <= {pixel_step_i[31:7] != '0, pixel_step_i[6:0]};
    if (!is_set_up_q) begin
      sources_o <= (Lanes * 6)'({place_q[5:0], sources_o} >> 6);
      lanes_q <= lanes_q + 1'b1;
      is_set_up_q <= lanes_q == 7'(Lanes);
      place_q <= ends_pixel ? next_pixel_q : (place_q + 1'b1) | (place_q & 8'h80);
      if (ends_pixel) begin
        next_pixel_q <= (next_pixel_q + step_q) | (next_pixel_q & 8'h80);
        pixels_step_q <= pixels_step_q + pixel_step_i[13:0];
        if (place_q < 8'(Lanes)) {group_size_q, group_step_q} <= {15'(lanes_q), pixels_step_q};
      end
    end
    if (rst_i) begin
      {is_set_up_q, lanes_q, place_q, next_pixel_q} <= {1'b0, 7'd1, 8'd0, step_q};
      {group_size_q, group_step_q, pixels_step_q} <= {channels_i, {2{pixel_step_i[13:0]}}};
    end
  end

  // What is left of the strip and of the group, counting the current piece, and where the next group starts.
  logic [14:0] strip_left_q, group_left_q;
  logic [13:0] next_group_q;
  logic [6:0] whole_count;
  logic is_idle_q, measures_q, ends_group, ends_group_q, ends_strip, is_last_strip_q, takes;

  assign ends_group = group_left_q <= 15'(Lanes);
  assign whole_count = group_left_q >> $clog2(Lanes) == '0 ? group_left_q[6:0] : 7'(Lanes);
  assign ends_strip = strip_left_q[14:7] == '0 && strip_left_q[6:0] <= whole_count;
  assign ends_slice_o = ends_strip_o && is_last_strip_q;
  assign size_ready_o = is_idle_q && is_set_up_q;
  assign takes = valid_o && ready_i;

  always_ff @(posedge clk_i) begin
    if (is_idle_q) begin
      {strip_left_q, group_left_q, is_last_strip_q} <= {size_i, group_size_q, is_last_strip_i};
      {address_o, next_group_q} <= {14'd0, group_step_q};
    end else if (takes) begin
      strip_left_q <= strip_left_q - 15'(count_o);
      group_left_q <= ends_group_q ? group_size_q : group_left_q - 15'(Lanes);
      address_o <= ends_group_q ? next_group_q : address_o + 14'(Lanes);
      if (ends_group_q) next_group_q <= next_group_q + group_step_q;
    end
    {ends_group_q, ends_strip_o} <= {ends_group, ends_strip};
    count_o <= ends_strip ? strip_left_q[6:0] : whole_count;
    is_idle_q <= is_idle_q ? !(size_valid_i && size_ready_o) : takes && ends_strip_o;
    measures_q <= (size_valid_i && size_ready_o) || (takes && !ends_strip_o);
    valid_o <= measures_q || (valid_o && !ready_i);
    if (rst_i) {is_idle_q, measures_q, valid_o} <= 3'b100;
  end
endmodule
