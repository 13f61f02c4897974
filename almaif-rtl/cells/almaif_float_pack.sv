// Rounds a normalised number to the nearest single-precision one, with ties to even. It is the last stage of
// almaif_float_adder and almaif_float_multiplier. A result that is too large becomes infinity.
//
// Ports:
//   significand_i  The hidden bit, the 23 bits of the fraction, the round bit and the sticky bit. Without the
//                  hidden bit, the number is subnormal or zero.
//   exponent_i     The biased exponent. It counts only if the hidden bit is set.
//   is_nan_i       Makes the result the quiet NaN 0x7FC00000.
//   is_infinite_i  Unless is_nan_i is set, makes the result an infinity with the sign sign_i.
//
// Timing: one register, which loads in a cycle with step_i. There is no reset.
module almaif_float_pack (
    input  logic        clk_i,
    input  logic        step_i,
    input  logic        sign_i,
    input  logic [ 8:0] exponent_i,
    input  logic [25:0] significand_i,
    input  logic        is_infinite_i,
    input  logic        is_nan_i,
    output logic [31:0] result_o
);
  logic [30:0] rounded;
  logic is_normal, rounds_up, overflows;

  assign is_normal = significand_i[25];
  assign rounds_up = significand_i[1] && (significand_i[2] || significand_i[0]);
  // A carry out of the fraction raises the exponent, if need be to that of infinity.
  assign rounded = {is_normal ? exponent_i[7:0] : 8'd0, significand_i[24:2]} + 31'(rounds_up);
  assign overflows = is_normal && (exponent_i[8] || exponent_i[7:0] == '1);

  always_ff @(posedge clk_i) begin
    if (step_i) begin
      if (is_nan_i || is_infinite_i || overflows) result_o <= {sign_i && !is_nan_i, 8'hFF, is_nan_i, 22'b0};
      else result_o <= {sign_i, rounded};
    end
  end
endmodule
