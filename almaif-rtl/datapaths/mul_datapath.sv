// Writes a_i * b_i to out_o, for integers of Bits bits. The product wraps.
//
// Timing: one group a cycle, with a latency of three cycles.
// docs/new-kernel.md describes the ports that all datapaths have.
module mul_datapath #(
    parameter int Lanes = 4,
    parameter int Bits = 32
) (
    input  logic clk_i,
    input  logic rst_i,
    input  logic in_valid_i,
    output logic in_ready_o,
    output logic out_valid_o,
    input  logic out_ready_i,
    input  logic [Lanes*Bits-1:0] a_i,
    input  logic [Lanes*Bits-1:0] b_i,
    output logic [Lanes*Bits-1:0] out_o
);
  logic step;

  almaif_pipeline #(.Stages(3)) pipeline (.step_o(step), .*);

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
    almaif_multiplier #(.Bits(Bits)) multiplier (
        .clk_i, .step_i(step), .a_i(a_i[lane*Bits+:Bits]), .b_i(b_i[lane*Bits+:Bits]),
        .product_o(out_o[lane*Bits+:Bits])
    );
  end
endmodule
