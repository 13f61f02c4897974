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
  logic [$clog2(Capacity + 1)-1:0] unused_count;
  logic is_full, unused_empty;

  almaif_occupancy #(.Capacity(Capacity)) tokens (
      .clk_i, .rst_i, .enters_i(in_valid_i && in_ready_o), .leaves_i(out_valid_o && out_ready_i),
      .count_o(unused_count), .is_empty_o(unused_empty), .is_full_o(is_full)
  );

  assign is_repeat_o = last_valid_i && repeats_i;
  assign first_valid_o = is_repeat_o || (in_valid_i && !is_full);
  assign in_ready_o = first_ready_i && !is_repeat_o && !is_full;
  assign out_valid_o = last_valid_i && !repeats_i;
  assign last_ready_o = repeats_i ? first_ready_i : out_ready_i;
endmodule
