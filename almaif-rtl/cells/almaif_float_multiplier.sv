// Multiplies a_i by b_i in IEEE 754 single precision, with subnormal numbers. almaif_float_pack describes the
// rounding.
//
// Timing: a pipeline of almaif_float_pkg::MultiplierStages stages, all of which load in a cycle with step_i.
// There is no reset.
module almaif_float_multiplier (
    input  logic        clk_i,
    input  logic        step_i,
    input  logic [31:0] a_i,
    input  logic [31:0] b_i,
    output logic [31:0] result_o
);
  // A register's name ends in the number of its stage. `base` is the result's exponent if the product is
  // not shifted, in two's complement.
  logic [23:0] a_1_q, b_1_q;
  logic [47:0] product_3;
  logic [32:0] coarse_4_q;
  logic [25:0] significand_5_q;
  logic [9:0] sum_1_q, base_2_q;
  logic [8:0] exponent_3_q, exponent_4_q, exponent_5_q;
  logic [4:0] highest_2_q;
  logic [5:0] shift_3_q;
  logic [2:0] shift_4_q;
  logic [5:1] sign_q;
  logic [5:2] is_infinite_q, is_nan_q;
  logic a_is_special_1_q, b_is_special_1_q, is_sticky_4_q, can_normalize_4_q;

  // Stage 1 unpacks the operands. A subnormal number has the exponent 1, and no hidden bit.
  logic [23:0] a_significand, b_significand;

  assign a_significand = {a_i[30:23] != '0, a_i[22:0]};
  assign b_significand = {b_i[30:23] != '0, b_i[22:0]};

  // Stages 1 to 3 multiply. Meanwhile they find how far to shift the product right: by the position of the
  // highest bit of a subnormal operand, or by 23 if there is none, or further if the result underflows. Two
  // subnormal operands always underflow.
  logic [9:0] exponent, underflow_shift;
  logic [4:0] highest;
  logic underflows;

  almaif_multiplier #(.Bits(24), .ProductBits(48)) multiplier (
      .clk_i, .step_i, .a_i(a_significand), .b_i(b_significand), .product_o(product_3)
  );
  almaif_highest_one leading (.word_i({8'b0, a_1_q[23] ? b_1_q : a_1_q}), .position_o(highest));
  assign exponent = base_2_q + 10'(highest_2_q);
  assign underflows = exponent[9] || exponent == '0;
  assign underflow_shift = 10'd1 - base_2_q;

  // Stage 4 shifts by whole bytes. Stage 5 shifts by the rest, which leaves at most one leading zero in a
  // normal result, and removes that.
  logic [48:0] extended;
  logic [25:0] fine;
  logic is_sticky, normalizes;

  assign extended = {product_3, 1'b0};
  assign fine = 26'(coarse_4_q >> shift_4_q);
  assign is_sticky = is_sticky_4_q || (coarse_4_q[7:0] & ~(8'hFF << shift_4_q)) != '0;
  assign normalizes = !fine[25] && can_normalize_4_q;

  always_ff @(posedge clk_i) begin
    if (step_i) begin
      a_1_q <= a_significand;
      b_1_q <= b_significand;
      sum_1_q <= 10'({a_i[30:24], a_i[23] || !a_significand[23]})
          + 10'({b_i[30:24], b_i[23] || !b_significand[23]});
      sign_q <= {sign_q[4:1], a_i[31] != b_i[31]};
      a_is_special_1_q <= a_i[30:23] == '1;
      b_is_special_1_q <= b_i[30:23] == '1;

      base_2_q <= sum_1_q - 10'd149;
      highest_2_q <= highest;
      is_infinite_q <= {is_infinite_q[4:2], a_is_special_1_q || b_is_special_1_q};
      is_nan_q <= {
        is_nan_q[4:2],
        (a_is_special_1_q && (a_1_q[22:0] != '0 || b_1_q == '0))
            || (b_is_special_1_q && (b_1_q[22:0] != '0 || a_1_q == '0))
      };

      exponent_3_q <= underflows ? 9'd1 : exponent[8:0];
      shift_3_q <= !underflows ? 6'(highest_2_q) : underflow_shift[9:6] != '0 ? '1 : underflow_shift[5:0];

      coarse_4_q <= 33'(extended >> {shift_3_q[5:3], 3'b0});
      is_sticky_4_q <= (extended & ~({49{1'b1}} << {shift_3_q[5:3], 3'b0})) != '0;
      shift_4_q <= shift_3_q[2:0];
      exponent_4_q <= exponent_3_q;
      can_normalize_4_q <= exponent_3_q != 9'd1;

      significand_5_q <= normalizes ? {fine[24:0], is_sticky} : {fine[25:1], fine[0] || is_sticky};
      exponent_5_q <= normalizes ? exponent_4_q - 9'd1 : exponent_4_q;
    end
  end

  almaif_float_pack pack (
      .sign_i(sign_q[5]), .exponent_i(exponent_5_q), .significand_i(significand_5_q),
      .is_infinite_i(is_infinite_q[5]), .is_nan_i(is_nan_q[5]), .*
  );
endmodule
