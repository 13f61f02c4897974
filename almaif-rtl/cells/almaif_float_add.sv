// Adds a_i and b_i in IEEE 754 single precision. almaif_float_round describes the rounding.
//
// Timing: a pipeline of three stages, all of which load in a cycle with step_i. result_o belongs to the
// operands of three steps earlier. There is no reset.
module almaif_float_add (
    input  logic        clk_i,
    input  logic        step_i,
    input  logic [31:0] a_i,
    input  logic [31:0] b_i,
    output logic [31:0] result_o
);
  logic [31:0] larger, smaller;
  logic [7:0] larger_exponent, smaller_exponent, exponent_gap;
  // The smaller operand's significand, shifted right to line up with the larger one's.
  logic [53:0] shifted;
  logic [27:0] augend, addend, significand_q;
  logic [9:0] exponent_q;
  logic sign_q, is_infinite_q, is_nan_q, is_opposite;

  assign {larger, smaller} = a_i[30:0] < b_i[30:0] ? {b_i, a_i} : {a_i, b_i};
  assign larger_exponent = larger[30:23] == '0 ? 8'd1 : larger[30:23];
  assign smaller_exponent = smaller[30:23] == '0 ? 8'd1 : smaller[30:23];
  assign exponent_gap = larger_exponent - smaller_exponent;
  assign shifted = {smaller[30:23] != '0, smaller[22:0], 30'b0}
      >> (exponent_gap > 8'd27 ? 5'd27 : exponent_gap[4:0]);
  assign augend = {1'b0, larger[30:23] != '0, larger[22:0], 3'b0};
  // Both significands get three more bits for rounding: guard, round and sticky.
  assign addend = {1'b0, shifted[53:28], shifted[27:0] != '0};
  assign is_opposite = a_i == {~b_i[31], b_i[30:0]};

  always_ff @(posedge clk_i) begin
    if (step_i) begin
      sign_q <= larger[31] && !is_opposite;
      significand_q <= larger[31] == smaller[31] ? augend + addend : augend - addend;
      exponent_q <= 10'(larger_exponent) + 10'd1;
      is_infinite_q <= larger[30:23] == '1;
      is_nan_q <= larger[30:23] == '1 && (larger[22:0] != '0 || is_opposite);
    end
  end

  almaif_float_round round (
      .sign_i(sign_q), .exponent_i(exponent_q), .significand_i({significand_q, 20'b0}),
      .is_infinite_i(is_infinite_q), .is_nan_i(is_nan_q), .*
  );
endmodule
