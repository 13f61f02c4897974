// Delays a valid bit by Stages cycles. Unlike almaif_delay, it is emptied by a reset.
module valid_delay #(
    parameter int Stages = 1
) (
    input  logic clk_i,
    input  logic rst_i,
    input  logic valid_i,
    output logic valid_o
);
  logic [Stages-1:0] valid_q;

  always_ff @(posedge clk_i) valid_q <= rst_i ? '0 : Stages'({valid_q, valid_i});
  assign valid_o = valid_q[Stages-1];
endmodule
