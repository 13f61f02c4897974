// Makes the handshakes between a datapath and its streams, and tells the datapath which lanes count.
//
// The datapath must produce one output group for each input group, in order. Its input never ends: once the
// last item has been read, the sequencer keeps supplying groups of undefined data, which push the last results
// out of the pipeline.
//
// Parameters:
//   GroupBits     The size of the groups of all the input streams together.
//   OutputCycles  The most cycles that an almaif_stream_writer needs for a group.
//
// Ports:
//   start_i, rst_i  start_o and reset_o of almaif_kernel_control.
//   *_offset_i      See almaif_slice.
//   hold_i          For simulation: bit 0 stalls the datapath's input, and bit 1 its output.
//   has_groups_i    Each input stream has its part of groups_i. take_o takes that group, of which the lanes in
//                   needed_o are not past the last item to read.
//   has_room_i      Each output stream's writer has room. give_o gives them the datapath's output group, and
//                   is_last_o says that it holds the slice's last item.
//   is_drained_o    That last group has left the datapath.
//   in_*, inside_o, out_*, own_o  The datapath's ports; see docs/new-kernel.md.
//
// Timing: it can move one group a cycle in each direction. All the signals to the datapath are registers.
module almaif_sequencer #(
    parameter int Lanes = 2,
    parameter int GroupBits = 16,
    parameter int OutputCycles = 1
) (
    input  logic                 clk_i,
    input  logic                 start_i,
    input  logic                 rst_i,
    input  logic [          1:0] hold_i,
    input  logic [         32:0] first_offset_i,
    input  logic [         32:0] last_offset_i,
    input  logic [         32:0] read_last_offset_i,
    input  logic                 has_groups_i,
    input  logic [GroupBits-1:0] groups_i,
    output logic                 take_o,
    output logic [    Lanes-1:0] needed_o,
    input  logic                 has_room_i,
    output logic                 give_o,
    output logic                 is_last_o,
    output logic                 is_drained_o,
    output logic                 in_valid_o,
    input  logic                 in_ready_i,
    output logic [GroupBits-1:0] in_data_o,
    output logic [    Lanes-1:0] inside_o,
    input  logic                 out_valid_i,
    output logic                 out_ready_o,
    output logic [    Lanes-1:0] own_o
);
  localparam int BusyBits = $clog2(OutputCycles + 1);

  // The cycles for which the writers are still busy with the last group.
  logic [BusyBits-1:0] busy_q;
  logic may_take_q, skid_ready, is_drained, stays_busy, unused_last;

  almaif_lane_masks #(.Lanes(Lanes)) inputs (
      .clk_i, .rst_i(!start_i), .first_i(33'b0), .last_i(read_last_offset_i), .step_i(take_o), .mask_o(needed_o),
      .is_last_o(unused_last)
  );
  almaif_skid #(.Width(GroupBits + Lanes)) skid (
      .clk_i, .rst_i, .in_valid_i(may_take_q && has_groups_i), .in_ready_o(skid_ready),
      .in_data_i({needed_o, groups_i}), .out_valid_o(in_valid_o), .out_ready_i(in_ready_i),
      .out_data_o({inside_o, in_data_o})
  );
  almaif_lane_masks #(.Lanes(Lanes)) outputs (
      .clk_i, .rst_i(!start_i), .first_i(first_offset_i), .last_i(last_offset_i), .step_i(give_o), .mask_o(own_o),
      .is_last_o
  );

  assign take_o = may_take_q && has_groups_i && skid_ready;
  assign give_o = out_valid_i && out_ready_o;
  assign is_drained = is_drained_o || (give_o && is_last_o);
  assign stays_busy = OutputCycles > 1 && (give_o || busy_q >> 1 != '0);

  always_ff @(posedge clk_i) begin
    may_take_q <= !hold_i[0];
    is_drained_o <= is_drained;
    out_ready_o <= has_room_i && !hold_i[1] && !is_drained && !stays_busy;
    if (give_o) busy_q <= BusyBits'(OutputCycles - 1);
    else if (busy_q != '0) busy_q <= busy_q - 1'b1;
    if (rst_i) {may_take_q, is_drained_o, out_ready_o, busy_q} <= '0;
  end
endmodule
