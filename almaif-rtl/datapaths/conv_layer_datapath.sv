// pocl.dnn.conv2d.relu.i8: a convolutional layer, on pictures whose channels are interleaved.
//
// It works on a block of output channels at a time: as many as have room for their weights in RAM. For each
// block it loads the weights and the channels' parameters, and then goes through the slice's pixels. Each
// pixel's window is read from memory once, and used for every channel of the block.
//
// Timing: Filters * Lanes multiply-adds a cycle, where Filters is a quarter of Lanes. Each row of a window
// starts a new word.
module conv_layer_datapath #(
    parameter int Lanes = 1,
    parameter int DataWidth = 64,
    // The bits in a word of biases, scales or shifts.
    localparam int Params = Lanes * 32 < DataWidth ? Lanes * 32 : DataWidth
) (
    input  logic               clk_i,
    input  logic               rst_i,
    input  logic [       31:0] first_i,
    input  logic [       31:0] last_i,
    input  logic [       31:0] width_i,
    input  logic [       31:0] height_i,
    input  logic [       31:0] window_size_y_i,
    input  logic [       31:0] window_row_i,
    input  logic [       31:0] input_pitch_i,
    input  logic [       31:0] input_pixel_step_i,
    input  logic [       31:0] input_row_step_i,
    input  logic [       31:0] output_pitch_i,
    input  logic [        7:0] zero_point_i,
    output logic               input_read_valid_o,
    input  logic               input_read_ready_i,
    output logic [       31:0] input_read_offset_o,
    output logic [       31:0] input_read_count_o,
    output logic [       31:0] input_read_rows_o,
    output logic [       31:0] input_read_stride_o,
    input  logic               input_valid_i,
    output logic               input_ready_o,
    input  logic [Lanes*8-1:0] input_i,
    output logic               weights_read_valid_o,
    input  logic               weights_read_ready_i,
    output logic [       31:0] weights_read_offset_o,
    output logic [       31:0] weights_read_count_o,
    output logic [       31:0] weights_read_rows_o,
    output logic [       31:0] weights_read_stride_o,
    input  logic               weights_valid_i,
    output logic               weights_ready_o,
    input  logic [Lanes*8-1:0] weights_i,
    output logic               bias_read_valid_o,
    input  logic               bias_read_ready_i,
    output logic [       31:0] bias_read_offset_o,
    output logic [       31:0] bias_read_count_o,
    output logic [       31:0] bias_read_rows_o,
    output logic [       31:0] bias_read_stride_o,
    input  logic               bias_valid_i,
    output logic               bias_ready_o,
    input  logic [ Params-1:0] bias_i,
    output logic               scale_read_valid_o,
    input  logic               scale_read_ready_i,
    output logic [       31:0] scale_read_offset_o,
    output logic [       31:0] scale_read_count_o,
    output logic [       31:0] scale_read_rows_o,
    output logic [       31:0] scale_read_stride_o,
    input  logic               scale_valid_i,
    output logic               scale_ready_o,
    input  logic [ Params-1:0] scale_i,
    output logic               shift_read_valid_o,
    input  logic               shift_read_ready_i,
    output logic [       31:0] shift_read_offset_o,
    output logic [       31:0] shift_read_count_o,
    output logic [       31:0] shift_read_rows_o,
    output logic [       31:0] shift_read_stride_o,
    input  logic               shift_valid_i,
    output logic               shift_ready_o,
    input  logic [ Params-1:0] shift_i,
    output logic               output_write_valid_o,
    input  logic               output_write_ready_i,
    output logic [       31:0] output_write_offset_o,
    output logic [       31:0] output_write_count_o,
    output logic [       31:0] output_write_rows_o,
    output logic [       31:0] output_write_stride_o,
    output logic               output_valid_o,
    input  logic               output_ready_i,
    output logic [Lanes*8-1:0] output_o,
    output logic               done_o
);
  localparam int Filters = Lanes > 4 ? Lanes / 4 : 1;
  // The words of weights that each filter can hold. The largest window fits, even with its rows padded.
  localparam int Bits = Lanes > 32 ? 9 : $clog2(16384 / Lanes);

  typedef enum logic [2:0] {Start, Plan, Load, Run, Advance, Done} state_e;

  state_e state_q;
  logic [31:0] rows_q, input_start, output_start, pixels, window_size, window_words;
  logic [4:0] has_product;
  logic [14:0] row_words_q;
  // The block: its first channel, its channels, and the channels from its first to the layer's last.
  logic [31:0] channel_q, channels_left_q;
  logic [10:0] channels;
  logic starts_q, is_planned, is_loaded, has_parameters, ends_pixel_q, is_last_pixel;
  logic [Filters*8-1:0] part;
  logic has_part, takes_part, part_is_last, word_is_last, unused_bits;

  serial_multiplier input_starts (
      .clk_i, .rst_i, .a_i(first_i), .b_i(input_row_step_i), .product_o(input_start), .done_o(has_product[0])
  );
  serial_multiplier output_starts (
      .clk_i, .rst_i, .a_i(first_i), .b_i(output_pitch_i), .product_o(output_start), .done_o(has_product[1])
  );
  serial_multiplier pixel_count (
      .clk_i, .rst_i, .a_i(rows_q), .b_i(height_i), .product_o(pixels), .done_o(has_product[2])
  );
  serial_multiplier size_count (
      .clk_i, .rst_i, .a_i(window_size_y_i), .b_i(window_row_i), .product_o(window_size), .done_o(has_product[3])
  );
  serial_multiplier word_count (
      .clk_i, .rst_i, .a_i(window_size_y_i), .b_i(32'(row_words_q)), .product_o(window_words), .done_o(has_product[4])
  );

  conv_layer_block #(.Filters(Filters), .Bits(Bits)) block (
      .clk_i, .rst_i, .start_i(starts_q && state_q == Plan), .channels_left_i(channels_left_q),
      .window_size_i(window_size), .window_words_i(window_words[Bits:0]), .valid_o(weights_read_valid_o),
      .ready_i(weights_read_ready_i), .offset_o(weights_read_offset_o), .done_o(is_planned), .channels_o(channels)
  );
  conv_layer_windows windows (
      .clk_i, .rst_i, .start_i(starts_q && state_q == Load), .first_offset_i(input_start), .columns_i(height_i),
      .rows_i(rows_q), .pixel_step_i(input_pixel_step_i), .row_step_i(input_row_step_i),
      .valid_o(input_read_valid_o), .ready_i(input_read_ready_i), .offset_o(input_read_offset_o)
  );
  conv_layer_filters #(.Lanes(Lanes), .Filters(Filters), .Bits(Bits)) filters (
      .clk_i, .rst_i, .clear_i(state_q == Start || state_q == Advance), .window_words_i(window_words[Bits:0]),
      .channels_i(channels), .weights_valid_i, .weights_i, .parameters_valid_i(has_parameters),
      .bias_i(bias_i[31:0]), .scale_i(scale_i[31:0]), .shift_i(shift_i[5:0]), .zero_point_i, .is_loaded_o(is_loaded),
      .run_i(state_q == Run), .input_valid_i, .input_ready_o, .input_i,
      .out_valid_o(has_part), .out_ready_i(takes_part), .out_data_o(part), .out_last_o(part_is_last)
  );
  word_assembler #(.Width(Filters * 8), .Parts(Lanes / Filters)) words (
      .clk_i, .rst_i, .in_valid_i(has_part), .in_ready_o(takes_part), .in_data_i(part), .in_last_i(part_is_last),
      .out_valid_o(output_valid_o), .out_ready_i(output_ready_i), .out_data_o(output_o), .out_last_o(word_is_last)
  );
  loop_counter written_pixels (
      .clk_i, .start_i(starts_q), .count_i(pixels), .step_i(ends_pixel_q), .is_last_o(is_last_pixel)
  );

  assign {input_read_count_o, input_read_rows_o, input_read_stride_o} = {window_row_i, window_size_y_i, input_pitch_i};
  assign {weights_read_count_o, weights_read_rows_o, weights_read_stride_o} =
      {window_row_i, window_size_y_i, window_row_i};
  assign {output_write_count_o, output_write_rows_o, output_write_stride_o} = {32'(channels), pixels, width_i};
  // Each parameter is read as a row of its own, so that it arrives in lane 0.
  assign {bias_read_offset_o, scale_read_offset_o, shift_read_offset_o} = {3{channel_q}};
  assign {bias_read_rows_o, scale_read_rows_o, shift_read_rows_o} = {3{32'(channels)}};
  assign {bias_read_count_o, scale_read_count_o, shift_read_count_o} = {3{32'd1}};
  assign {bias_read_stride_o, scale_read_stride_o, shift_read_stride_o} = {3{32'd1}};
  assign has_parameters = bias_valid_i && scale_valid_i && shift_valid_i;
  assign {bias_ready_o, scale_ready_o, shift_ready_o} = {3{has_parameters}};
  assign weights_ready_o = 1'b1;
  assign done_o = state_q == Done;
  assign unused_bits = ^{bias_i, scale_i, shift_i, window_words};

  always_ff @(posedge clk_i) begin
    rows_q <= last_i - first_i + 32'd1;
    row_words_q <= (window_row_i[14:0] + 15'(Lanes - 1)) >> $clog2(Lanes);
    ends_pixel_q <= output_valid_o && output_ready_i && word_is_last;
    output_write_offset_o <= output_start + channel_q;
    if (bias_read_ready_i) bias_read_valid_o <= 1'b0;
    if (scale_read_ready_i) scale_read_valid_o <= 1'b0;
    if (shift_read_ready_i) shift_read_valid_o <= 1'b0;
    if (output_write_ready_i) output_write_valid_o <= 1'b0;
    // starts_q is high in the first cycle of Plan and of Load.
    starts_q <= 1'b0;
    case (state_q)
      Start:
      if (has_product == '1) begin
        starts_q <= channels_left_q != '0;
        state_q  <= channels_left_q != '0 ? Plan : Done;
      end
      Plan:
      if (is_planned) begin
        {bias_read_valid_o, scale_read_valid_o, shift_read_valid_o, output_write_valid_o, starts_q} <= '1;
        state_q <= Load;
      end
      Load: if (is_loaded && !starts_q) state_q <= Run;
      Run: if (ends_pixel_q && is_last_pixel) state_q <= Advance;
      Advance: begin
        channel_q <= channel_q + 32'(channels);
        channels_left_q <= channels_left_q - 32'(channels);
        state_q <= Start;
      end
      default: ;
    endcase
    if (rst_i) begin
      state_q <= Start;
      {channel_q, channels_left_q} <= {32'd0, width_i};
      {bias_read_valid_o, scale_read_valid_o, shift_read_valid_o, output_write_valid_o, starts_q} <= '0;
    end
  end
endmodule
