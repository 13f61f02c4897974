// Requests the window of each output pixel of a slice, in row-major order.
//
// Ports:
//   start_i                     Starts from the window at first_offset_i.
//   columns_i, rows_i           The slice's size in output pixels.
//   pixel_step_i, row_step_i    The elements from one window to the next in a row, and to the one below.
//   valid_o, ready_i, offset_o  The request for one window.
//
// Timing: one request in two cycles.
module conv_layer_windows (
    input  logic        clk_i,
    input  logic        rst_i,
    input  logic        start_i,
    input  logic [31:0] first_offset_i,
    input  logic [31:0] columns_i,
    input  logic [31:0] rows_i,
    input  logic [31:0] pixel_step_i,
    input  logic [31:0] row_step_i,
    output logic        valid_o,
    input  logic        ready_i,
    output logic [31:0] offset_o
);
  logic [31:0] row_q, next_row_q;
  logic was_taken_q, is_last_column, is_last_row;

  loop_counter columns (.clk_i, .start_i, .count_i(columns_i), .step_i(was_taken_q), .is_last_o(is_last_column));
  loop_counter rows (
      .clk_i, .start_i, .count_i(rows_i), .step_i(was_taken_q && is_last_column), .is_last_o(is_last_row)
  );

  always_ff @(posedge clk_i) begin
    was_taken_q <= valid_o && ready_i;
    next_row_q <= row_q + row_step_i;
    if (was_taken_q) offset_o <= is_last_column ? next_row_q : offset_o + pixel_step_i;
    if (was_taken_q && is_last_column) row_q <= next_row_q;
    if (start_i) {offset_o, row_q} <= {2{first_offset_i}};
    valid_o <= start_i || (was_taken_q && !(is_last_column && is_last_row)) || (valid_o && !ready_i);
    if (rst_i) {valid_o, was_taken_q} <= '0;
  end
endmodule
