// One lane of fir_datapath. It multiplies Taps samples by Taps coefficients and adds the products to sum_o.
// The newest sample is in the highest bits of samples_i, and is multiplied by the lowest coefficient.
//
// Timing: one step multiplies, and the next adds. With restart_i, that second step starts a new sum.
module fir_sum #(
    parameter int Taps = 16
) (
    input  logic               clk_i,
    input  logic               step_i,
    input  logic [Taps*32-1:0] samples_i,
    input  logic [Taps*32-1:0] taps_i,
    input  logic               restart_i,
    output logic [       31:0] sum_o
);
  logic [Taps*32-1:0] products_q;
  logic [31:0] sum;

  always_comb begin
    sum = restart_i ? '0 : sum_o;
    for (int tap = 0; tap < Taps; tap++) sum = sum + products_q[tap*32+:32];
  end

  always_ff @(posedge clk_i) begin
    if (step_i) begin
      for (int tap = 0; tap < Taps; tap++)
        products_q[tap*32+:32] <= taps_i[tap*32+:32] * samples_i[(Taps-1-tap)*32+:32];
      sum_o <= sum;
    end
  end
endmodule
