// One lane of fir_datapath. It multiplies Taps samples by Taps coefficients and adds the products to sum_o.
// The newest sample is in the highest bits of samples_i, and is multiplied by the lowest coefficient.
//
// Timing: three steps multiply, log2(Taps) add the products in a tree, and one adds that to sum_o. With
// restart_i, that last step starts a new sum.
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
  // The tree is a heap: node n is the sum of the nodes 2n and 2n + 1, and the products are its leaves.
  logic [31:0] nodes[1:2*Taps-1];

  for (genvar tap = 0; tap < Taps; tap++) begin : g_product
    almaif_multiplier #(.Bits(32)) multiplier (
        .clk_i, .step_i, .a_i(taps_i[tap*32+:32]), .b_i(samples_i[(Taps-1-tap)*32+:32]),
        .product_o(nodes[Taps+tap])
    );
  end
  for (genvar node = 1; node < Taps; node++) begin : g_sum
    logic [31:0] sum_q;

    always_ff @(posedge clk_i) if (step_i) sum_q <= nodes[2*node] + nodes[2*node+1];
    assign nodes[node] = sum_q;
  end

  always_ff @(posedge clk_i) if (step_i) sum_o <= (restart_i ? '0 : sum_o) + nodes[1];
endmodule
