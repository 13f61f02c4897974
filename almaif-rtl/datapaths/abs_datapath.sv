// Writes the absolute value of each float in in_i to out_o, by clearing its sign bit.
//
// Timing: one group a cycle, with a latency of one cycle.
// docs/new-kernel.md describes the ports that all datapaths have.
module abs_datapath #(
    parameter int Lanes = 4
) (
    input  logic clk_i,
    input  logic rst_i,
    input  logic in_valid_i,
    output logic in_ready_o,
    output logic out_valid_o,
    input  logic out_ready_i,
    input  logic [Lanes*32-1:0] in_i,
    output logic [Lanes*32-1:0] out_o
);
  logic step;

  almaif_pipeline #(.Stages(1)) pipeline (.step_o(step), .*);

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
    always_ff @(posedge clk_i) if (step) out_o[lane*32+:32] <= in_i[lane*32+:32] & 32'h7FFF_FFFF;
  end
endmodule
