// Turns a layer's 32-bit sum into an 8-bit output. The sum passes through a ReLU, is multiplied by scale_i and
// divided by 2^shift_i, with halves rounded up. Then offset_i, a signed number, is added, and the result is
// clamped to -128..127.
//
// Timing: a pipeline of 7 stages that never stalls. offset_i is fixed for a launch. There is no reset.
module requantizer (
    input  logic        clk_i,
    input  logic [31:0] sum_i,
    input  logic [31:0] scale_i,
    input  logic [ 5:0] shift_i,
    input  logic [ 8:0] offset_i,
    output logic [ 7:0] result_o
);
  logic [62:0] product;
  logic [5:0] shift;
  logic [2:0] fine_shift_q;
  // The quotient has one bit after the point. Above 511 it is too large for any offset.
  logic [16:0] coarse_q, fine;
  logic [9:0] quotient_q;
  logic [10:0] total_q;
  logic [7:0] has_bits_above;
  logic coarse_overflows_q, quotient_overflows_q, total_overflows_q;

  almaif_multiplier #(.Bits(32), .ProductBits(63)) multiplier (
      .clk_i, .step_i(1'b1), .a_i(sum_i[31] ? 32'd0 : sum_i), .b_i(scale_i), .product_o(product)
  );
  almaif_delay #(.Width(6), .Stages(3)) shifts (.clk_i, .step_i(1'b1), .data_i(shift_i), .data_o(shift));

  always_comb for (int i = 0; i < 8; i++) has_bits_above[i] = product >> (8 * i + 16) != '0;
  assign fine = coarse_q >> fine_shift_q;

  always_ff @(posedge clk_i) begin
    coarse_q <= 17'({product, 1'b0} >> {shift[5:3], 3'b0});
    coarse_overflows_q <= has_bits_above[shift[5:3]];
    fine_shift_q <= shift[2:0];

    quotient_q <= fine[9:0];
    quotient_overflows_q <= coarse_overflows_q || fine[16:10] != '0;

    total_q <= {2'b0, quotient_q[9:1]} + {{2{offset_i[8]}}, offset_i} + 11'(quotient_q[0]);
    total_overflows_q <= quotient_overflows_q;

    if (total_overflows_q || (!total_q[10] && total_q[9:7] != '0)) result_o <= 8'h7F;
    else if (total_q[10] && total_q[9:7] != '1) result_o <= 8'h80;
    else result_o <= total_q[7:0];
  end
endmodule
