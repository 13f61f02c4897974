// A test datapath with a small input and a small output whose sizes are not whole words. It relies on the zeros
// that follow the end of the input.
module histogram_datapath #(
    parameter int Lanes = 1
) (
    input  logic             clk_i,
    input  logic             rst_i,
    input  logic             in_valid_i,
    output logic             in_ready_o,
    output logic             out_valid_o,
    input  logic             out_ready_i,
    input  logic [Lanes-1:0] own_i,
    input  logic [      7:0] text_i,
    input  logic [  8*8-1:0] weights_i,
    input  logic [  7*8-1:0] bins_i,
    output logic [  7*8-1:0] bins_o
);
  assign {in_ready_o, out_valid_o} = {out_ready_i, in_valid_i};

  always_ff @(posedge clk_i) begin
    if (out_valid_o && out_ready_i && own_i[0])
      bins_o[text_i%7*8+:8] <= bins_o[text_i%7*8+:8] + weights_i[text_i%8*8+:8];
    if (rst_i) bins_o <= bins_i;
  end
endmodule
