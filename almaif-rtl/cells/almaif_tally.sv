// A counter that adds up the set bits of a lane mask, for reductions that count items.
//
// Ports:
//   total_i  The starting value, which is loaded during reset.
//   step_i   Adds the number of set bits in lanes_i to the total, which wraps at Bits bits.
//   total_o  The total, which includes a step from the following cycle on.
module almaif_tally #(
    parameter int Lanes = 4,
    parameter int Bits  = 32
) (
    input  logic             clk_i,
    input  logic             rst_i,
    input  logic             step_i,
    input  logic [Lanes-1:0] lanes_i,
    input  logic [ Bits-1:0] total_i,
    output logic [ Bits-1:0] total_o
);
  localparam int CountBits = $clog2(Lanes + 1);

  logic [CountBits-1:0] count;

  always_comb begin
    count = '0;
    for (int lane = 0; lane < Lanes; lane++) count = count + CountBits'(lanes_i[lane]);
  end

  always_ff @(posedge clk_i) begin
    if (step_i) total_o <= total_o + Bits'(count);
    if (rst_i) total_o <= total_i;
  end
endmodule
