// Controls one step of a compiled kernel. A token is a group of neighbouring work-items, one in each lane.
//
//   1. A token enters, and gets the next slot of the step's queue.
//   2. It passes through Stages pipeline registers, which all move when advance_o is set.
//   3. At the last one its memory accesses are issued.
//   4. It waits in the queue until they have been answered.
//   5. Its values are fetched from the queue's memories into the step's output registers.
//
// The values themselves are in the generated module, which addresses their memories by slot.
module almaif_step #(
    parameter int Stages = 1,
    // How many tokens the step holds, apart from the one at its output. It is a power of two.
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
    input  logic            is_issued_i,
    // The oldest token in the queue.
    output logic [Bits-1:0] head_slot_o,
    input  logic            is_answered_i,
    output logic            fetch_o,
    output logic            out_valid_o,
    input  logic            out_ready_i
);
  logic [Stages-1:0] valid_q;
  // The extra bit tells a full queue from an empty one.
  logic [Bits:0] entry_q, issue_q, head_q;

  assign entry_slot_o = entry_q[Bits-1:0];
  assign issue_slot_o = issue_q[Bits-1:0];
  assign head_slot_o = head_q[Bits-1:0];
  assign issue_valid_o = valid_q[Stages-1];
  // A kernel that does not run is held in reset, and its pipelines then stand still.
  assign advance_o = !rst_i && (!issue_valid_o || is_issued_i);
  assign in_ready_o = advance_o && entry_q != {~head_q[Bits], head_q[Bits-1:0]};
  assign enters_o = in_valid_i && in_ready_o;
  assign fetch_o = head_q != issue_q && is_answered_i && (!out_valid_o || out_ready_i);

  always_ff @(posedge clk_i) begin
    if (advance_o) begin
      valid_q <= Stages'({valid_q, enters_o});
      tick_o  <= tick_o + 1'b1;
    end
    if (enters_o) entry_q <= entry_q + 1'b1;
    if (issue_valid_o && is_issued_i) issue_q <= issue_q + 1'b1;
    if (fetch_o) head_q <= head_q + 1'b1;
    out_valid_o <= fetch_o || (out_valid_o && !out_ready_i);
    if (rst_i) begin
      valid_q <= '0;
      tick_o <= '0;
      entry_q <= '0;
      issue_q <= '0;
      head_q <= '0;
      out_valid_o <= 1'b0;
    end
  end
endmodule
