// Cuts the beats first_i to last_i of the buffer at base_i into bursts. Each stays within an aligned
// block of 64 beats, which is at most 4 KiB. Without run_i it makes ready to start again.
module almaif_burst_generator #(
    parameter int DataWidth = 64
) (
    input  logic                                clk_i,
    input  logic                                run_i,
    // The burst on offer is on the bus, so it must stay as it is.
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
