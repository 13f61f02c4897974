// Multiplies two or more 32-bit numbers by shifting and adding, for a value that a launch needs only once.
//
// Ports:
//   run_i        Starts the work, and must stay high. factors_i must be stable from the cycle before it rises.
//   done_o       product_o is valid, unless overflows_o says that it does not fit in 32 bits.
//
// Timing: each factor but the first takes 36 cycles, or one cycle if it is 1.
module almaif_product #(
    parameter int Factors = 3
) (
    input  logic                  clk_i,
    input  logic                  run_i,
    input  logic [Factors*32-1:0] factors_i,
    output logic [          31:0] product_o,
    output logic                  overflows_o,
    output logic                  done_o
);
  typedef enum logic [2:0] {Choose, Multiply, AddLast, Store, Done} state_e;

  state_e state_q;
  // One bit for each factor, set for the one whose turn it is.
  logic [Factors-1:1] turn_q, is_one_q, factor_bits_q;
  logic [32:0] sum_q;
  logic [4:0] bit_q;
  logic [1:0] adds_q;
  logic factor_bit_q;

  assign done_o = state_q == Done;

  always_ff @(posedge clk_i) begin
    // The factor's bits arrive from the highest to the lowest, each two cycles after bit_q has named it.
    for (int i = 1; i < Factors; i++) begin
      is_one_q[i] <= factors_i[i*32+:32] == 32'd1;
      factor_bits_q[i] <= 1'(factors_i[i*32+:32] >> bit_q);
    end
    factor_bit_q <= (factor_bits_q & turn_q) != '0;
    adds_q <= {adds_q[0], state_q == Multiply};
    if (adds_q[1]) sum_q <= {1'b0, sum_q[30:0], 1'b0} + (factor_bit_q ? 33'(product_o) : '0);
    if (sum_q[32] || (adds_q[1] && sum_q[31])) overflows_o <= 1'b1;

    case (state_q)
      Choose: begin
        sum_q <= '0;
        bit_q <= '1;
        if ((turn_q & ~is_one_q) != '0) state_q <= Multiply;
        else if (turn_q == '0) state_q <= Done;
        else turn_q <= turn_q << 1;
      end
      Multiply: begin
        bit_q <= bit_q - 1'b1;
        if (bit_q == '0) state_q <= AddLast;
      end
      AddLast: if (!adds_q[0]) state_q <= Store;
      Store: begin
        product_o <= sum_q[31:0];
        turn_q <= turn_q << 1;
        state_q <= Choose;
      end
      default: ;
    endcase
    if (!run_i) begin
      state_q <= Choose;
      turn_q <= (Factors - 1)'(1);
      product_o <= factors_i[31:0];
      {overflows_o, adds_q} <= '0;
    end
  end
endmodule
