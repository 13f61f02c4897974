// pocl.maxpool.i8: the largest value in each window, on pictures whose channels are interleaved.
//
// Each row of the output is cut into strips, whose input fits in RAM. The window's rows stream in, and leave
// their maximum in that RAM. maxpool_columns then takes the maximum over the window's columns, while the next
// strip arrives.
//
// Timing: up to one word of input a cycle. Each row of a strip starts a new word.
module maxpool_datapath #(
    parameter int Lanes = 1,
    /* verilator lint_off UNUSEDPARAM */
    parameter int DataWidth = 64
    /* verilator lint_on UNUSEDPARAM */
) (
    input  logic               clk_i,
    input  logic               rst_i,
    input  logic [       31:0] first_i,
    input  logic [       31:0] last_i,
    input  logic [       31:0] width_i,
    input  logic [       31:0] window_size_x_i,
    input  logic [       31:0] window_size_y_i,
    input  logic [       31:0] input_pitch_i,
    input  logic [       31:0] input_pixel_step_i,
    input  logic [       31:0] input_row_step_i,
    input  logic [       31:0] output_pitch_i,
    input  logic [       31:0] strip_input_i,
    input  logic [       31:0] strip_step_i,
    input  logic [       31:0] strip_output_i,
    output logic               input_read_valid_o,
    input  logic               input_read_ready_i,
    output logic [       31:0] input_read_offset_o,
    output logic [       31:0] input_read_count_o,
    output logic [       31:0] input_read_rows_o,
    output logic [       31:0] input_read_stride_o,
    input  logic               input_valid_i,
    output logic               input_ready_o,
    input  logic [Lanes*8-1:0] input_i,
    input  logic               input_last_i,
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
  // A strip's input has at most 2^14 bytes.
  localparam int Bits = 14 - $clog2(Lanes);

  logic [31:0] rows_q, input_start;
  logic [2:0] has_product;
  logic has_started_q, starts_q, has_size, has_size_room, takes_size, is_last_strip, unused_bits;
  logic strip_is_last, has_strip;
  logic [14:0] strip_size, size, input_size;
  logic can_write, write_half, can_read, read_half, ends_strip, has_read, writes;
  logic [Bits:0] write_address;
  logic [Lanes*8-1:0] row_maxima;

  serial_multiplier input_starts (
      .clk_i, .rst_i, .a_i(first_i), .b_i(input_row_step_i), .product_o(input_start), .done_o(has_product[0])
  );
  serial_multiplier output_starts (
      .clk_i, .rst_i, .a_i(first_i), .b_i(output_pitch_i), .product_o(output_write_offset_o), .done_o(has_product[1])
  );
  serial_multiplier output_size (
      .clk_i, .rst_i, .a_i(rows_q), .b_i(output_pitch_i), .product_o(output_write_count_o), .done_o(has_product[2])
  );

  maxpool_strips strips (
      .clk_i, .rst_i, .start_i(starts_q), .first_offset_i(input_start), .rows_i(rows_q), .input_pitch_i,
      .input_row_step_i, .output_pitch_i, .strip_input_i(strip_input_i[14:0]), .strip_step_i,
      .strip_output_i(strip_output_i[14:0]), .valid_o(has_strip), .ready_i(input_read_ready_i && has_size_room),
      .offset_o(input_read_offset_o), .input_size_o(input_size), .output_size_o(strip_size), .is_last_o(strip_is_last)
  );
  // The sizes of the strips that have been requested. has_size_room falls only at a handshake, so no
  // request is withdrawn.
  almaif_fifo #(.Width(16), .Depth(32)) sizes (
      .clk_i, .rst_i, .in_valid_i(has_strip && input_read_ready_i), .in_ready_o(has_size_room),
      .in_data_i({strip_is_last, strip_size}), .out_valid_o(has_size), .out_ready_i(takes_size),
      .out_data_o({is_last_strip, size})
  );
  maxpool_rows #(.Lanes(Lanes), .Bits(Bits)) rows (
      .clk_i, .rst_i, .window_rows_i(window_size_y_i[8:0]), .in_valid_i(input_valid_i), .in_ready_o(input_ready_o),
      .in_data_i(input_i), .in_last_i(input_last_i), .can_write_i(can_write), .half_i(write_half),
      .ends_strip_o(ends_strip), .write_o(writes), .address_o(write_address), .data_o(row_maxima)
  );
  double_buffer #(.WriteStages(2)) halves (
      .clk_i, .rst_i, .can_write_o(can_write), .write_half_o(write_half), .written_i(ends_strip),
      .can_read_o(can_read), .read_half_o(read_half), .read_i(has_read)
  );
  maxpool_columns #(.Lanes(Lanes), .Bits(Bits)) columns (
      .clk_i, .rst_i, .channels_i(width_i[14:0]), .pixel_step_i(input_pixel_step_i),
      .window_columns_i(window_size_x_i[8:0]), .write_i(writes), .write_address_i(write_address), .data_i(row_maxima),
      .size_valid_i(has_size), .size_ready_o(takes_size), .size_i(size), .is_last_strip_i(is_last_strip),
      .can_read_i(can_read), .half_i(read_half), .read_o(has_read),
      .out_valid_o(output_valid_o), .out_ready_i(output_ready_i), .out_data_o(output_o), .done_o
  );

  assign input_read_valid_o = has_strip && has_size_room;
  assign {input_read_count_o, input_read_rows_o, input_read_stride_o} =
      {32'(input_size), window_size_y_i, input_pitch_i};
  // The slice's output has no gaps, so it is written as one row.
  assign {output_write_rows_o, output_write_stride_o} = {32'd1, 32'd0};
  assign unused_bits = ^{width_i, window_size_x_i, strip_input_i, strip_output_i};

  always_ff @(posedge clk_i) begin
    rows_q <= last_i - first_i + 32'd1;
    has_started_q <= has_product == '1;
    starts_q <= has_product == '1 && !has_started_q;
    output_write_valid_o <= starts_q || (output_write_valid_o && !output_write_ready_i);
    if (rst_i) {has_started_q, starts_q, output_write_valid_o} <= '0;
  end
endmodule
