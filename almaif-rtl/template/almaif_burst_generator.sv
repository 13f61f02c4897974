// Divides ranges of memory into AXI bursts. Each burst stays within an aligned block of 64 beats. That is at
// most 4 KiB, so no burst crosses the boundary that AXI forbids.
//
// Ports:
//   valid_i, ready_o  The handshake for a range: the beats that hold the bytes first_i to last_i.
//   valid_o           address_o and length_o describe a burst. As in AXI, length_o is its beats less one.
//   step_i            Advances the pipeline, and so replaces that burst.
//   idle_o            No range is inside.
//
// Timing: a range's first burst appears after three steps. A range within one block takes one step, and each
// further block takes two.
module almaif_burst_generator #(
    parameter int DataWidth = 64
) (
    input  logic                                clk_i,
    input  logic                                rst_i,
    input  logic                                valid_i,
    output logic                                ready_o,
    input  logic [almaif_pkg::AddressWidth-1:0] first_i,
    input  logic [almaif_pkg::AddressWidth-1:0] last_i,
    output logic                                valid_o,
    input  logic                                step_i,
    output logic [almaif_pkg::AddressWidth-1:0] address_o,
    output logic [                         5:0] length_o,
    output logic                                idle_o
);
  localparam int ByteBits = $clog2(DataWidth / 8);
  localparam int BeatBits = almaif_pkg::AddressWidth - ByteBits;

  // The range that waits, and what remains of the range that is being divided, in beats.
  logic [BeatBits-1:0] next_first_q, next_last_q, first_q, last_q;
  logic has_next_q, has_range_q;
  // first_q has just moved to another block, so it is not yet known whether that is the last one.
  logic has_moved_q, is_last_block_q, is_free;

  assign is_free = !has_range_q || is_last_block_q;
  assign ready_o = !has_next_q || (step_i && is_free);
  assign idle_o = !has_next_q && !has_range_q && !valid_o;

  always_ff @(posedge clk_i) begin
    if (ready_o) begin
      has_next_q <= valid_i;
      next_first_q <= BeatBits'(first_i >> ByteBits);
      next_last_q <= BeatBits'(last_i >> ByteBits);
    end
    if (step_i) begin
      valid_o <= has_range_q && !has_moved_q;
      address_o <= {first_q, ByteBits'(0)};
      length_o <= (is_last_block_q ? last_q[5:0] : 6'd63) - first_q[5:0];
      has_moved_q <= !is_free && !has_moved_q;
      if (is_free) begin
        has_range_q <= has_next_q;
        first_q <= next_first_q;
        last_q <= next_last_q;
        is_last_block_q <= next_first_q[BeatBits-1:6] == next_last_q[BeatBits-1:6];
      end else if (has_moved_q) begin
        is_last_block_q <= first_q[BeatBits-1:6] == last_q[BeatBits-1:6];
      end else begin
        first_q <= {first_q[BeatBits-1:6] + 1'b1, 6'b0};
      end
    end
    if (rst_i) {has_next_q, has_range_q, valid_o} <= '0;
  end
endmodule
