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

  // The lanes that start a row if lane 0 does, which are the multiples of the width.
  logic [Lanes:0] row_pattern, row_pattern_q;
  logic [31:0] to_next_row;
  logic [Bits-1:0] rows_crossed, last_start;

  always_comb begin
    row_pattern = 1;
    for (int width = 1; width <= Lanes; width++) begin
      for (int lane = width; lane <= Lanes; lane += width) if (width_i == width) row_pattern[lane] = 1'b1;
    end
  end

  assign to_next_row = width_i - column_o;
  assign starts_o = (to_next_row <= Lanes ? row_pattern_q << to_next_row[Bits-1:0] : '0)
      | (Lanes + 1)'(column_o == '0);

  always_comb begin
    rows_crossed = '0;
    last_start = '0;
    for (int lane = 1; lane <= Lanes; lane++) begin
      rows_crossed = rows_crossed + Bits'(starts_o[lane]);
      if (starts_o[lane]) last_start = Bits'(lane);
    end
  end

  always_ff @(posedge clk_i) begin
    if (step_i) begin
      column_o <= rows_crossed == '0 ? column_o + Lanes : Lanes - 32'(last_start);
      row_o <= row_o + 32'(rows_crossed);
    end
    if (rst_i) begin
      column_o <= column_i;
      row_o <= row_i;
      row_pattern_q <= row_pattern;
    end
  end
endmodule
