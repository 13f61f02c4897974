// Tracks the column and row of a stream of pixels that arrives in groups of Lanes. A row need not be a
// whole number of groups, and may be shorter than one group.
//
// Ports:
//   width_i          The picture's width. It must be stable from the last cycle of reset onwards.
//   column_i, row_i  The position of the first pixel, which is loaded during reset.
//   step_i           Advances to the next group.
//   column_o, row_o  The position of lane 0 of the current group.
//   starts_o         One bit for each lane that is the first pixel of a row. The extra top bit is for
//                    lane 0 of the next group, so starts_o[lane + 1] says that a lane ends a row.
//
// Timing: the outputs describe the next group in the cycle after step_i.
module almaif_cursor #(
    parameter int Lanes = 4
) (
    input  logic           clk_i,
    input  logic           rst_i,
    input  logic [   31:0] width_i,
    input  logic [   31:0] column_i,
    input  logic [   31:0] row_i,
    input  logic           step_i,
    output logic [   31:0] column_o,
    output logic [   31:0] row_o,
    output logic [Lanes:0] starts_o
);
  localparam int Bits = $clog2(Lanes + 1);

  // A step moves on by `rows` whole rows and then by `columns` pixels, from 1 to the width. row_pattern has
  // the lanes that start a row if lane 0 does, which are the multiples of the width.
  logic [Bits-1:0] rows, rows_q, columns, columns_q;
  logic [Lanes-1:0] row_pattern, row_pattern_q;
  // The pixels that follow lane 0 in its row: now, and after a step that stays in the row.
  logic [31:0] rest_q, next_rest;
  logic wraps, is_row_start_q;

  always_comb begin
    rows = '0;
    columns = Bits'(Lanes);
    row_pattern = 1;
    for (int width = 1; width < Lanes; width++) begin
      if (width_i == width) begin
        rows = Bits'((Lanes - 1) / width);
        columns = Bits'((Lanes - 1) % width + 1);
        for (int lane = width; lane < Lanes; lane += width) row_pattern[lane] = 1'b1;
      end
    end
  end

  assign next_rest = rest_q - 32'(columns_q);
  assign wraps = rest_q[31:Bits] == '0 && rest_q[Bits-1:0] < columns_q;
  assign starts_o = {rest_q[31:Bits] == '0 ? row_pattern_q << rest_q[Bits-1:0] : '0, is_row_start_q};

  // After a wrap, next_rest is a small negative number, whose complement is the new column. Only its low bits
  // are used then, so that no path leads through two whole adders.
  always_ff @(posedge clk_i) begin
    if (step_i) begin
      column_o <= wraps ? 32'({~next_rest[Bits-1:0]}) : column_o + 32'(columns_q);
      rest_q <= wraps ? width_i + {{(32 - Bits) {1'b1}}, next_rest[Bits-1:0]} : next_rest;
      row_o <= wraps ? row_o + 32'({rows_q + 1'b1}) : row_o + 32'(rows_q);
      is_row_start_q <= starts_o[Lanes];
    end
    if (rst_i) begin
      column_o <= column_i;
      rest_q <= width_i + ~column_i;
      row_o <= row_i;
      is_row_start_q <= column_i == '0;
      rows_q <= rows;
      columns_q <= columns;
      row_pattern_q <= row_pattern;
    end
  end
endmodule
