// Computes value_i * Factor + Addend by shifting and adding, so that it takes no multiplier block.
//
// Timing: one cycle.
module almaif_scale #(
    parameter int Bits   = 32,
    parameter int Factor = 1,
    parameter int Addend = 0
) (
    input  logic            clk_i,
    input  logic [    31:0] value_i,
    output logic [Bits-1:0] result_o
);
  logic [Bits-1:0] result;

  always_comb begin
    result = Bits'(Addend);
    for (int i = 0; i < $clog2(Factor + 1); i++) if (Factor[i]) result = result + (Bits'(value_i) << i);
  end
  always_ff @(posedge clk_i) result_o <= result;
endmodule
