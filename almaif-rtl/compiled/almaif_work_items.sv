// Makes a launch's tokens. A token is up to Lanes work-items of one work-group that are neighbours in x.
//
// With HasGroups the kernel has barriers or on-chip arrays. Each work-group then gets one of Groups
// numbers, which names its part of those, and starts only when that part has been cleared and all its
// tokens fit within the MaxTokens that a barrier can hold.
module almaif_work_items #(
    parameter int Lanes = 4,
    parameter logic HasGroups = 1'b0,
    parameter int Groups = 8,
    parameter int MaxTokens = 256,
    // The cycles that the values which depend only on the launch need to settle.
    parameter int SettleCycles = 0
) (
    input  logic                      clk_i,
    input  logic                      rst_i,
    // The launch, by dimension with x in the low bits. Without is_sliced_i it runs to the last work-group.
    input  logic [           3*9-1:0] local_size_i,
    input  logic [          3*32-1:0] group_counts_i,
    input  logic [          3*32-1:0] first_group_i,
    input  logic                      is_sliced_i,
    input  logic [              31:0] slice_groups_i,
    output logic [               8:0] tokens_per_group_o,
    output logic                      is_finished_o,
    // The slice goes on past the last work-group.
    output logic                      error_o,
    // The work-group numbers whose parts fit in the on-chip arrays.
    // verilator lint_off UNUSEDSIGNAL
    input  logic [        Groups-1:0] usable_groups_i,
    output logic                      clear_o,
    input  logic                      is_clearing_i,
    // The token. Its local id in x is that of lane 0.
    output logic                      valid_o,
    input  logic                      ready_i,
    output logic [          3*32-1:0] group_id_o,
    output logic [           3*8-1:0] local_id_o,
    output logic [         Lanes-1:0] mask_o,
    output logic [$clog2(Groups)-1:0] group_o,
    // A token has left the kernel.
    input  logic                      retire_i,
    input  logic [$clog2(Groups)-1:0] retired_group_i
    // verilator lint_on UNUSEDSIGNAL
);
  typedef enum logic [2:0] {Settle, Allocate, Clear, Issue, Drain} state_e;
  localparam int SettleBits = $clog2(SettleCycles + 4);
  localparam int GroupBits = $clog2(Groups);

  state_e state_q;
  logic [SettleBits-1:0] settled_q;
  logic [31:0] groups_left_q;
  // verilator lint_off UNUSEDSIGNAL
  logic [23:0] in_flight;
  // verilator lint_on UNUSEDSIGNAL
  logic [3*8-1:0] last_local_q;
  logic [2:0] is_last_local, is_last_group;
  logic is_taken, ends_group, ends_launch, can_start, has_none_in_flight, unused_full;

  almaif_occupancy #(.Capacity(2 ** 24 - 1)) tokens (
      .clk_i, .rst_i, .enters_i(is_taken), .leaves_i(retire_i), .count_o(in_flight),
      .is_empty_o(has_none_in_flight), .is_full_o(unused_full)
  );

  assign valid_o = state_q == Issue;
  assign is_taken = valid_o && ready_i;
  assign is_finished_o = state_q == Drain && has_none_in_flight;
  assign ends_group = is_last_local == '1;
  assign ends_launch = is_last_group == '1 || (is_sliced_i && groups_left_q == 32'd1);
  assign clear_o = state_q == Allocate && can_start;

  assign mask_o[0] = 1'b1;
  for (genvar lane = 1; lane < Lanes; lane++) begin : g_mask
    assign mask_o[lane] = !is_last_local[0] || (last_local_q[7:0] & 8'(Lanes - 1)) >= 8'(lane);
  end

  for (genvar side = 0; side < 3; side++) begin : g_side
    localparam int Stride = side == 0 ? Lanes : 1;
    // The dimensions before this one.
    localparam logic [2:0] Before = 3'(2 ** side - 1);
    logic [31:0] last_group_q;
    logic [7:0] last_local, next_local;
    logic is_last_local_q;

    assign last_local = last_local_q[side*8+:8] & ~8'(Stride - 1);
    assign next_local = is_last_local_q || state_q == Settle ? '0 : local_id_o[side*8+:8] + 8'(Stride);
    // These flags lead to the enables of all the ids, so they come from registers where they can.
    assign is_last_local[side] = is_last_local_q;
    if (HasGroups) begin : g_registered
      // At least two cycles pass between one work-group and the next.
      logic is_last_group_q;

      always_ff @(posedge clk_i) is_last_group_q <= group_id_o[side*32+:32] == last_group_q;
      assign is_last_group[side] = is_last_group_q;
    end else begin : g_direct
      assign is_last_group[side] = group_id_o[side*32+:32] == last_group_q;
    end

    always_ff @(posedge clk_i) begin
      last_group_q <= group_counts_i[side*32+:32] - 1'b1;
      last_local_q[side*8+:8] <= 8'(local_size_i[side*9+:9] - 1'b1);
      if (state_q == Settle || (is_taken && (is_last_local & Before) == Before)) begin
        local_id_o[side*8+:8] <= next_local;
        is_last_local_q <= next_local == last_local;
      end
      if (is_taken && ends_group && (is_last_group & Before) == Before)
        group_id_o[side*32+:32] <= is_last_group[side] ? '0 : group_id_o[side*32+:32] + 1'b1;
      if (state_q == Settle) group_id_o[side*32+:32] <= first_group_i[side*32+:32];
    end
  end

  always_ff @(posedge clk_i) begin
    error_o <= state_q == Drain && is_sliced_i && groups_left_q != '0 && !rst_i;
    case (state_q)
      Settle: begin
        settled_q <= settled_q + 1'b1;
        groups_left_q <= slice_groups_i;
        if (settled_q == SettleBits'(SettleCycles + 3)) state_q <= HasGroups ? Allocate : Issue;
      end
      Allocate: if (can_start) state_q <= Clear;
      Clear: if (!is_clearing_i) state_q <= Issue;
      Issue:
      if (is_taken && ends_group) begin
        groups_left_q <= groups_left_q - 1'b1;
        if (ends_launch) state_q <= Drain;
        else if (HasGroups) state_q <= Allocate;
      end
      default: ;
    endcase
    if (rst_i) begin
      state_q <= Settle;
      settled_q <= '0;
    end
  end

  if (HasGroups) begin : g_groups
    // The tokens of each work-group that have not retired.
    logic [9*Groups-1:0] unretired_q;
    logic [GroupBits-1:0] free_group;
    logic [8:0] rows_q, tokens_per_row_q;
    logic has_free_group, can_start_q;

    always_comb begin
      has_free_group = 1'b0;
      free_group = '0;
      for (int group = Groups - 1; group >= 0; group--) begin
        if (usable_groups_i[group] && unretired_q[group*9+:9] == '0) begin
          has_free_group = 1'b1;
          free_group = GroupBits'(group);
        end
      end
    end
    assign can_start = can_start_q;

    always_ff @(posedge clk_i) begin
      rows_q <= local_size_i[9+:9] * local_size_i[18+:9];
      tokens_per_row_q <= (9'(last_local_q[7:0]) >> $clog2(Lanes)) + 1'b1;
      tokens_per_group_o <= rows_q * tokens_per_row_q;
      // While a work-group waits for its number, tokens only retire, so what was free a cycle ago still is.
      can_start_q <= state_q == Allocate && has_free_group
          && in_flight + 24'(tokens_per_group_o) <= 24'(MaxTokens);
      if (state_q == Allocate && !can_start_q) group_o <= free_group;
      for (int group = 0; group < Groups; group++) begin
        if (retire_i && retired_group_i == GroupBits'(group))
          unretired_q[group*9+:9] <= unretired_q[group*9+:9] - 1'b1;
        if (clear_o && group_o == GroupBits'(group)) unretired_q[group*9+:9] <= tokens_per_group_o;
      end
      if (rst_i) unretired_q <= '0;
    end
  end else begin : g_no_groups
    assign can_start = 1'b0;
    assign group_o = '0;
    assign tokens_per_group_o = '0;
  end
endmodule
