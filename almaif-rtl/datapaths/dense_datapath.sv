// pocl.dnn.dense.relu.i8: a fully connected layer, for each entry of a batch.
//
// An entry's input is kept in RAM, and the weights stream past it one row after another.
//
// Timing: one word of weights a cycle. Each row of weights starts a new word.
module dense_datapath #(
    parameter int Lanes = 1,
    parameter int DataWidth = 64,
    // The bits in a word of biases.
    localparam int Biases = Lanes * 32 < DataWidth ? Lanes * 32 : DataWidth
) (
    input  logic               clk_i,
    input  logic               rst_i,
    input  logic [       31:0] first_i,
    input  logic [       31:0] last_i,
    input  logic [       31:0] width_i,
    input  logic [       31:0] scale_i,
    input  logic [       31:0] shift_i,
    input  logic [       31:0] zero_point_i,
    input  logic [       31:0] output_minus_i,
    input  logic [       31:0] input_size_i,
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
    output logic               weights_read_valid_o,
    input  logic               weights_read_ready_i,
    output logic [       31:0] weights_read_offset_o,
    output logic [       31:0] weights_read_count_o,
    output logic [       31:0] weights_read_rows_o,
    output logic [       31:0] weights_read_stride_o,
    input  logic               weights_valid_i,
    output logic               weights_ready_o,
    input  logic [Lanes*8-1:0] weights_i,
    input  logic               weights_last_i,
    output logic               bias_read_valid_o,
    input  logic               bias_read_ready_i,
    output logic [       31:0] bias_read_offset_o,
    output logic [       31:0] bias_read_count_o,
    output logic [       31:0] bias_read_rows_o,
    output logic [       31:0] bias_read_stride_o,
    input  logic               bias_valid_i,
    output logic               bias_ready_o,
    input  logic [ Biases-1:0] bias_i,
    input  logic               bias_last_i,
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
  localparam int Bits = $clog2(32768 / Lanes);
  localparam int BiasLanes = Biases / 32;
  localparam int BiasBits = BiasLanes > 1 ? $clog2(BiasLanes) : 1;
  // The cycles from taking a word of weights to the accumulator's input, and to the requantizer's output.
  localparam int SumStages = 2 + $clog2(Lanes) + 1;
  localparam int Stages = SumStages + 1 + 7;

  logic [31:0] entries_q, bias_q, bias, sum;
  logic [8:0] offset_q;
  logic [1:0] has_offset;
  logic has_started_q, unused_bits;
  // The entry's input has arrived. word_q is the place in it that is written before then, and read after.
  logic has_input_q, is_first_word_q, is_first_word, takes, ends_row, is_last_row, has_room;
  logic [Bits-1:0] word_q;
  logic [BiasBits-1:0] bias_lane_q;
  logic [Lanes*8-1:0] values, weights;
  logic [7:0] result, part;
  logic accumulates, has_result, result_is_last, has_part, part_is_last, takes_part, word_is_last;
  logic is_last_entry, ends_entry_q, unused_empty;

  serial_multiplier input_start (
      .clk_i, .rst_i, .a_i(first_i), .b_i(input_size_i), .product_o(input_read_offset_o), .done_o(has_offset[0])
  );
  serial_multiplier output_start (
      .clk_i, .rst_i, .a_i(first_i), .b_i(width_i), .product_o(output_write_offset_o), .done_o(has_offset[1])
  );
  repeated_request weights_requests (
      .clk_i, .rst_i, .count_i(entries_q), .valid_o(weights_read_valid_o), .ready_i(weights_read_ready_i)
  );
  repeated_request bias_requests (
      .clk_i, .rst_i, .count_i(entries_q), .valid_o(bias_read_valid_o), .ready_i(bias_read_ready_i)
  );

  assign {input_read_count_o, input_read_rows_o, input_read_stride_o} = {input_size_i, entries_q, input_size_i};
  assign {weights_read_count_o, weights_read_rows_o, weights_read_stride_o} = {input_size_i, width_i, input_size_i};
  assign {bias_read_count_o, bias_read_rows_o, bias_read_stride_o} = {width_i, 32'd1, 32'd0};
  assign {output_write_count_o, output_write_rows_o, output_write_stride_o} = {width_i, entries_q, width_i};
  assign {weights_read_offset_o, bias_read_offset_o} = '0;
  assign unused_bits = ^{shift_i[31:6], zero_point_i[31:8], output_minus_i[31:8], bias_last_i};

  always_ff @(posedge clk_i) begin
    entries_q <= last_i - first_i + 32'd1;
    offset_q <= 9'(zero_point_i[7:0]) - 9'(output_minus_i[7:0]);
    has_started_q <= has_offset == '1;
    if (input_read_ready_i) input_read_valid_o <= 1'b0;
    if (output_write_ready_i) output_write_valid_o <= 1'b0;
    if (has_offset == '1 && !has_started_q) {input_read_valid_o, output_write_valid_o} <= '1;
    if (rst_i) {has_started_q, input_read_valid_o, output_write_valid_o} <= '0;
  end

  assign input_ready_o = !has_input_q;
  assign weights_ready_o = has_input_q && has_room && bias_valid_i;
  assign takes = weights_valid_i && weights_ready_o;
  assign ends_row = takes && weights_last_i;
  assign bias_ready_o = ends_row && (is_last_row || bias_lane_q == BiasBits'(BiasLanes - 1));

  loop_counter rows (.clk_i, .start_i(rst_i), .count_i(width_i), .step_i(ends_row), .is_last_o(is_last_row));

  always_ff @(posedge clk_i) begin
    if (input_valid_i && input_ready_o) begin
      word_q <= input_last_i ? '0 : word_q + 1'b1;
      has_input_q <= input_last_i;
    end else if (takes) begin
      word_q <= weights_last_i ? '0 : word_q + 1'b1;
      has_input_q <= !(weights_last_i && is_last_row);
      is_first_word_q <= weights_last_i;
    end
    if (ends_row) bias_lane_q <= bias_ready_o ? '0 : bias_lane_q + 1'b1;
    bias_q <= 32'(bias_i >> {bias_lane_q, 5'b0});
    if (rst_i) {word_q, has_input_q, bias_lane_q, is_first_word_q} <= {Bits'(0), 1'b0, BiasBits'(0), 1'b1};
  end

  // While the input is awaited, the word at word_q is not in use, so it is written in every cycle.
  block_ram #(.Width(Lanes * 8), .Bits(Bits)) input_ram (
      .clk_i, .write_i(!has_input_q), .write_address_i(word_q), .data_i(input_i),
      .read_address_i(word_q), .data_o(values)
  );
  almaif_delay #(.Width(Lanes * 8), .Stages(2)) weights_delay (
      .clk_i, .step_i(1'b1), .data_i(weights_i), .data_o(weights)
  );
  almaif_delay #(.Width(32), .Stages(SumStages - 1)) bias_delay (.clk_i, .step_i(1'b1), .data_i(bias_q), .data_o(bias));
  almaif_delay #(.Width(2), .Stages(SumStages)) flags_delay (
      .clk_i, .step_i(1'b1), .data_i({takes, is_first_word_q}), .data_o({accumulates, is_first_word})
  );
  dot_product #(.Lanes(Lanes)) dot (
      .clk_i, .a_i(values), .b_i(weights), .valid_i(accumulates), .is_first_i(is_first_word), .bias_i(bias), .sum_o(sum)
  );
  requantizer requantize (
      .clk_i, .sum_i(sum), .scale_i, .shift_i(shift_i[5:0]), .offset_i(offset_q), .result_o(result)
  );

  valid_delay #(.Stages(Stages)) result_delay (.clk_i, .rst_i, .valid_i(ends_row), .valid_o(has_result));
  almaif_delay #(.Width(1), .Stages(Stages)) last_delay (
      .clk_i, .step_i(1'b1), .data_i(is_last_row), .data_o(result_is_last)
  );
  credit_fifo #(.Width(9), .Depth(32)) results (
      .clk_i, .rst_i, .has_room_o(has_room), .reserve_i(ends_row), .in_valid_i(has_result),
      .in_data_i({result_is_last, result}), .out_valid_o(has_part), .out_ready_i(takes_part),
      .out_data_o({part_is_last, part}), .is_empty_o(unused_empty)
  );
  word_assembler #(.Width(8), .Parts(Lanes)) words (
      .clk_i, .rst_i, .in_valid_i(has_part), .in_ready_o(takes_part), .in_data_i(part), .in_last_i(part_is_last),
      .out_valid_o(output_valid_o), .out_ready_i(output_ready_i), .out_data_o(output_o), .out_last_o(word_is_last)
  );
  loop_counter entries (.clk_i, .start_i(rst_i), .count_i(entries_q), .step_i(ends_entry_q), .is_last_o(is_last_entry));

  always_ff @(posedge clk_i) begin
    ends_entry_q <= output_valid_o && output_ready_i && word_is_last && !rst_i;
    done_o <= (done_o || (ends_entry_q && is_last_entry)) && !rst_i;
  end
endmodule
