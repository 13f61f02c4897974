// The cosine and the sine of pi * angle_i / 2^15, as floats that are multiples of 2^-24. For an inverse
// transform, the sine is negated.
//
// Within its quadrant, the angle is the sum of a coarse one, which is a multiple of 128 units, and a fine one.
// Tables hold their cosines and sines as multiples of 2^-30. The formulas for the sum of two angles are then
// evaluated exactly, and rounded once, with halves up.
//
// Timing: a pipeline of 9 stages that never stalls. There is no reset.
module fft_twiddle (
    input  logic        clk_i,
    input  logic [14:0] angle_i,
    input  logic        is_inverse_i,
    output logic [31:0] cosine_o,
    output logic [31:0] sine_o
);
  // Sums the Taylor series with 60 bits after the point, since not every tool has $cos. `power` is that of the
  // first term: 0 for the cosine, and 1 for the sine.
  function automatic logic [30:0] series(input int angle, input int power);
    logic [127:0] x, square, term, sum;
    x = 128'(angle) * 128'h3243_F6A8_885A_308D >> 15;
    square = x * x >> 60;
    term = power == 0 ? 128'd1 << 60 : x;
    sum = 128'd1 << 29;
    for (int n = 0; n < 12; n++) begin
      sum = n % 2 == 0 ? sum + term : sum - term;
      term = (term * square >> 60) / 128'(32'((2 * n + power + 1) * (2 * n + power + 2)));
    end
    series = 31'(sum >> 30);
  endfunction

  logic [61:0] coarse_table[128];
  // A fine angle's cosine is held as the amount by which it is less than 1.
  logic [40:0] fine_table[128];

  initial begin
    for (int i = 0; i < 128; i++) begin
      coarse_table[i] = {series(128 * i, 1), series(128 * i, 0)};
      fine_table[i] = {24'(series(i, 1)), 17'(31'h4000_0000 - series(i, 0))};
    end
  end

  logic [61:0] coarse_q, coarse;
  logic [23:0] fine_sine_q;
  logic [16:0] fine_shortfall_q;
  logic is_second_quadrant;

  almaif_delay #(.Width(62), .Stages(4)) coarse_delay (.clk_i, .step_i(1'b1), .data_i(coarse_q), .data_o(coarse));
  almaif_delay #(.Width(1), .Stages(8)) quadrant_delay (
      .clk_i, .step_i(1'b1), .data_i(angle_i[14]), .data_o(is_second_quadrant)
  );

  always_ff @(posedge clk_i) begin
    coarse_q <= coarse_table[angle_i[13:7]];
    {fine_sine_q, fine_shortfall_q} <= fine_table[angle_i[6:0]];
  end

  // Part 0 is the cosine within the quadrant, and part 1 the sine.
  for (genvar part = 0; part < 2; part++) begin : parts
    logic [47:0] shortfall;
    logic [54:0] turn;
    // Both are in units of 2^-60. The correction includes half of the last place that is kept.
    logic [60:0] correction_q, exact;
    logic [24:0] value_q, by_fours_q, by_ones;
    logic [1:0] fours, fours_q, ones;
    logic [30:0] magnitude_q;
    logic unused_bits;

    almaif_multiplier #(.Bits(31), .ProductBits(48)) shortfalls (
        .clk_i, .step_i(1'b1), .a_i(coarse_q[31*part+:31]), .b_i(31'(fine_shortfall_q)), .product_o(shortfall)
    );
    almaif_multiplier #(.Bits(31), .ProductBits(55)) turns (
        .clk_i, .step_i(1'b1), .a_i(coarse_q[31*(1-part)+:31]), .b_i(31'(fine_sine_q)), .product_o(turn)
    );

    assign exact = {coarse[31*part+:31], 30'b0} + correction_q;
    // A value that is not zero has at most 14 leading zeros.
    assign fours = value_q[24:21] != '0 ? 2'd0 : value_q[20:17] != '0 ? 2'd1 : value_q[16:13] != '0 ? 2'd2 : 2'd3;
    assign ones = by_fours_q[24] ? 2'd0 : by_fours_q[23] ? 2'd1 : by_fours_q[22] ? 2'd2 : 2'd3;
    assign by_ones = by_fours_q << ones;
    assign unused_bits = ^{exact[35:0], by_ones[0]};

    always_ff @(posedge clk_i) begin
      correction_q <= part == 0
          ? (61'd1 << 35) - 61'(shortfall) - 61'(turn) : (61'd1 << 35) - 61'(shortfall) + 61'(turn);
      value_q <= exact[60:36];
      by_fours_q <= value_q << {fours, 2'b0};
      fours_q <= fours;
      magnitude_q <= {by_ones[24] ? {4'b0111, ~fours_q, ~ones} : 8'd0, by_ones[23:1]};
    end
  end

  always_ff @(posedge clk_i) begin
    cosine_o <= {is_second_quadrant, is_second_quadrant ? parts[1].magnitude_q : parts[0].magnitude_q};
    sine_o <= {is_inverse_i, is_second_quadrant ? parts[0].magnitude_q : parts[1].magnitude_q};
  end
endmodule
