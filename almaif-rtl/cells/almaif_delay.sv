// A shift register of Stages words, to keep a value in step with a pipeline.
//
// Timing: every stage loads in a cycle with step_i, so data_o is the value that data_i had Stages steps
// earlier. There is no reset.
module almaif_delay #(
    parameter int Width  = 8,
    parameter int Stages = 1
) (
    input  logic             clk_i,
    input  logic             step_i,
    input  logic [Width-1:0] data_i,
    output logic [Width-1:0] data_o
);
  logic [Stages*Width-1:0] stages_q;

  always_ff @(posedge clk_i) if (step_i) stages_q <= (Stages * Width)'({stages_q, data_i});
  assign data_o = stages_q[(Stages-1)*Width+:Width];
endmodule
