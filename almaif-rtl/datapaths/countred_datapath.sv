// Counts the 32-bit pixels whose low byte, the red component, is above 100. out_i is the count that the
// previous slice left, and out_o is the count so far.
//
// Timing: one group a cycle, with a latency of one cycle.
// docs/new-kernel.md describes the ports that all datapaths have.
module countred_datapath #(
    parameter int Lanes = 4
) (
    input  logic clk_i,
    input  logic rst_i,
    input  logic in_valid_i,
    output logic in_ready_o,
    output logic out_valid_o,
    input  logic out_ready_i,
    input  logic [Lanes-1:0] own_i,
    input  logic [Lanes*32-1:0] pixels_i,
    input  logic [31:0] out_i,
    output logic [31:0] out_o
);
  logic [Lanes-1:0] is_red_q;
  logic step, unused;

  assign unused = ^pixels_i;
  almaif_pipeline #(.Stages(1)) pipeline (.step_o(step), .*);
  almaif_tally #(.Lanes(Lanes), .Bits(32)) tally (
      .clk_i, .rst_i, .step_i(out_valid_o && out_ready_i), .lanes_i(is_red_q & own_i),
      .total_i(out_i), .total_o(out_o)
  );

  always_ff @(posedge clk_i) begin
    if (step) for (int lane = 0; lane < Lanes; lane++) is_red_q[lane] <= pixels_i[lane*32+:8] > 8'd100;
  end
endmodule
