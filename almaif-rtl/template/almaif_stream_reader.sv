// One input stream of a kernel. It has an almaif_reader read the items first_i to last_i, and cuts the beats
// into groups.
//
// Ports, besides those of almaif_stream_range:
//   rst_i     The datapath is in reset.
//   needed_i  The lanes of the current group that are not past last_i. The others get undefined data.
//   valid_o   group_o is the current group. take_i advances to the next.
//
// Timing: a group takes one cycle for each of its words.
`include "almaif_engine.svh"

module almaif_stream_reader #(
    parameter int DataWidth = 64,
    parameter int Lanes = 2,
    parameter int ItemBytes = 4,
    parameter int WordBytes = 8
) (
    input  logic                                clk_i,
    input  logic                                start_i,
    input  logic [almaif_pkg::AddressWidth-1:0] base_i,
    input  logic [                        31:0] first_i,
    input  logic [                        31:0] last_i,
    // A group of one word needs no reset, and only lane 0.
    // verilator lint_off UNUSEDSIGNAL
    input  logic                                rst_i,
    input  logic [                   Lanes-1:0] needed_i,
    // verilator lint_on UNUSEDSIGNAL
    output logic                                valid_o,
    input  logic                                take_i,
    output logic [       Lanes*ItemBytes*8-1:0] group_o,
    `ALMAIF_READER_PORTS(output, input, 1, DataWidth)
);
  localparam int Words = Lanes * ItemBytes / WordBytes;
  localparam int WordBits = WordBytes * 8;

  logic [WordBits-1:0] word;
  logic [5:0] position;
  logic step, ends_beat;

  almaif_stream_range #(.DataWidth(DataWidth), .Lanes(Lanes), .ItemBytes(ItemBytes), .WordBytes(WordBytes)) range (
      .valid_o(read_request_valid), .ready_i(read_request_ready), .first_o(read_first), .last_o(read_last),
      .step_i(step), .position_o(position), .ends_beat_o(ends_beat), .*
  );

  assign word = read_data[position*WordBits+:WordBits];
  assign read_ready = step && ends_beat;

  if (Words == 1) begin : g_one_word
    assign valid_o = read_valid || !needed_i[0];
    assign step = take_i;
    assign group_o = word;
  end else begin : g_words
    logic [(Words-1)*WordBits-1:0] earlier_q;
    // One bit for each word of the group: whose turn it is, and which hold a part of a needed item.
    logic [Words-1:0] turn_q, is_needed;
    logic has_word;

    always_comb for (int i = 0; i < Words; i++) is_needed[i] = needed_i[i*WordBytes/ItemBytes];
    assign has_word = read_valid || (turn_q & is_needed) == '0;
    assign valid_o = has_word && turn_q[Words-1];
    assign step = turn_q[Words-1] ? take_i : has_word && !rst_i;
    assign group_o = {word, earlier_q};

    always_ff @(posedge clk_i) begin
      if (step) begin
        earlier_q <= group_o[Words*WordBits-1:WordBits];
        turn_q <= {turn_q[Words-2:0], turn_q[Words-1]};
      end
      if (rst_i) turn_q <= Words'(1);
    end
  end
endmodule
