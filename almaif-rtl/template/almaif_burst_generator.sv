// Divides a range of a buffer into AXI bursts. Each burst stays within an aligned block of 64 beats. That
// is at most 4 KiB, so no burst crosses the boundary that AXI forbids.
//
// Ports:
//   run_i            While it is low, the generator returns to the start of the range.
//   pending_i        The current burst is waiting on the bus, so it must not change even if run_i falls.
//   base_i           The buffer's address, which is aligned to a beat.
//   first_i, last_i  The first and the last beat of the range, counted from base_i.
//   valid_o          address_o and length_o describe a burst. As in AXI, length_o is its beats less one.
//   accepted_i       The bus has accepted that burst.
//   done_o           The last burst has been accepted.
//
// Timing: first_i must be stable from the cycle before run_i rises. A burst is valid one cycle after
// that, and valid_o is low for one cycle between bursts.
module almaif_burst_generator #(
    parameter int DataWidth = 64
) (
    input  logic                                clk_i,
    input  logic                                run_i,
    input  logic                                pending_i,
    input  logic [almaif_pkg::AddressWidth-1:0] base_i,
    input  logic [                        31:0] first_i,
    input  logic [                        31:0] last_i,
    output logic                                valid_o,
    input  logic                                accepted_i,
    output logic [almaif_pkg::AddressWidth-1:0] address_o,
    output logic [                         7:0] length_o,
    output logic                                done_o
);
  localparam int ByteBits = $clog2(DataWidth / 8);
  localparam int BeatBits = almaif_pkg::AddressWidth - ByteBits;

  // The first beat of the next burst, and the number of beats in the range after that one.
  logic [31:0] next_q, remaining;
  logic [BeatBits-1:0] beat;
  logic [5:0] to_boundary;
  logic is_last, is_last_q;

  assign beat = BeatBits'(base_i >> ByteBits) + BeatBits'(next_q);
  assign to_boundary = ~beat[5:0];
  assign remaining = last_i - next_q;
  assign is_last = remaining[31:6] == '0 && remaining[5:0] <= to_boundary;

  always_ff @(posedge clk_i) begin
    if (!run_i && !pending_i) begin
      next_q <= first_i;
      valid_o <= 1'b0;
      done_o <= 1'b0;
    end else if (accepted_i) begin
      next_q <= next_q + 32'(length_o) + 32'd1;
      valid_o <= 1'b0;
      done_o <= is_last_q;
    end else if (!valid_o && !done_o) begin
      address_o <= {beat, ByteBits'(0)};
      length_o <= {2'b00, is_last ? remaining[5:0] : to_boundary};
      is_last_q <= is_last;
      valid_o <= 1'b1;
    end
  end
endmodule
