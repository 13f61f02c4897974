// Finds the darkest and the brightest pixel of the picture in_i, and the position at which each first
// occurs. A position has the column in its low word and the row in its high word. The inputs min_i to
// maxloc_i are the results that the previous slice left, unless is_fresh_i is set.
//
// Timing: one group a cycle, with a latency of one cycle.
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
  logic [Lanes*8-1:0] pixels_q;
  logic [31:0] column, row;
  logic [Lanes:0] starts;
  logic [7:0] inverted_max;
  logic step, out_handshake;

  almaif_pipeline #(.Stages(1)) pipeline (.step_o(step), .*);
  almaif_cursor #(.Lanes(Lanes)) cursor (
      .step_i(out_handshake), .column_o(column), .row_o(row), .starts_o(starts), .*
  );

  always_ff @(posedge clk_i) if (step) pixels_q <= in_i;
  assign out_handshake = out_valid_o && out_ready_i;
  assign max_o = ~inverted_max;

  minmaxloc_least #(.Lanes(Lanes)) darkest (
      .step_i(out_handshake), .pixels_i(pixels_q), .column_i(column), .row_i(row), .starts_i(starts),
      .least_i(min_i), .place_i(minloc_i), .least_o(min_o), .place_o(minloc_o), .*
  );
  minmaxloc_least #(.Lanes(Lanes)) brightest (
      .step_i(out_handshake), .pixels_i(~pixels_q), .column_i(column), .row_i(row), .starts_i(starts),
      .least_i(~max_i), .place_i(maxloc_i), .least_o(inverted_max), .place_o(maxloc_o), .*
  );
endmodule
