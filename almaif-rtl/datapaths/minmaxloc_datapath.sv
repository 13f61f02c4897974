// Finds the darkest and the brightest pixel of the picture in_i, and the position at which each first
// occurs. A position has the column in its low word and the row in its high word. The inputs min_i to
// maxloc_i are the results that the previous slice left, unless is_fresh_i is set.
//
// Timing: one group a cycle, with a latency of one cycle. The results include a group at most eight cycles after
// it has left.
// docs/new-kernel.md describes the ports that all datapaths have.
module minmaxloc_datapath #(
    parameter int Lanes = 4
) (
    input  logic clk_i,
    input  logic rst_i,
    input  logic in_valid_i,
    output logic in_ready_o,
    output logic out_valid_o,
    input  logic out_ready_i,
    input  logic [31:0] width_i,
    input  logic [31:0] column_i,
    input  logic [31:0] row_i,
    input  logic is_fresh_i,
    input  logic [Lanes-1:0] own_i,
    input  logic [Lanes*8-1:0] in_i,
    input  logic [7:0] min_i,
    input  logic [7:0] max_i,
    input  logic [63:0] minloc_i,
    input  logic [63:0] maxloc_i,
    output logic [7:0] min_o,
    output logic [7:0] max_o,
    output logic [63:0] minloc_o,
    output logic [63:0] maxloc_o
);
  // The stages of minmaxloc_least's tree.
  localparam int Levels = Lanes > 1 ? $clog2(Lanes) : 1;

  logic [Lanes*8-1:0] pixels_q;
  logic [31:0] column, row, column_q, row_q;
  logic [Lanes:0] starts, starts_q;
  // Bit n says that a group left n cycles ago.
  logic [Levels:0] has_left;
  logic [Levels-1:0] has_left_q;
  logic [7:0] inverted_max;
  logic step;

  almaif_pipeline #(.Stages(1)) pipeline (.step_o(step), .*);
  // A group's position is in the registers when its least pixel reaches the end of the tree.
  almaif_cursor #(.Lanes(Lanes)) cursor (
      .step_i(has_left[Levels-1]), .column_o(column), .row_o(row), .starts_o(starts), .*
  );

  assign has_left = {has_left_q, out_valid_o && out_ready_i};
  assign max_o = ~inverted_max;

  always_ff @(posedge clk_i) begin
    if (step) pixels_q <= in_i;
    has_left_q <= rst_i ? '0 : has_left[Levels-1:0];
    {column_q, row_q, starts_q} <= {column, row, starts};
  end

  minmaxloc_least #(.Lanes(Lanes), .Levels(Levels)) darkest (
      .pixels_i(pixels_q), .valid_i(has_left[Levels]), .column_i(column_q), .row_i(row_q), .starts_i(starts_q),
      .least_i(min_i), .place_i(minloc_i), .least_o(min_o), .place_o(minloc_o), .*
  );
  minmaxloc_least #(.Lanes(Lanes), .Levels(Levels)) brightest (
      .pixels_i(~pixels_q), .valid_i(has_left[Levels]), .column_i(column_q), .row_i(row_q), .starts_i(starts_q),
      .least_i(~max_i), .place_i(maxloc_i), .least_o(inverted_max), .place_o(maxloc_o), .*
  );
endmodule
