// Normalises significand_i * 2^(exponent_i - 174) and rounds it to the nearest single-precision number,
// with ties to even. Subnormal results are kept, and a result that is too large becomes infinity.
//
// Ports:
//   exponent_i     A signed number, in two's complement.
//   is_nan_i       Makes the result the quiet NaN 0x7FC00000.
//   is_infinite_i  Unless is_nan_i is set, makes the result an infinity with the sign sign_i.
//
// Timing: a pipeline of two stages, both of which load in a cycle with step_i. There is no reset.
module almaif_float_round (
    input  logic        clk_i,
    input  logic        step_i,
    input  logic        sign_i,
    input  logic [ 9:0] exponent_i,
    input  logic [47:0] significand_i,
    input  logic        is_infinite_i,
    input  logic        is_nan_i,
    output logic [31:0] result_o
);
  logic [47:0] normalized;
  logic [9:0] exponent, exponent_q, subnormal_shift;
  // The top 24 bits of the significand, the round bit and the sticky bit.
  logic [25:0] truncated_q;
  logic [51:0] shifted;
  logic sign_q, is_infinite_q, is_nan_q, is_subnormal, rounds_up;

  always_comb begin
    normalized = significand_i;
    exponent = exponent_i;
    // Shift out the leading zeros, by 32, 16, 8, 4, 2 and 1 places.
    for (int i = 5; i >= 0; i--) begin
      if (normalized >> (48 - 2 ** i) == '0) begin
        normalized = normalized << 2 ** i;
        exponent = exponent - 10'(2 ** i);
      end
    end
  end

  assign is_subnormal = exponent_q[9] || exponent_q == '0;
  assign subnormal_shift = 10'd1 - exponent_q;
  assign shifted = {truncated_q, 26'b0}
      >> (!is_subnormal ? 5'd0 : subnormal_shift > 10'd26 ? 5'd26 : subnormal_shift[4:0]);
  assign rounds_up = shifted[27] && (shifted[28] || shifted[26:0] != '0);

  always_ff @(posedge clk_i) begin
    if (step_i) begin
      sign_q <= sign_i;
      exponent_q <= exponent;
      is_infinite_q <= is_infinite_i;
      is_nan_q <= is_nan_i;
      truncated_q <= {normalized[47:23], normalized[22:0] != '0};
      if (is_nan_q) result_o <= 32'h7FC0_0000;
      else if (is_infinite_q || (shifted[51] && exponent_q >= 10'd255)) result_o <= {sign_q, 31'h7F80_0000};
      else result_o <= {sign_q, {shifted[51] ? exponent_q[7:0] : 8'd0, shifted[50:28]} + 31'(rounds_up)};
    end
  end
endmodule
