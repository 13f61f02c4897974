// Writes the direction of each gradient (x_i, y_i) to out_o, as a byte. phase_search finds it exactly.
//
// Timing: one group a cycle, with a latency of 22 cycles.
// docs/new-kernel.md describes the ports that all datapaths have.
module phase_datapath #(
    parameter int Lanes = 4
) (
    input  logic clk_i,
    input  logic rst_i,
    input  logic in_valid_i,
    output logic in_ready_o,
    output logic out_valid_o,
    input  logic out_ready_i,
    input  logic [Lanes*16-1:0] x_i,
    input  logic [Lanes*16-1:0] y_i,
    output logic [Lanes*8-1:0] out_o
);
  logic step;

  almaif_pipeline #(.Stages(22)) pipeline (.step_o(step), .*);

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
    phase_search search (
        .clk_i, .step_i(step), .x_i(x_i[lane*16+:16]), .y_i(y_i[lane*16+:16]), .phase_o(out_o[lane*8+:8])
    );
  end
endmodule
