// Cuts each output row of a pooling layer's slice into strips.
//
// Ports:
//   start_i                      Starts from the row whose input is at first_offset_i, for rows_i rows.
//   strip_input_i, strip_step_i  The bytes in a row of a whole strip's input, and from its start to the next strip's.
//   strip_output_i               The bytes in a whole strip's output.
//   valid_o, ready_i             The handshake for one strip.
//   offset_o, input_size_o       The first row of its input.
//   output_size_o, is_last_o     The bytes of its output, and whether it ends the slice.
//
// Timing: one strip in three cycles if it is a whole row, and otherwise in four.
module maxpool_strips (
    input  logic        clk_i,
    input  logic        rst_i,
    input  logic        start_i,
    input  logic [31:0] first_offset_i,
    input  logic [31:0] rows_i,
    input  logic [31:0] input_pitch_i,
    input  logic [31:0] input_row_step_i,
    input  logic [31:0] output_pitch_i,
    input  logic [14:0] strip_input_i,
    input  logic [31:0] strip_step_i,
    input  logic [14:0] strip_output_i,
    output logic        valid_o,
    input  logic        ready_i,
    output logic [31:0] offset_o,
    output logic [14:0] input_size_o,
    output logic [14:0] output_size_o,
    output logic        is_last_o
);
  logic [31:0] row_q, next_row_q;
  // What is left of the row, counting the current strip.
  logic [31:0] input_left_q, output_left_q;
  logic was_taken_q, compares_q, measures_q, ends_row_q, is_one_strip_q, is_last_row, starts_row;

  loop_counter rows (.clk_i, .start_i, .count_i(rows_i), .step_i(was_taken_q && ends_row_q), .is_last_o(is_last_row));

  assign starts_row = start_i || (was_taken_q && ends_row_q);

  always_ff @(posedge clk_i) begin
    is_one_strip_q <= output_pitch_i <= 32'(strip_output_i);
    next_row_q <= row_q + input_row_step_i;
    if (starts_row) begin
      {offset_o, row_q} <= {2{start_i ? first_offset_i : next_row_q}};
      {input_left_q, output_left_q} <= {input_pitch_i, output_pitch_i};
      ends_row_q <= is_one_strip_q;
    end else if (was_taken_q) begin
      offset_o <= offset_o + strip_step_i;
      input_left_q <= input_left_q - strip_step_i;
      output_left_q <= output_left_q - 32'(strip_output_i);
    end else if (compares_q) begin
      ends_row_q <= output_left_q <= 32'(strip_output_i);
    end
    if (measures_q) begin
      input_size_o <= ends_row_q ? input_left_q[14:0] : strip_input_i;
      output_size_o <= ends_row_q ? output_left_q[14:0] : strip_output_i;
      is_last_o <= ends_row_q && is_last_row;
    end
    was_taken_q <= valid_o && ready_i;
    compares_q <= was_taken_q && !ends_row_q;
    measures_q <= start_i || compares_q || (was_taken_q && ends_row_q && !is_last_row);
    valid_o <= measures_q || (valid_o && !ready_i);
    if (rst_i) {valid_o, was_taken_q, compares_q, measures_q} <= '0;
  end
endmodule
