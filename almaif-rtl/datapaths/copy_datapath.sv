// Copies the bytes of in_i to out_o.
//
// Timing: one group a cycle, with a latency of one cycle.
// docs/new-kernel.md describes the ports that all datapaths have.
module copy_datapath #(
    parameter int Lanes = 4
) (
    input  logic clk_i,
    input  logic rst_i,
    input  logic in_valid_i,
    output logic in_ready_o,
    output logic out_valid_o,
    input  logic out_ready_i,
    input  logic [Lanes*8-1:0] in_i,
    output logic [Lanes*8-1:0] out_o
);
  logic step;

  almaif_pipeline #(.Stages(1)) pipeline (.step_o(step), .*);

  always_ff @(posedge clk_i) if (step) out_o <= in_i;
endmodule
