// Holds a block of a convolutional layer's output channels, and computes them for one window after another.
// conv_layer_block describes blocks and groups.
//
// Ports:
//   clear_i                     Forgets the block.
//   window_words_i              The words in a window, and in each channel's weights.
//   weights_valid_i, weights_i  The words of each channel's weights in turn.
//   parameters_valid_i          bias_i, scale_i and shift_i belong to the next channel.
//   is_loaded_o                 All of that has arrived for channels_i channels.
//   run_i                       Windows may be computed.
//   input_*                     The words of each window in turn.
//   out_*                       The results of one group for one window. out_last_o marks the block's last group.
//
// Timing: a group takes one cycle for each word of the window, and a window takes one more cycle.
module conv_layer_filters #(
    parameter int Lanes = 1,
    parameter int Filters = 1,
    parameter int Bits = 9
) (
    input  logic                 clk_i,
    input  logic                 rst_i,
    input  logic                 clear_i,
    input  logic [       Bits:0] window_words_i,
    input  logic [         10:0] channels_i,
    input  logic                 weights_valid_i,
    input  logic [  Lanes*8-1:0] weights_i,
    input  logic                 parameters_valid_i,
    input  logic [         31:0] bias_i,
    input  logic [         31:0] scale_i,
    input  logic [          5:0] shift_i,
    input  logic [          7:0] zero_point_i,
    output logic                 is_loaded_o,
    input  logic                 run_i,
    input  logic                 input_valid_i,
    output logic                 input_ready_o,
    input  logic [  Lanes*8-1:0] input_i,
    output logic                 out_valid_o,
    input  logic                 out_ready_i,
    output logic [Filters*8-1:0] out_data_o,
    output logic                 out_last_o
);
  localparam int FilterBits = $clog2(Filters);
  // The cycles from reading a word to the accumulator's input, and to the requantizer's output.
  localparam int SumStages = 2 + $clog2(Lanes) + 1;
  localparam int Stages = SumStages + 1 + 7;

  // Loading. The counts are of the channels whose weights, and whose parameters, have arrived.
  logic [10:0] weights_count_q, parameters_count_q;
  logic [Bits-1:0] group_start_q, weights_address_q;
  logic [5:0] last_group_q;
  logic ends_weights, ends_group;

  loop_counter #(.Bits(Bits + 1)) weights_words (
      .clk_i, .start_i(clear_i), .count_i(window_words_i), .step_i(weights_valid_i), .is_last_o(ends_weights)
  );

  assign ends_group = (~weights_count_q & 11'(Filters - 1)) == '0;

  always_ff @(posedge clk_i) begin
    if (weights_valid_i) begin
      weights_address_q <= ends_weights && !ends_group ? group_start_q : weights_address_q + 1'b1;
      if (ends_weights) weights_count_q <= weights_count_q + 1'b1;
      if (ends_weights && ends_group) group_start_q <= weights_address_q + 1'b1;
    end
    if (parameters_valid_i) begin
      parameters_count_q <= parameters_count_q + 1'b1;
      last_group_q <= parameters_count_q[FilterBits+:6];
    end
    is_loaded_o <= weights_count_q == channels_i && parameters_count_q == channels_i;
    if (clear_i) {weights_count_q, parameters_count_q, group_start_q, weights_address_q} <= '0;
  end

  // The windows, one of which arrives while the other is used.
  logic [Bits-1:0] input_word_q, word_q, address_q;
  logic [5:0] group_q, bias_group, scale_group;
  logic [Lanes*8-1:0] values;
  logic takes_input, ends_input, input_half, can_read, half, has_room, unused_empty;
  logic is_active_q, is_first_word_q, is_last_word, is_last_group, ends_window;

  assign takes_input = input_valid_i && input_ready_o;
  assign is_last_group = group_q == last_group_q;
  assign ends_window = is_active_q && is_last_word && is_last_group;

  loop_counter #(.Bits(Bits + 1)) input_words (
      .clk_i, .start_i(clear_i), .count_i(window_words_i), .step_i(takes_input), .is_last_o(ends_input)
  );
  loop_counter #(.Bits(Bits + 1)) words (
      .clk_i, .start_i(clear_i), .count_i(window_words_i), .step_i(is_active_q), .is_last_o(is_last_word)
  );
  double_buffer halves (
      .clk_i, .rst_i, .can_write_o(input_ready_o), .write_half_o(input_half), .written_i(takes_input && ends_input),
      .can_read_o(can_read), .read_half_o(half), .read_i(ends_window)
  );
  block_ram #(.Width(Lanes * 8), .Bits(Bits + 1)) window_ram (
      .clk_i, .write_i(input_ready_o), .write_address_i({input_half, input_word_q}), .data_i(input_i),
      .read_address_i({half, word_q}), .data_o(values)
  );

  always_ff @(posedge clk_i) begin
    if (takes_input) input_word_q <= ends_input ? '0 : input_word_q + 1'b1;
    is_active_q <= run_i && can_read && has_room && !ends_window && !rst_i;
    if (is_active_q) begin
      word_q <= is_last_word ? '0 : word_q + 1'b1;
      address_q <= ends_window ? '0 : address_q + 1'b1;
      is_first_word_q <= is_last_word;
      if (is_last_word) group_q <= is_last_group ? '0 : group_q + 1'b1;
    end
    if (clear_i) {input_word_q, word_q, address_q, group_q, is_first_word_q} <= {(3 * Bits + 6)'(0), 1'b1};
  end

  // The filters. Each parameter is read two cycles before the stage that needs it.
  logic [Filters*8-1:0] results;
  logic accumulates, is_first_word, has_results, results_are_last;

  almaif_delay #(.Width(2), .Stages(SumStages)) flags_delay (
      .clk_i, .step_i(1'b1), .data_i({is_active_q, is_first_word_q}), .data_o({accumulates, is_first_word})
  );
  almaif_delay #(.Width(6), .Stages(SumStages - 2)) bias_delay (
      .clk_i, .step_i(1'b1), .data_i(group_q), .data_o(bias_group)
  );
  almaif_delay #(.Width(6), .Stages(1)) scale_delay (.clk_i, .step_i(1'b1), .data_i(bias_group), .data_o(scale_group));

  for (genvar filter = 0; filter < Filters; filter++) begin : filters
    logic [Lanes*8-1:0] weights;
    logic [31:0] bias, scale, sum;
    logic [5:0] shift;
    logic takes_weights, takes_parameters;

    assign takes_weights = weights_valid_i && (weights_count_q & 11'(Filters - 1)) == 11'(filter);
    assign takes_parameters = parameters_valid_i && (parameters_count_q & 11'(Filters - 1)) == 11'(filter);

    block_ram #(.Width(Lanes * 8), .Bits(Bits)) weights_ram (
        .clk_i, .write_i(takes_weights), .write_address_i(weights_address_q), .data_i(weights_i),
        .read_address_i(address_q), .data_o(weights)
    );
    block_ram #(.Width(32), .Bits(6)) bias_ram (
        .clk_i, .write_i(takes_parameters), .write_address_i(parameters_count_q[FilterBits+:6]), .data_i(bias_i),
        .read_address_i(bias_group), .data_o(bias)
    );
    block_ram #(.Width(38), .Bits(6)) scale_ram (
        .clk_i, .write_i(takes_parameters), .write_address_i(parameters_count_q[FilterBits+:6]),
        .data_i({shift_i, scale_i}), .read_address_i(scale_group), .data_o({shift, scale})
    );
    dot_product #(.Lanes(Lanes)) dot (
        .clk_i, .a_i(values), .b_i(weights), .valid_i(accumulates), .is_first_i(is_first_word),
        .bias_i(bias), .sum_o(sum)
    );
    requantizer requantize (
        .clk_i, .sum_i(sum), .scale_i(scale), .shift_i(shift), .offset_i({zero_point_i[7], zero_point_i}),
        .result_o(results[filter*8+:8])
    );
  end

  valid_delay #(.Stages(Stages)) results_delay (
      .clk_i, .rst_i, .valid_i(is_active_q && is_last_word), .valid_o(has_results)
  );
  almaif_delay #(.Width(1), .Stages(Stages)) last_delay (
      .clk_i, .step_i(1'b1), .data_i(is_last_group), .data_o(results_are_last)
  );
  credit_fifo #(.Width(Filters * 8 + 1), .Depth(32)) fifo (
      .clk_i, .rst_i, .has_room_o(has_room), .reserve_i(is_active_q && is_last_word), .in_valid_i(has_results),
      .in_data_i({results_are_last, results}), .out_valid_o, .out_ready_i, .out_data_o({out_last_o, out_data_o}),
      .is_empty_o(unused_empty)
  );
endmodule
