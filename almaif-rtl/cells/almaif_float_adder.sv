// Adds a_i and b_i in IEEE 754 single precision, with subnormal numbers. almaif_float_pack describes the
// rounding.
//
// Timing: a pipeline of almaif_float_pkg::AdderStages stages, all of which load in a cycle with step_i.
// There is no reset.
module almaif_float_adder (
    input  logic        clk_i,
    input  logic        step_i,
    input  logic [31:0] a_i,
    input  logic [31:0] b_i,
    output logic [31:0] result_o
);
  // A register's name ends in the number of its stage.
  logic [23:0] larger_1_q, smaller_1_q, larger_2_q;
  logic [26:0] smaller_2_q;
  logic [27:0] sum_3_q, limit_3_q, sum_4_q;
  logic [25:0] significand_5_q;
  logic [7:0] gap_1_q, exponent_1_q, exponent_2_q, exponent_3_q;
  logic [8:0] exponent_4_q, exponent_5_q;
  logic [4:0] shift_4_q;
  logic [5:1] sign_q;
  logic [3:1] subtracts_q;
  logic [5:2] is_infinite_q, is_nan_q;
  logic are_both_special_1_q;

  // Stage 1 orders the operands by magnitude. A subnormal number has the exponent 1, and no hidden bit.
  logic [23:0] a_significand, b_significand;
  logic [7:0] a_exponent, b_exponent;
  logic swaps;

  assign a_significand = {a_i[30:23] != '0, a_i[22:0]};
  assign b_significand = {b_i[30:23] != '0, b_i[22:0]};
  assign a_exponent = a_i[30:23] | 8'(!a_significand[23]);
  assign b_exponent = b_i[30:23] | 8'(!b_significand[23]);
  assign swaps = a_i[30:0] < b_i[30:0];

  // Stage 2 lines the smaller significand up with the larger, and gives it guard, round and sticky bits.
  logic [25:0] aligned;
  logic [4:0] distance;
  logic is_sticky;

  assign distance = gap_1_q[7:5] != '0 ? '1 : gap_1_q[4:0];
  assign aligned = {smaller_1_q, 2'b0} >> distance;
  assign is_sticky = ({smaller_1_q, 2'b0} & ~({26{1'b1}} << distance)) != '0;

  // Stage 3 adds. Stage 4 counts the leading zeros, but only down to the bit `limit`, beyond which the
  // exponent would fall below 1. Stage 5 shifts them out.
  logic [4:0] highest;
  logic [27:0] normalized;

  almaif_highest_one leading (.word_i({sum_3_q | limit_3_q, 4'b0}), .position_o(highest));
  assign normalized = sum_4_q << shift_4_q;

  always_ff @(posedge clk_i) begin
    if (step_i) begin
      {larger_1_q, smaller_1_q} <= swaps ? {b_significand, a_significand} : {a_significand, b_significand};
      exponent_1_q <= swaps ? b_exponent : a_exponent;
      gap_1_q <= swaps ? b_exponent - a_exponent : a_exponent - b_exponent;
      sign_q[1] <= swaps ? b_i[31] : a_i[31];
      subtracts_q <= {subtracts_q[2:1], a_i[31] != b_i[31]};
      are_both_special_1_q <= a_i[30:23] == '1 && b_i[30:23] == '1;

      larger_2_q <= larger_1_q;
      smaller_2_q <= {aligned, is_sticky};
      exponent_2_q <= exponent_1_q;
      sign_q[3:2] <= sign_q[2:1];
      is_infinite_q <= {is_infinite_q[4:2], exponent_1_q == '1};
      is_nan_q <= {
        is_nan_q[4:2],
        (exponent_1_q == '1 && larger_1_q[22:0] != '0) || (are_both_special_1_q && subtracts_q[1])
      };

      // The 1 that completes a negation goes in the unused lowest bit of the other operand.
      sum_3_q <= {1'b0, larger_2_q, 2'b0, subtracts_q[2]} + ({1'b0, smaller_2_q} ^ {28{subtracts_q[2]}});
      limit_3_q <= 28'h800_0000 >> exponent_2_q;
      exponent_3_q <= exponent_2_q;

      sum_4_q <= sum_3_q;
      shift_4_q <= ~highest;
      exponent_4_q <= 9'(exponent_3_q) + 9'd1;
      // Operands that cancel exactly give +0.
      sign_q[4] <= sign_q[3] && !(subtracts_q[3] && sum_3_q == '0);

      significand_5_q <= {normalized[27:3], normalized[2:0] != '0};
      exponent_5_q <= exponent_4_q - 9'(shift_4_q);
      sign_q[5] <= sign_q[4];
    end
  end

  almaif_float_pack pack (
      .sign_i(sign_q[5]), .exponent_i(exponent_5_q), .significand_i(significand_5_q),
      .is_infinite_i(is_infinite_q[5]), .is_nan_i(is_nan_q[5]), .*
  );
endmodule
