// A funnel shifter: of the elements of two words, it gives the Lanes that start at the element amount_i. Each
// element has Bits bits. Both numbers are powers of two, and amount_i is below Lanes.
//
// Timing: two steps, since one would be slow on a wide bus. valid_i and tag_i pass through beside the data.
module almaif_funnel #(
    parameter int Lanes = 4,
    parameter int Bits = 8,
    parameter int TagBits = 1
) (
    input  logic                    clk_i,
    input  logic                    rst_i,
    input  logic                    step_i,
    input  logic                    valid_i,
    input  logic [2*Lanes*Bits-1:0] data_i,
    input  logic [             5:0] amount_i,
    input  logic [     TagBits-1:0] tag_i,
    output logic                    valid_o,
    output logic [  Lanes*Bits-1:0] data_o,
    output logic [     TagBits-1:0] tag_o
);
  // The first step shifts by a multiple of this many elements, and the second by the rest.
  localparam int Coarse = 2 ** ($clog2(Lanes) / 4 * 2);
  localparam int MiddleBits = (Lanes + Coarse - 1) * Bits;

  logic [MiddleBits-1:0] middle_q;
  logic [TagBits-1:0] tag_q;
  logic [5:0] amount_q;
  logic valid_q;

  always_ff @(posedge clk_i) begin
    if (step_i && valid_i) begin
      middle_q <= MiddleBits'(data_i >> ({26'b0, amount_i & 6'(Lanes - Coarse)} << $clog2(Bits)));
      amount_q <= amount_i & 6'(Coarse - 1);
      tag_q <= tag_i;
    end
    if (step_i && valid_q) begin
      data_o <= (Lanes * Bits)'(middle_q >> (32'(amount_q) << $clog2(Bits)));
      tag_o  <= tag_q;
    end
    if (step_i) {valid_o, valid_q} <= {valid_q, valid_i};
    if (rst_i) {valid_o, valid_q} <= '0;
  end
endmodule
