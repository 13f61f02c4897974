// A fused multiply-add in IEEE 754 single precision: a_i * b_i + c_i, rounded once to the nearest number,
// with ties to even. Subnormal operands and results are kept. Every NaN result is 0x7FC00000.
//
// The sum is formed in a window of 77 bits. The product has a fixed place there, in bits 50 to 3. The addend
// starts in the top 24 bits and is shifted right, and bit 0 collects what it loses. An addend that belongs
// further left stays at the top, since the product is then too small to count except in the rounding.
//
// Timing: a pipeline of almaif_float_pkg::FmaStages stages, all of which load in a cycle with step_i. The
// operands should come straight from registers. There is no reset. The number in a register's name is its stage.
module almaif_float_fma (
    input  logic        clk_i,
    input  logic        step_i,
    input  logic [31:0] a_i,
    input  logic [31:0] b_i,
    input  logic [31:0] c_i,
    output logic [31:0] result_o
);
  // Stage 1 unpacks the operands. An operand is special if it is infinite or NaN.
  logic a_is_normal, b_is_normal, c_is_normal, a_is_special, b_is_special, c_is_special;
  logic [23:0] c_1_q;
  // Each is 100 more than the exponent that the window's top bit has if that term has its starting place.
  logic [8:0] product_exponent_1_q, c_exponent_1_q;
  logic product_sign_1_q, c_sign_1_q, product_is_zero_1_q, product_is_special_1_q, c_is_special_1_q;
  logic has_nan_1_q;

  assign a_is_normal = a_i[30:23] != '0;
  assign b_is_normal = b_i[30:23] != '0;
  assign c_is_normal = c_i[30:23] != '0;
  assign a_is_special = a_i[30:23] == '1;
  assign b_is_special = b_i[30:23] == '1;
  assign c_is_special = c_i[30:23] == '1;

  always_ff @(posedge clk_i) begin
    if (step_i) begin
      c_1_q <= {c_is_normal, c_i[22:0]};
      // A subnormal number has the exponent 1.
      product_exponent_1_q <= {1'b0, a_i[30:24], a_i[23] || !a_is_normal}
          + {1'b0, b_i[30:24], b_i[23] || !b_is_normal};
      c_exponent_1_q <= {1'b0, c_i[30:24], c_i[23] || !c_is_normal} + 9'd100;
      product_sign_1_q <= a_i[31] ^ b_i[31];
      c_sign_1_q <= c_i[31];
      product_is_zero_1_q <= (!a_is_normal && a_i[22:0] == '0) || (!b_is_normal && b_i[22:0] == '0);
      product_is_special_1_q <= a_is_special || b_is_special;
      c_is_special_1_q <= c_is_special;
      has_nan_1_q <= (a_is_special && a_i[22:0] != '0) || (b_is_special && b_i[22:0] != '0)
          || (c_is_special && c_i[22:0] != '0);
    end
  end

  // Stages 2 to 5 multiply, and move the addend to its place.
  logic [47:0] product_3, product_4_q, product_5_q;
  logic [23:0] c_2_q, c_3_q;
  logic [8:0] product_exponent_2_q, c_exponent_2_q, exponent_3_q;
  logic [9:0] gap_2_q;
  logic [6:0] shift_3_q;
  logic [2:0] coarse_shift_4_q;
  logic [38:0] c_4_q;
  logic [102:0] c_shifted;
  logic [76:0] addend_5_q;
  // The exponent of the window's top bit, less one. A further shift to the left would pass the subnormals.
  logic [8:0] headroom_4_q;
  logic product_is_zero_2_q, c_stays, signs_differ;
  logic sign_2_q, subtracts_2_q, is_infinite_2_q, is_nan_2_q;

  almaif_multiplier #(.Bits(24), .ProductBits(48)) multiplier (
      .clk_i, .step_i, .a_i({a_is_normal, a_i[22:0]}), .b_i({b_is_normal, b_i[22:0]}), .product_o(product_3)
  );

  assign signs_differ = product_sign_1_q != c_sign_1_q;
  assign c_stays = gap_2_q[9] || product_is_zero_2_q;
  assign c_shifted = {c_4_q, 64'b0} >> {coarse_shift_4_q, 4'b0};

  always_ff @(posedge clk_i) begin
    if (step_i) begin
      c_2_q <= c_1_q;
      product_exponent_2_q <= product_exponent_1_q;
      c_exponent_2_q <= c_exponent_1_q;
      gap_2_q <= 10'(product_exponent_1_q) - 10'(c_exponent_1_q);
      product_is_zero_2_q <= product_is_zero_1_q;
      sign_2_q <= c_is_special_1_q ? c_sign_1_q : product_sign_1_q;
      subtracts_2_q <= signs_differ && !product_is_special_1_q && !c_is_special_1_q;
      is_infinite_2_q <= product_is_special_1_q || c_is_special_1_q;
      is_nan_2_q <= has_nan_1_q
          || (product_is_special_1_q && (product_is_zero_1_q || (c_is_special_1_q && signs_differ)));

      c_3_q <= c_2_q;
      exponent_3_q <= c_stays ? c_exponent_2_q : product_exponent_2_q;
      shift_3_q <= c_stays ? 7'd0 : gap_2_q[8:4] > 5'd4 ? 7'd79 : gap_2_q[6:0];

      c_4_q <= {c_3_q, 15'b0} >> shift_3_q[3:0];
      product_4_q <= product_3;
      coarse_shift_4_q <= shift_3_q[6:4];
      headroom_4_q <= exponent_3_q - 9'd101;

      addend_5_q <= {c_shifted[102:27], c_shifted[26:0] != '0};
      product_5_q <= product_4_q;
    end
  end

  // Stages 6 and 7 add, and take the magnitude.
  logic [77:0] sum_6_q;
  logic [76:0] magnitude_7_q;
  logic [8:0] headroom_7;
  logic sign_5, subtracts_5, sign_6_q, subtracts_6_q, sign_7_q, subtracts_7_q;

  almaif_delay #(.Width(2), .Stages(3)) signs (
      .clk_i, .step_i, .data_i({sign_2_q, subtracts_2_q}), .data_o({sign_5, subtracts_5})
  );
  almaif_delay #(.Width(9), .Stages(3)) headroom (.clk_i, .step_i, .data_i(headroom_4_q), .data_o(headroom_7));

  always_ff @(posedge clk_i) begin
    if (step_i) begin
      sum_6_q <= {27'b0, product_5_q, 3'b0} + ({1'b0, addend_5_q} ^ {78{subtracts_5}}) + 78'(subtracts_5);
      sign_6_q <= sign_5;
      subtracts_6_q <= subtracts_5;

      magnitude_7_q <= (sum_6_q[76:0] ^ {77{sum_6_q[77]}}) + 77'(sum_6_q[77]);
      sign_7_q <= sign_6_q ^ sum_6_q[77];
      subtracts_7_q <= subtracts_6_q;
    end
  end

  // Stages 8 to 11 shift out the leading zeros as far as the headroom allows: by a multiple of 16 places,
  // then of 4, then of 1. Each keeps the bits that the later ones can reach, and a sticky bit.
  logic [76:0] magnitude_8_q, by_sixteens;
  logic [40:0] magnitude_9_q, by_fours;
  logic [28:0] magnitude_10_q, by_ones;
  logic [25:0] magnitude_11_q;
  logic [8:0] headroom_8_q, headroom_9_q, headroom_10_q, headroom_11_q;
  logic [2:0] sixteens, sixteens_8_q;
  logic [1:0] fours, ones;
  logic sign_8_q, sign_11, is_infinite_11, is_nan_11;

  assign sixteens = magnitude_7_q[76:61] != '0 || headroom_7[8:4] == 5'd0 ? 3'd0
      : magnitude_7_q[60:45] != '0 || headroom_7[8:4] == 5'd1 ? 3'd1
      : magnitude_7_q[44:29] != '0 || headroom_7[8:4] == 5'd2 ? 3'd2
      : magnitude_7_q[28:13] != '0 || headroom_7[8:4] == 5'd3 ? 3'd3 : 3'd4;
  assign by_sixteens = magnitude_8_q << {sixteens_8_q, 4'b0};
  assign fours = magnitude_9_q[40:37] != '0 || headroom_9_q[8:2] == 7'd0 ? 2'd0
      : magnitude_9_q[36:33] != '0 || headroom_9_q[8:2] == 7'd1 ? 2'd1
      : magnitude_9_q[32:29] != '0 || headroom_9_q[8:2] == 7'd2 ? 2'd2 : 2'd3;
  assign by_fours = magnitude_9_q << {fours, 2'b0};
  assign ones = magnitude_10_q[28] || headroom_10_q == 9'd0 ? 2'd0
      : magnitude_10_q[27] || headroom_10_q == 9'd1 ? 2'd1
      : magnitude_10_q[26] || headroom_10_q == 9'd2 ? 2'd2 : 2'd3;
  assign by_ones = magnitude_10_q << ones;

  almaif_delay #(.Width(1), .Stages(3)) sign (.clk_i, .step_i, .data_i(sign_8_q), .data_o(sign_11));
  almaif_delay #(.Width(2), .Stages(9)) specials (
      .clk_i, .step_i, .data_i({is_infinite_2_q, is_nan_2_q}), .data_o({is_infinite_11, is_nan_11})
  );

  always_ff @(posedge clk_i) begin
    if (step_i) begin
      magnitude_8_q <= magnitude_7_q;
      sixteens_8_q <= sixteens;
      headroom_8_q <= headroom_7;
      // Terms that cancel give plus zero.
      sign_8_q <= sign_7_q && !(subtracts_7_q && magnitude_7_q == '0);

      magnitude_9_q <= {by_sixteens[76:37], by_sixteens[36:0] != '0};
      headroom_9_q <= {headroom_8_q[8:4] - 5'(sixteens_8_q), headroom_8_q[3:0]};

      magnitude_10_q <= {by_fours[40:13], by_fours[12:0] != '0};
      headroom_10_q <= {headroom_9_q[8:2] - 7'(fours), headroom_9_q[1:0]};

      magnitude_11_q <= {by_ones[28:4], by_ones[3:0] != '0};
      headroom_11_q <= headroom_10_q - 9'(ones);
    end
  end

  // Stage 12 rounds. The leading bit of a normal number adds the one that its headroom lacks.
  logic is_normal, rounds_up, overflows;
  logic [30:0] rounded;

  assign is_normal = magnitude_11_q[25];
  assign rounds_up = magnitude_11_q[1] && (magnitude_11_q[2] || magnitude_11_q[0]);
  assign overflows = is_normal && (headroom_11_q[8] || headroom_11_q[7:1] == '1);
  assign rounded = {is_normal ? headroom_11_q[7:0] : 8'd0, magnitude_11_q[24:2]} + {7'b0, is_normal, 22'b0, rounds_up};

  always_ff @(posedge clk_i) begin
    if (step_i) begin
      result_o[31] <= sign_11 && !is_nan_11;
      result_o[30:0] <= is_nan_11 || is_infinite_11 || overflows ? {8'hFF, is_nan_11, 22'b0} : rounded;
    end
  end
endmodule
