// Keeps the smallest pixel seen so far, and the {row, column} at which it first occurred.
//
// Ports:
//   pixels_i, own_i             A group, and which of its lanes count.
//   valid_i                     The group of Levels cycles ago counts.
//   column_i, row_i, starts_i   That group's position, from almaif_cursor.
//   least_i, place_i            The result of the previous slice, which is loaded during reset. With
//                               is_fresh_i there is no such result, and any pixel replaces it.
//   least_o, place_o            The result so far.
//
// Timing: it takes a group in every cycle, and the result includes it two cycles after valid_i. Levels is
// log2(Lanes), or 1 for a single lane.
module minmaxloc_least #(
    parameter int Lanes  = 4,
    parameter int Levels = 2
) (
    input  logic               clk_i,
    input  logic               rst_i,
    input  logic [Lanes*8-1:0] pixels_i,
    input  logic [  Lanes-1:0] own_i,
    input  logic               valid_i,
    input  logic [       31:0] column_i,
    input  logic [       31:0] row_i,
    input  logic [    Lanes:0] starts_i,
    input  logic               is_fresh_i,
    input  logic [        7:0] least_i,
    input  logic [       63:0] place_i,
    output logic [        7:0] least_o,
    output logic [       63:0] place_o
);
  localparam int Leaves = 2 ** Levels;

  // A tree of comparisons, as a heap: node n is the lesser of the nodes 2n and 2n + 1. A node is
  // {not own, pixel, lane}, so lanes outside the slice lose. The lower lane wins a tie.
  logic [15:0] nodes[1:2*Leaves-1];
  logic [6:0] lane, rows_down, last_start, rows_down_q, lane_q, last_start_q;
  logic [8:0] key, least_q;
  logic [31:0] column_q, row_q;
  logic is_better_q;

  for (genvar leaf = 0; leaf < Leaves; leaf++) begin : g_leaf
    assign nodes[Leaves+leaf] = {!own_i[leaf%Lanes], pixels_i[leaf%Lanes*8+:8], 7'(leaf % Lanes)};
  end
  for (genvar node = 1; node < Leaves; node++) begin : g_node
    logic [15:0] lower, upper, lesser_q;

    assign lower = nodes[2*node];
    assign upper = nodes[2*node+1];
    always_ff @(posedge clk_i) lesser_q <= upper[15:7] < lower[15:7] ? upper : lower;
    assign nodes[node] = lesser_q;
  end
  assign {key, lane} = nodes[1];

  // Find the winning lane's position, from the rows that start at or before it.
  always_comb begin
    rows_down  = '0;
    last_start = '0;
    for (int i = 1; i < Lanes; i++) begin
      rows_down = rows_down + 7'(starts_i[i] && 7'(i) <= lane);
      if (starts_i[i] && 7'(i) <= lane) last_start = 7'(i);
    end
  end

  assign least_o = least_q[7:0];
  always_ff @(posedge clk_i) begin
    is_better_q <= valid_i && key < least_q;
    if (valid_i && key < least_q) least_q <= key;
    {column_q, row_q, rows_down_q, lane_q, last_start_q} <= {column_i, row_i, rows_down, lane, last_start};
    if (is_better_q) begin
      place_o[63:32] <= row_q + 32'(rows_down_q);
      place_o[31:0]  <= rows_down_q == '0 ? column_q + 32'(lane_q) : 32'({lane_q - last_start_q});
    end
    if (rst_i) begin
      is_better_q <= 1'b0;
      least_q <= {is_fresh_i, least_i};
      place_o <= place_i;
    end
  end
endmodule
