// The low ProductBits bits of the product of two unsigned numbers of up to 34 bits.
//
// Timing: a pipeline of three stages, all of which load in a cycle with step_i. There is no reset. Every
// partial product fits one 18 x 18 multiplier, and has a stage to itself.
module almaif_multiplier #(
    parameter int Bits = 32,
    parameter int ProductBits = Bits
) (
    input  logic                   clk_i,
    input  logic                   step_i,
    input  logic [       Bits-1:0] a_i,
    input  logic [       Bits-1:0] b_i,
    output logic [ProductBits-1:0] product_o
);
  localparam int LowBits = 17;

  logic [Bits-1:0] a_q, b_q;

  always_ff @(posedge clk_i) if (step_i) {a_q, b_q} <= {a_i, b_i};

  if (Bits <= LowBits || ProductBits <= LowBits) begin : g_whole
    logic [ProductBits-1:0] product_q;

    always_ff @(posedge clk_i) begin
      if (step_i) begin
        product_q <= ProductBits'(a_q) * ProductBits'(b_q);
        product_o <= product_q;
      end
    end
  end else begin : g_in_parts
    localparam int MiddleBits = ProductBits - LowBits;
    // The products of the two low parts and of the two high parts do not overlap, so they share a register.
    logic [ProductBits-1:0] outer_q;
    logic [MiddleBits-1:0] low_high_q, high_low_q;
    logic [2*LowBits-1:0] a_low, a_high, b_low, b_high;

    assign a_low  = (2 * LowBits)'(a_q[LowBits-1:0]);
    assign b_low  = (2 * LowBits)'(b_q[LowBits-1:0]);
    assign a_high = (2 * LowBits)'(a_q[Bits-1:LowBits]);
    assign b_high = (2 * LowBits)'(b_q[Bits-1:LowBits]);

    always_ff @(posedge clk_i) begin
      if (step_i) begin
        outer_q <= ProductBits'({a_high * b_high, a_low * b_low});
        low_high_q <= MiddleBits'({a_low * b_high});
        high_low_q <= MiddleBits'({a_high * b_low});
        product_o <= {outer_q[ProductBits-1:LowBits] + low_high_q + high_low_q, outer_q[LowBits-1:0]};
      end
    end
  end
endmodule
