// The valid/ready handshake for a shift register that must take in several groups before its first output
// is valid, as in a kernel that looks at the items after the current one. The user provides the shift
// register itself. A datapath's input never ends, so the register never has to be flushed.
//
// Ports:
//   groups_i  The number of groups to take in before the first output. It is loaded during reset.
//   step_o    High in each cycle in which the shift register must take the input group.
//
// Timing: once groups_i groups have been taken, each further input produces one output in the same cycle.
// The valid and ready signals then pass straight through.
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
  logic is_primed_q;

  assign out_valid_o = in_valid_i && is_primed_q;
  assign in_ready_o = out_ready_i || !is_primed_q;
  assign step_o = in_valid_i && in_ready_o;

  always_ff @(posedge clk_i) begin
    if (in_valid_i && !is_primed_q) begin
      remaining_q <= remaining_q - 1'b1;
      is_primed_q <= remaining_q == Bits'(1);
    end
    if (rst_i) begin
      remaining_q <= groups_i;
      is_primed_q <= groups_i == '0;
    end
  end
endmodule
