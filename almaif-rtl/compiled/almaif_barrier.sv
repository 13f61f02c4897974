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
    input  logic [$clog2(Groups)-1:0] group_i,
    input  logic                      vote_i,
    // The oldest token in the step's queue.
    output logic                      is_answered_o,
    input  logic                      fetch_i,
    input  logic                      deliver_i,
    // Whether any token of the delivered token's work-group had vote_i set.
    output logic                      result_o
);
  localparam int GroupBits = $clog2(Groups);

  // For each work-group that has started, how many tokens there will be with the next one.
  logic [8:0] counts[Groups];
  // A work-group's phase flips when its last token arrives. A token keeps the phase that it arrived in.
  logic [Groups-1:0] phase_q, is_started_q, votes_q, results_q;
  logic [GroupBits-1:0] head_group;
  logic [8:0] count;
  logic has_head, head_phase, is_released, has_room, vote, is_complete, result, fetched_q, unused_ready;

  almaif_buffered_fifo #(.Width(GroupBits + 1), .Depth(Depth)) arrivals (
      .clk_i, .rst_i, .in_valid_i(valid_i), .in_ready_o(unused_ready), .in_data_i({phase_q[group_i], group_i}),
      .out_valid_o(has_head), .out_ready_i(is_released && has_room), .out_data_o({head_phase, head_group})
  );
  // is_answered_o leads to the enables of all the step's memories, so it comes from a register.
  almaif_skid #(.Width(1)) released (
      .clk_i, .rst_i, .in_valid_i(is_released), .in_ready_o(has_room), .in_data_i(results_q[head_group]),
      .out_valid_o(is_answered_o), .out_ready_i(fetch_i), .out_data_o(result)
  );

  assign is_released = has_head && phase_q[head_group] != head_phase;
  assign count = is_started_q[group_i] ? counts[group_i] : 9'd1;
  assign vote = vote_i || (is_started_q[group_i] && votes_q[group_i]);
  assign is_complete = count == tokens_per_group_i;

  always_ff @(posedge clk_i) begin
    if (valid_i) begin
      counts[group_i] <= count + 1'b1;
      votes_q[group_i] <= vote;
      is_started_q[group_i] <= !is_complete;
      if (is_complete) begin
        phase_q[group_i]   <= !phase_q[group_i];
        results_q[group_i] <= vote;
      end
    end
    if (fetch_i) fetched_q <= result;
    if (deliver_i) result_o <= fetched_q;
    if (rst_i) begin
      phase_q <= '0;
      is_started_q <= '0;
    end
  end
endmodule
