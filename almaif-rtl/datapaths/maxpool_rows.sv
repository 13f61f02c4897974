// Takes the maximum over the rows of each strip, byte by byte, and writes it to a half of a RAM.
//
// Ports:
//   in_*                        The words of each row in turn. in_last_i marks a row's last.
//   can_write_i, half_i         That half of the RAM is free.
//   ends_strip_o                The strip's last word is taken in this cycle.
//   write_o, address_o, data_o  The RAM's write port, two cycles after the word was taken.
//
// Timing: one word a cycle, if a row has at least four. The rows so far wait in a FIFO of 2^Bits words.
module maxpool_rows #(
    parameter int Lanes = 1,
    parameter int Bits  = 8
) (
    input  logic               clk_i,
    input  logic               rst_i,
    input  logic [        8:0] window_rows_i,
    input  logic               in_valid_i,
    output logic               in_ready_o,
    input  logic [Lanes*8-1:0] in_data_i,
    input  logic               in_last_i,
    input  logic               can_write_i,
    input  logic               half_i,
    output logic               ends_strip_o,
    output logic               write_o,
    output logic [     Bits:0] address_o,
    output logic [Lanes*8-1:0] data_o
);
  logic [Lanes*8-1:0] earlier, earlier_q, word_q;
  logic [Bits-1:0] place_q;
  logic takes, is_first_row_q, is_last_row, has_earlier, ignores_earlier_q, keeps, unused_ready;

  assign in_ready_o = (is_first_row_q || has_earlier) && (!is_last_row || can_write_i);
  assign takes = in_valid_i && in_ready_o;
  assign ends_strip_o = takes && in_last_i && is_last_row;

  loop_counter #(.Bits(9)) rows (
      .clk_i, .start_i(rst_i), .count_i(window_rows_i), .step_i(takes && in_last_i), .is_last_o(is_last_row)
  );
  almaif_fifo #(.Width(Lanes * 8), .Depth(2 ** Bits)) earlier_rows (
      .clk_i, .rst_i, .in_valid_i(keeps), .in_ready_o(unused_ready), .in_data_i(data_o),
      .out_valid_o(has_earlier), .out_ready_i(takes && !is_first_row_q), .out_data_o(earlier)
  );
  valid_delay #(.Stages(2)) keep_delay (.clk_i, .rst_i, .valid_i(takes && !is_last_row), .valid_o(keeps));
  valid_delay #(.Stages(2)) write_delay (.clk_i, .rst_i, .valid_i(takes && is_last_row), .valid_o(write_o));
  almaif_delay #(.Width(Bits + 1), .Stages(2)) address_delay (
      .clk_i, .step_i(1'b1), .data_i({half_i, place_q}), .data_o(address_o)
  );

  always_ff @(posedge clk_i) begin
    if (takes) place_q <= in_last_i ? '0 : place_q + 1'b1;
    if (takes && in_last_i) is_first_row_q <= is_last_row;
    if (rst_i) {place_q, is_first_row_q} <= {Bits'(0), 1'b1};

    {word_q, earlier_q, ignores_earlier_q} <= {in_data_i, earlier, is_first_row_q};
    for (int i = 0; i < Lanes * 8; i += 8) begin
      data_o[i+:8] <= ignores_earlier_q || $signed(word_q[i+:8]) > $signed(earlier_q[i+:8])
          ? word_q[i+:8] : earlier_q[i+:8];
    end
  end
endmodule
