// The sum of the nine products of pixels_i and weights_i, in single precision. The products are added from
// left to right, as on the CPU. A tree of adders would be faster, but would round differently.
//
// Timing: a pipeline of one multiplier and eight adders, all of whose stages load in a cycle with step_i.
module conv2d_sum (
    input  logic            clk_i,
    input  logic            step_i,
    input  logic [9*32-1:0] pixels_i,
    input  logic [9*32-1:0] weights_i,
    output logic [    31:0] sum_o
);
  logic [9*32-1:0] sums;

  for (genvar i = 0; i < 9; i++) begin : g_term
    logic [31:0] product;

    almaif_float_multiplier multiplier (
        .clk_i, .step_i, .a_i(pixels_i[i*32+:32]), .b_i(weights_i[i*32+:32]), .result_o(product)
    );
    if (i == 0) begin : g_first
      assign sums[31:0] = product;
    end else begin : g_later
      logic [31:0] term;

      if (i == 1) begin : g_undelayed
        assign term = product;
      end else begin : g_delayed
        almaif_delay #(.Width(32), .Stages(almaif_float_pkg::AdderStages * (i - 1))) delay (
            .clk_i, .step_i, .data_i(product), .data_o(term)
        );
      end
      almaif_float_adder adder (
          .clk_i, .step_i, .a_i(sums[(i-1)*32+:32]), .b_i(term), .result_o(sums[i*32+:32])
      );
    end
  end
  assign sum_o = sums[8*32+:32];
endmodule
