// The position of the highest set bit of word_i, or 0 if none is set.
//
// Timing: it is combinational. It is a tree of five levels, each of which joins neighbouring fields.
module almaif_highest_one (
    input  logic [31:0] word_i,
    output logic [ 4:0] position_o
);
  // Each word describes the field that starts at each of its bits: whether the field has a set bit, whether
  // its upper half has one, and one digit of the position of the highest.
  logic [31:0] has_one, is_in_upper;
  logic [5*32-1:0] digits;

  always_comb begin
    has_one = word_i;
    digits  = '0;
    for (int level = 0; level < 5; level++) begin
      is_in_upper = has_one >> 2 ** level;
      for (int digit = 0; digit < level; digit++) begin
        digits[digit*32+:32] = (is_in_upper & (digits[digit*32+:32] >> 2 ** level))
            | (~is_in_upper & digits[digit*32+:32]);
      end
      digits[level*32+:32] = is_in_upper;
      has_one = has_one | is_in_upper;
    end
    for (int digit = 0; digit < 5; digit++) position_o[digit] = digits[digit*32];
  end
endmodule
