// Accumulates the products of two words of signed bytes, in 32 bits that wrap.
//
// Ports:
//   a_i, b_i    The words. They should come straight from registers.
//   valid_i     Their products count.
//   is_first_i  With valid_i: they start a new sum, from bias_i.
//
// The last three come Stages - 1 cycles after their words, so that several instances can share the registers
// that delay them.
//
// Timing: sum_o includes a word Stages = $clog2(Lanes) + 2 cycles later. There is no reset.
module dot_product #(
    parameter int Lanes = 1
) (
    input  logic               clk_i,
    input  logic [Lanes*8-1:0] a_i,
    input  logic [Lanes*8-1:0] b_i,
    input  logic               valid_i,
    input  logic               is_first_i,
    input  logic [       31:0] bias_i,
    output logic [       31:0] sum_o
);
  localparam int Levels = $clog2(Lanes);

  // A tree with a register at each node. Level 0 has the products, and each further level has one more bit.
  for (genvar level = 0; level <= Levels; level++) begin : levels
    for (genvar node = 0; node < Lanes >> level; node++) begin : nodes
      logic signed [15+level:0] value_q;

      if (level == 0) begin : product
        always_ff @(posedge clk_i) value_q <= $signed(a_i[node*8+:8]) * $signed(b_i[node*8+:8]);
      end else begin : pair
        always_ff @(posedge clk_i)
          value_q <= levels[level-1].nodes[2*node].value_q + levels[level-1].nodes[2*node+1].value_q;
      end
    end
  end

  always_ff @(posedge clk_i) if (valid_i) sum_o <= (is_first_i ? bias_i : sum_o) + 32'(levels[Levels].nodes[0].value_q);
endmodule
