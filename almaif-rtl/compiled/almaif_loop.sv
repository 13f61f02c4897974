// Sends the tokens that leave a loop's last step back to its first, or onwards. It admits at most
// Capacity tokens, and one step of the loop holds that many, so the loop can never be full.
module almaif_loop #(
    parameter int Capacity = 4
) (
    input  logic clk_i,
    input  logic rst_i,
    // The step before the loop.
    input  logic in_valid_i,
    output logic in_ready_o,
    // The loop's first step. With is_repeat_o its token comes from the last step.
    output logic first_valid_o,
    input  logic first_ready_i,
    output logic is_repeat_o,
    // The loop's last step. repeats_i is set if any lane of its token needs another iteration.
    input  logic last_valid_i,
    output logic last_ready_o,
    input  logic repeats_i,
    // The step after the loop.
    output logic out_valid_o,
    input  logic out_ready_i
);
  localparam int Bits = $clog2(Capacity + 1);

  logic [Bits-1:0] tokens_q;
  logic has_room;

  assign has_room = tokens_q != Bits'(Capacity);
  assign is_repeat_o = last_valid_i && repeats_i;
  assign first_valid_o = is_repeat_o || (in_valid_i && has_room);
  assign in_ready_o = first_ready_i && !is_repeat_o && has_room;
  assign out_valid_o = last_valid_i && !repeats_i;
  assign last_ready_o = repeats_i ? first_ready_i : out_ready_i;

  always_ff @(posedge clk_i) begin
    tokens_q <= tokens_q + Bits'(in_valid_i && in_ready_o) - Bits'(out_valid_o && out_ready_i);
    if (rst_i) tokens_q <= '0;
  end
endmodule
