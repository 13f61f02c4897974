// Controls one step of a compiled kernel. A token is a group of neighbouring work-items, one in each lane.
//
//   1. A token enters, and gets the next slot of the step's queue.
//   2. It passes through Stages pipeline registers, which all move when advance_o is set.
//   3. From the last one its memory accesses go to their ports.
//   4. It waits in the queue until they have been answered.
//   5. Its values are fetched from the queue's memories, and then delivered to the step's output registers.
//
// The values themselves are in the generated module, which addresses their memories by slot.
//
// Timing: advance_o enables thousands of registers, so it comes straight from one. It therefore falls a cycle
// after has_room_i.
module almaif_step #(
    parameter int Stages = 1,
    // How many tokens the step holds, apart from the two that have been fetched. It is a power of two.
    parameter int Depth = 4,
    parameter int Bits = $clog2(Depth)
) (
    input  logic            clk_i,
    input  logic            rst_i,
    input  logic            in_valid_i,
    output logic            in_ready_o,
    output logic            enters_o,
    output logic [Bits-1:0] entry_slot_o,
    output logic            advance_o,
    // Counts the cycles with advance_o, for almaif_delay_line.
    output logic [    15:0] tick_o,
    // The token at the last pipeline register.
    output logic            issue_valid_o,
    output logic [Bits-1:0] issue_slot_o,
    input  logic            has_room_i,
    // The oldest token in the queue.
    output logic [Bits-1:0] head_slot_o,
    input  logic            is_answered_i,
    output logic            fetch_o,
    output logic            deliver_o,
    output logic            out_valid_o,
    input  logic            out_ready_i
);
  logic [Stages-1:0] valid_q;
  logic [Bits:0] unused_held, unused_waiting;
  logic [1:0] unused_flags;
  logic is_full, has_none_waiting, issues, is_fetched_q;

  almaif_occupancy #(.Capacity(Depth)) held (
      .clk_i, .rst_i, .enters_i(enters_o), .leaves_i(fetch_o), .count_o(unused_held),
      .is_empty_o(unused_flags[0]), .is_full_o(is_full)
  );
  almaif_occupancy #(.Capacity(Depth)) waiting (
      .clk_i, .rst_i, .enters_i(issues), .leaves_i(fetch_o), .count_o(unused_waiting),
      .is_empty_o(has_none_waiting), .is_full_o(unused_flags[1])
  );

  assign issue_valid_o = valid_q[Stages-1];
  assign issues = issue_valid_o && advance_o;
  assign in_ready_o = advance_o && !is_full;
  assign enters_o = in_valid_i && in_ready_o;
  assign deliver_o = is_fetched_q && (!out_valid_o || out_ready_i);
  assign fetch_o = !has_none_waiting && is_answered_i && (!is_fetched_q || deliver_o);

  always_ff @(posedge clk_i) begin
    // A kernel that does not run is held in reset, and its pipelines then stand still.
    advance_o <= has_room_i && !rst_i;
    if (advance_o) begin
      valid_q <= Stages'({valid_q, enters_o});
      tick_o  <= tick_o + 1'b1;
    end
    if (enters_o) entry_slot_o <= entry_slot_o + 1'b1;
    if (issues) issue_slot_o <= issue_slot_o + 1'b1;
    if (fetch_o) head_slot_o <= head_slot_o + 1'b1;
    is_fetched_q <= fetch_o || (is_fetched_q && !deliver_o);
    out_valid_o <= deliver_o || (out_valid_o && !out_ready_i);
    if (rst_i) begin
      valid_q <= '0;
      tick_o <= '0;
      entry_slot_o <= '0;
      issue_slot_o <= '0;
      head_slot_o <= '0;
      is_fetched_q <= 1'b0;
      out_valid_o <= 1'b0;
    end
  end
endmodule
