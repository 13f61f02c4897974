// Follows groups of Lanes pixels through a picture whose rows need not be whole groups, and may be
// shorter than one. column_i and row_i are those of the first pixel, and are taken in reset.
module almaif_cursor #(
    parameter int Lanes = 4
) (
    input  logic           clk_i,
    input  logic           rst_i,
    input  logic [   31:0] width_i,
    input  logic [   31:0] column_i,
    input  logic [   31:0] row_i,
    input  logic           step_i,
    // Of lane 0.
    output logic [   31:0] column_o,
    output logic [   31:0] row_o,
    // The lanes that begin a row. The top bit is for lane 0 of the next group.
    output logic [Lanes:0] starts_o
);
  localparam int Bits = $clog2(Lanes + 1);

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
    {rows_crossed, last_start} = '0;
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
    if (rst_i) {column_o, row_o, row_pattern_q} <= {column_i, row_i, row_pattern};
  end
endmodule
