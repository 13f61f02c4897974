// Multiplies two numbers that are fixed for a slice, such as its first row and a row's size, by one bit of
// a_i in each cycle. It gives the low 32 bits of the product.
//
// Timing: the operands are taken during reset. done_o rises one cycle after the highest set bit of a_i has
// been used, and product_o keeps its value from then on.
module serial_multiplier (
    input  logic        clk_i,
    input  logic        rst_i,
    input  logic [31:0] a_i,
    input  logic [31:0] b_i,
    output logic [31:0] product_o,
    output logic        done_o
);
  logic [31:0] a_q, b_q;

  always_ff @(posedge clk_i) begin
    a_q <= rst_i ? a_i : a_q >> 1;
    b_q <= rst_i ? b_i : b_q << 1;
    if (a_q[0]) product_o <= product_o + b_q;
    done_o <= a_q == '0;
    if (rst_i) {product_o, done_o} <= '0;
  end
endmodule
