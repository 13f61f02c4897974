// The handshake of a shift register that must take in groups_i groups before its first output.
// It shifts when step_o is set. Input never ends, so nothing has to be flushed.
module almaif_lookahead #(
    parameter int Bits = 8
) (
    input  logic            clk_i,
    input  logic            rst_i,
    input  logic [Bits-1:0] groups_i,
    input  logic            in_valid_i,
    output logic            in_ready_o,
    output logic            out_valid_o,
    input  logic            out_ready_i,
    output logic            step_o
);
  logic [Bits-1:0] remaining_q;
  logic is_primed;

  assign is_primed = remaining_q == '0;
  assign out_valid_o = in_valid_i && is_primed;
  assign in_ready_o = out_ready_i || !is_primed;
  assign step_o = in_valid_i && in_ready_o;

  always_ff @(posedge clk_i) begin
    if (step_o && !is_primed) remaining_q <= remaining_q - 1'b1;
    if (rst_i) remaining_q <= groups_i;
  end
endmodule
