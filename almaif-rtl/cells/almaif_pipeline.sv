// The valid/ready handshake for a pipeline of Stages registers. The user provides the data registers, and
// loads all of them in each cycle in which step_o is high.
//
// Timing: the pipeline takes one group a cycle, and a group appears at the output Stages steps after it
// was taken. The whole pipeline stalls while the output is valid and not ready, so in_ready_o depends on
// out_ready_i within the same cycle. Reset empties it.
module almaif_pipeline #(
    parameter int Stages = 1
) (
    input  logic clk_i,
    input  logic rst_i,
    input  logic in_valid_i,
    output logic in_ready_o,
    output logic out_valid_o,
    input  logic out_ready_i,
    output logic step_o
);
  logic [Stages-1:0] valid_q;

  assign out_valid_o = valid_q[Stages-1];
  assign step_o = !out_valid_o || out_ready_i;
  assign in_ready_o = step_o;

  always_ff @(posedge clk_i) begin
    if (step_o) valid_q <= Stages'({valid_q, in_valid_i});
    if (rst_i) valid_q <= '0;
  end
endmodule
