// Delays a stream of groups by any number of items up to Most. After the step that takes group n,
// data_o is group n of the delayed stream.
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
    assign {newer, unused} = {newest_q, rst_i};
  end else begin : g_line
    // With a delay of all the groups, a word is read as it is overwritten, and gives its old value.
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

  always_ff @(posedge clk_i) if (step_i) {newest_q, older_q} <= {data_i, newer};
  assign two_groups = {newer, older_q};
  assign data_o = two_groups[(Lanes-items_i%Lanes)*Bits+:Width];
endmodule
