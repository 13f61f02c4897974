// A line buffer: delays a stream by a number of items that need not be a whole number of groups.
//
// A group is Lanes items of Bits bits each. items_i is the delay in items. It may be at most Most, and
// must not change while the stream runs.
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

  logic [Width-1:0] newest_q, newer, older_q;
  logic [2*Width-1:0] two_groups;

  if (Most < Lanes) begin : g_within_a_group
    logic unused;
    assign newer = newest_q;
    assign unused = rst_i;
  end else begin : g_line
    // At the longest delay, a word is read in the cycle in which it is overwritten. The read gives the
    // old value.
    localparam int AddressBits = $clog2(Most / Lanes < 2 ? 2 : Most / Lanes);
    logic [Width-1:0] line_buffer[2**AddressBits];
    logic [Width-1:0] read_q;
    logic [AddressBits-1:0] head_q, tail;

    assign tail = head_q - AddressBits'(items_i / Lanes);
    always_ff @(posedge clk_i) begin
      if (step_i) begin
        line_buffer[head_q] <= data_i;
        read_q <= line_buffer[tail];
        head_q <= head_q + 1'b1;
      end
      if (rst_i) head_q <= '0;
    end
    assign newer = items_i < Lanes ? newest_q : read_q;
  end

  always_ff @(posedge clk_i) begin
    if (step_i) begin
      newest_q <= data_i;
      older_q  <= newer;
    end
  end

  // The rest of the delay is less than a group, so the output lies across two consecutive groups.
  assign two_groups = {newer, older_q};
  assign data_o = two_groups[(Lanes-items_i%Lanes)*Bits+:Width];
endmodule
