// A line buffer: delays a stream by a number of items that need not be a whole number of groups.
//
// A group is Lanes items of Bits bits each. items_i is the delay in items. It may be at most Most, and
// must be stable from the last cycle of reset onwards.
//
// Timing: a cycle with step_i takes one group from data_i. After the step that takes group n, data_o is
// group n of the delayed stream. Items from before the start of the stream are undefined.
module almaif_item_delay #(
    parameter int Lanes = 4,
    parameter int Bits  = 8,
    parameter int Most  = 64
) (
    input  logic                  clk_i,
    input  logic                  rst_i,
    input  logic [          31:0] items_i,
    input  logic                  step_i,
    input  logic [Lanes*Bits-1:0] data_i,
    output logic [Lanes*Bits-1:0] data_o
);
  localparam int Width = Lanes * Bits;

  // The stream, delayed by the whole groups of the delay, and by one more.
  logic [Width-1:0] newer_q, older_q, delayed;
  logic [2*Width-1:0] two_groups;
  // verilator lint_off UNUSEDSIGNAL
  logic [31:0] remainder;
  // verilator lint_on UNUSEDSIGNAL

  if (Most < Lanes) begin : g_within_a_group
    logic unused;
    assign delayed = data_i;
    assign unused = rst_i;
  end else begin : g_line
    // A word is read one step before it is needed, because block RAM's output is too slow for more than a
    // multiplexer. Delays of no group and of one therefore bypass the RAM, and no word that is needed is read
    // in the cycle in which it is written.
    localparam int AddressBits = $clog2(Most / Lanes < 2 ? 2 : Most / Lanes);
    (* no_rw_check *) logic [Width-1:0] line_buffer[2**AddressBits];
    logic [Width-1:0] read_q, previous_q;
    logic [AddressBits-1:0] head_q, tail_q;
    logic is_short_q, is_one_group_q;

    always_ff @(posedge clk_i) begin
      if (step_i) begin
        line_buffer[head_q] <= data_i;
        read_q <= line_buffer[tail_q];
        previous_q <= data_i;
        head_q <= head_q + 1'b1;
        tail_q <= tail_q + 1'b1;
      end
      if (rst_i) begin
        head_q <= AddressBits'(items_i / Lanes);
        tail_q <= 1;
        is_short_q <= items_i / Lanes >> 1 == 0;
        is_one_group_q <= items_i / Lanes % 2 == 1;
      end
    end
    assign delayed = !is_short_q ? read_q : is_one_group_q ? previous_q : data_i;
  end

  always_ff @(posedge clk_i) if (step_i) {newer_q, older_q} <= {delayed, newer_q};

  // The rest of the delay is less than a group, so the output lies across two consecutive groups.
  assign remainder = items_i % Lanes;
  always_comb begin
    two_groups = {newer_q, older_q};
    for (int level = $clog2(Lanes) - 1; level >= 0; level--) begin
      if (remainder[level]) two_groups = two_groups << (Bits << level);
    end
  end
  assign data_o = two_groups[Width+:Width];
endmodule
