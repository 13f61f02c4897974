// Keeps the smallest pixel seen so far, and the {row, column} at which it first occurred.
//
// Ports:
//   pixels_i, own_i             A group, and which of its lanes count.
//   column_i, row_i, starts_i   The group's position, from almaif_cursor.
//   least_i, place_i            The result of the previous slice, which is loaded during reset. With
//                               is_fresh_i there is no such result, and any pixel replaces it.
//   least_o, place_o            The result so far.
//
// Timing: a cycle with step_i takes one group, which the result includes from the next cycle on.
module minmaxloc_least #(
    parameter int Lanes = 4
) (
    input  logic               clk_i,
    input  logic               rst_i,
    input  logic               step_i,
    input  logic [Lanes*8-1:0] pixels_i,
    input  logic [  Lanes-1:0] own_i,
    input  logic [       31:0] column_i,
    input  logic [       31:0] row_i,
    input  logic [    Lanes:0] starts_i,
    input  logic               is_fresh_i,
    input  logic [        7:0] least_i,
    input  logic [       63:0] place_i,
    output logic [        7:0] least_o,
    output logic [       63:0] place_o
);
  // A tree of comparisons moves the smallest key to the lowest 16 bits. A key is {not own, pixel, lane},
  // so lanes outside the slice lose, and the lowest lane wins a tie.
  logic [Lanes*16-1:0] keys;
  logic [6:0] lane, rows_down, last_start;
  logic [8:0] least_q;

  always_comb begin
    for (int i = 0; i < Lanes; i++) keys[i*16+:16] = {!own_i[i], pixels_i[i*8+:8], 7'(i)};
    for (int span = Lanes / 2; span > 0; span = span / 2) begin
      for (int i = 0; i < span; i++) begin
        if (keys[(i+span)*16+:16] < keys[i*16+:16]) keys[i*16+:16] = keys[(i+span)*16+:16];
      end
    end
    // Find the winning lane's position, from the rows that start at or before it.
    lane = keys[6:0];
    rows_down = '0;
    last_start = '0;
    for (int i = 1; i < Lanes; i++) begin
      if (starts_i[i] && 7'(i) <= lane) begin
        rows_down  = rows_down + 7'd1;
        last_start = 7'(i);
      end
    end
  end

  assign least_o = least_q[7:0];
  always_ff @(posedge clk_i) begin
    if (step_i && keys[15:7] < least_q) begin
      least_q <= keys[15:7];
      place_o <= {row_i + 32'(rows_down), (rows_down == '0 ? column_i : '0) + {25'b0, lane - last_start}};
    end
    if (rst_i) begin
      least_q <= {is_fresh_i, least_i};
      place_o <= place_i;
    end
  end
endmodule
