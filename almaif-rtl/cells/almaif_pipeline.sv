// The handshake of a pipeline of Stages registers, all of which load when step_o is set.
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
