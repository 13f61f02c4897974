// One output stream of a kernel. It packs groups into beats, and has an almaif_writer write the items first_i
// to last_i.
//
// Ports, besides those of almaif_stream_range:
//   rst_i      The datapath is in reset.
//   give_i     Takes group_i, of which only the lanes in own_i are written.
//   is_last_i  That group holds last_i.
//
// Timing: a group takes one cycle for each of its words, and the next must not come sooner.
`include "almaif_engine.svh"

module almaif_stream_writer #(
    parameter int DataWidth = 64,
    parameter int Lanes = 2,
    parameter int ItemBytes = 4,
    parameter int WordBytes = 8
) (
    input logic                                clk_i,
    input logic                                start_i,
    input logic [almaif_pkg::AddressWidth-1:0] base_i,
    input logic [                        31:0] first_i,
    input logic [                        31:0] last_i,
    input logic                                rst_i,
    input logic                                give_i,
    input logic [       Lanes*ItemBytes*8-1:0] group_i,
    input logic [                   Lanes-1:0] own_i,
    input logic                                is_last_i,
    // almaif_sequencer watches the room, and almaif_kernel_control the end.
    // verilator lint_off UNUSEDSIGNAL
    `ALMAIF_WRITER_PORTS(output, input, 1, DataWidth)
    // verilator lint_on UNUSEDSIGNAL
);
  localparam int Bytes = Lanes * ItemBytes;
  localparam int Words = Bytes / WordBytes;

  // These move down by one word in each cycle.
  logic [Bytes*8-1:0] group_q;
  logic [Bytes-1:0] strobe_q, strobe;
  logic [Words-1:0] is_written_q, is_written;
  logic [5:0] position;
  logic is_last_q, ends_beat;

  almaif_stream_range #(.DataWidth(DataWidth), .Lanes(Lanes), .ItemBytes(ItemBytes), .WordBytes(WordBytes)) range (
      .valid_o(write_request_valid), .ready_i(write_request_ready), .first_o(write_first), .last_o(write_last),
      .step_i(is_written_q[0]), .position_o(position), .ends_beat_o(ends_beat), .*
  );
  almaif_packer #(.DataWidth(DataWidth), .WordBytes(WordBytes)) packer (
      .valid_i(is_written_q[0]), .position_i(position),
      .ends_beat_i(ends_beat || (is_last_q && is_written_q >> 1 == '0)), .data_i(group_q[WordBytes*8-1:0]),
      .strobe_i(strobe_q[WordBytes-1:0]), .*
  );

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
    assign strobe[lane*ItemBytes+:ItemBytes] = {ItemBytes{own_i[lane]}};
  end
  always_comb for (int i = 0; i < Words; i++) is_written[i] = strobe[i*WordBytes+:WordBytes] != '0;

  always_ff @(posedge clk_i) begin
    if (give_i || Words == 1) begin
      group_q <= group_i;
      strobe_q <= strobe;
      is_last_q <= is_last_i;
    end else begin
      group_q  <= group_q >> WordBytes * 8;
      strobe_q <= strobe_q >> WordBytes;
    end
    is_written_q <= give_i ? is_written : is_written_q >> 1;
    if (rst_i) is_written_q <= '0;
  end
endmodule
