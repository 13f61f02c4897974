// Holds each token in its step's queue until all the tokens of its work-group have been issued there.
//
// The queue is deep enough for every token in flight. Work-groups share it, and that cannot deadlock: the
// token that has waited longest at the head of any barrier's queue has nothing of its own work-group
// stuck behind the head of another.
module almaif_barrier #(
    // The number of work-groups in flight, and the depth of the step's queue.
    parameter int Groups = 8,
    parameter int Depth  = 256
) (
    input  logic                      clk_i,
    input  logic                      rst_i,
    input  logic [               8:0] tokens_per_group_i,
    // A token arrives. It stays for one cycle, since a barrier has its step to itself.
    input  logic                      valid_i,
    input  logic [ $clog2(Depth)-1:0] slot_i,
    input  logic [$clog2(Groups)-1:0] group_i,
    input  logic                      vote_i,
    input  logic [ $clog2(Depth)-1:0] head_slot_i,
    output logic                      is_answered_o,
    input  logic                      fetch_i,
    input  logic                      deliver_i,
    // Whether any token of the delivered token's work-group had vote_i set.
    output logic                      result_o
);
  localparam int GroupBits = $clog2(Groups);

  // A work-group's phase flips when its last token arrives. A token keeps the phase that it arrived in.
  logic [GroupBits:0] arrivals[Depth];
  logic [8:0] counts[Groups];
  logic [Groups-1:0] phase_q, is_started_q, votes_q, results_q;
  logic [GroupBits-1:0] head_group;
  logic [8:0] count;
  logic head_phase, vote, is_complete, fetched_q;

  assign {head_phase, head_group} = arrivals[head_slot_i];
  assign is_answered_o = phase_q[head_group] != head_phase;
  assign count = is_started_q[group_i] ? counts[group_i] + 1'b1 : 9'd1;
  assign vote = vote_i || (is_started_q[group_i] && votes_q[group_i]);
  assign is_complete = count == tokens_per_group_i;

  always_ff @(posedge clk_i) begin
    if (valid_i) begin
      arrivals[slot_i] <= {phase_q[group_i], group_i};
      counts[group_i] <= count;
      votes_q[group_i] <= vote;
      is_started_q[group_i] <= !is_complete;
      if (is_complete) begin
        phase_q[group_i]   <= !phase_q[group_i];
        results_q[group_i] <= vote;
      end
    end
    if (fetch_i) fetched_q <= results_q[head_group];
    if (deliver_i) result_o <= fetched_q;
    if (rst_i) begin
      phase_q <= '0;
      is_started_q <= '0;
    end
  end
endmodule
