// A queue of Ethernet frames in block RAM, which releases a frame only once it has all of it.
//
// A PHY cannot wait. On the way out, this keeps a frame from running dry while memory is busy. On the way in,
// it holds the requests that the host has in flight, and discards those whose checksum is wrong.
//
// Ports:
//   in_end_i, out_end_o  Zero, except in a frame's last word, where one bit marks its last byte.
//   in_error_i           With a frame's last word, discards the frame.
//
// If DropsWhenFull, in_ready_o is always high, and a frame that does not fit is discarded whole. Depth counts
// words. It must be a power of two, and more than the longest frame.
//
// Timing: it accepts and delivers one word a cycle, and leaves no gap within a frame.
module almaif_litex_frame_buffer #(
    parameter int Depth = 512,
    parameter logic DropsWhenFull = 1'b0
) (
    input  logic        clk_i,
    input  logic        rst_i,
    input  logic        in_valid_i,
    output logic        in_ready_o,
    input  logic [31:0] in_data_i,
    input  logic [ 3:0] in_end_i,
    input  logic        in_error_i,
    output logic        out_valid_o,
    input  logic        out_ready_i,
    output logic [31:0] out_data_o,
    output logic [ 3:0] out_end_o
);
  localparam int Bits = $clog2(Depth);

  // An entry is never read in the cycle in which it is written.
  (* no_rw_check *) logic [35:0] entries[Depth];
  // The write position, the end of the last whole frame, and the read position. Their extra top bit tells a
  // full queue from an empty one.
  logic [Bits:0] tail_q, committed_q, head_q;
  logic [35:0] fetched_q;
  logic is_full, has_overflowed_q, fetch, has_fetched_q, can_deliver;

  assign is_full = tail_q == {~head_q[Bits], head_q[Bits-1:0]};
  assign in_ready_o = DropsWhenFull || !is_full;
  assign fetch = head_q != committed_q && (!has_fetched_q || can_deliver);

  always_ff @(posedge clk_i) begin
    if (in_valid_i && !is_full) entries[tail_q[Bits-1:0]] <= {in_end_i, in_data_i};
    if (fetch) fetched_q <= entries[head_q[Bits-1:0]];
  end

  always_ff @(posedge clk_i) begin
    if (in_valid_i && in_ready_o) begin
      if (is_full) has_overflowed_q <= 1'b1;
      else tail_q <= tail_q + 1'b1;
      if (in_end_i != '0) begin
        has_overflowed_q <= 1'b0;
        if (is_full || has_overflowed_q || in_error_i) tail_q <= committed_q;
        else committed_q <= tail_q + 1'b1;
      end
    end
    if (fetch) head_q <= head_q + 1'b1;
    has_fetched_q <= fetch || (has_fetched_q && !can_deliver);
    if (rst_i) {tail_q, committed_q, head_q, has_overflowed_q, has_fetched_q} <= '0;
  end

  almaif_skid #(.Width(36)) output_stage (
      .clk_i, .rst_i, .in_valid_i(has_fetched_q), .in_ready_o(can_deliver), .in_data_i(fetched_q),
      .out_valid_o, .out_ready_i, .out_data_o({out_end_o, out_data_o})
  );
endmodule
