// Multiplies a_i by b_i in IEEE 754 single precision. almaif_float_round describes the rounding.
//
// Timing: a pipeline of three stages, all of which load in a cycle with step_i. result_o belongs to the
// operands of three steps earlier. There is no reset.
module almaif_float_multiply (
    input  logic        clk_i,
    input  logic        step_i,
    input  logic [31:0] a_i,
    input  logic [31:0] b_i,
    output logic [31:0] result_o
);
  logic [47:0] significand_q;
  logic [9:0] exponent_q;
  logic sign_q, is_infinite_q, is_nan_q, a_is_normal, b_is_normal, is_special;

  assign a_is_normal = a_i[30:23] != '0;
  assign b_is_normal = b_i[30:23] != '0;
  // An operand is infinite or NaN.
  assign is_special = a_i[30:23] == '1 || b_i[30:23] == '1;

  always_ff @(posedge clk_i) begin
    if (step_i) begin
      sign_q <= a_i[31] ^ b_i[31];
      significand_q <= 48'({a_is_normal, a_i[22:0]}) * 48'({b_is_normal, b_i[22:0]});
      exponent_q <= (a_is_normal ? 10'(a_i[30:23]) : 10'd1)
          + (b_is_normal ? 10'(b_i[30:23]) : 10'd1) - 10'd126;
      is_infinite_q <= is_special;
      is_nan_q <= a_i[30:0] > 31'h7F80_0000 || b_i[30:0] > 31'h7F80_0000
          || (is_special && (a_i[30:0] == '0 || b_i[30:0] == '0));
    end
  end

  almaif_float_round round (
      .sign_i(sign_q), .exponent_i(exponent_q), .significand_i(significand_q),
      .is_infinite_i(is_infinite_q), .is_nan_i(is_nan_q), .*
  );
endmodule
