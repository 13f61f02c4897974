// Counts groups of Lanes items, and says which lanes of the current group hold the items first_i to last_i.
//
// Ports:
//   step_i     Advances to the next group.
//   is_last_o  The current group holds last_i. In all later groups, mask_o is zero.
//
// Timing: first_i and last_i must be stable from the last cycle of reset. The outputs are registers, which
// describe the first group from two cycles after reset.
module almaif_lane_masks #(
    parameter int Lanes = 4
) (
    input  logic             clk_i,
    input  logic             rst_i,
    input  logic [     32:0] first_i,
    input  logic [     32:0] last_i,
    input  logic             step_i,
    output logic [Lanes-1:0] mask_o,
    output logic             is_last_o
);
  localparam int LaneBits = $clog2(Lanes);

  // The number of the group that is two after the current one.
  logic [32-LaneBits:0] group_q;
  logic [Lanes-1:0] from_first_q, up_to_last_q;
  logic [1:0] is_primed_q;
  // These describe the group after the current one.
  logic has_first_q, has_last_q, continues_q, is_inside;

  assign is_inside = has_first_q || continues_q;

  always_ff @(posedge clk_i) begin
    from_first_q <= {Lanes{1'b1}} << (first_i[5:0] & 6'(Lanes - 1));
    up_to_last_q <= ~({Lanes{1'b1}} << 1 << (last_i[5:0] & 6'(Lanes - 1)));
    is_primed_q  <= {is_primed_q[0], 1'b1};
    if (step_i || !is_primed_q[1]) begin
      group_q <= group_q + 1'b1;
      has_first_q <= group_q == first_i[32:LaneBits];
      has_last_q <= group_q == last_i[32:LaneBits];
      continues_q <= is_inside && !has_last_q;
      mask_o <= {Lanes{is_inside}} & (has_first_q ? from_first_q : '1) & (has_last_q ? up_to_last_q : '1);
      is_last_o <= has_last_q;
    end
    if (rst_i) {group_q, is_primed_q, has_first_q, has_last_q, continues_q} <= '0;
  end
endmodule
