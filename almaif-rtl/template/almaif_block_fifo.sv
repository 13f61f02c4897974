// An almaif_fifo with one more register behind it, since the output of a block RAM is too slow to feed logic.
//
// Timing: it accepts and delivers one entry a cycle, with a latency of one cycle more than almaif_fifo.
module almaif_block_fifo #(
    parameter int Width = 8,
    parameter int Depth = 4
) (
    input  logic             clk_i,
    input  logic             rst_i,
    input  logic             in_valid_i,
    output logic             in_ready_o,
    input  logic [Width-1:0] in_data_i,
    output logic             out_valid_o,
    input  logic             out_ready_i,
    output logic [Width-1:0] out_data_o
);
  logic [Width-1:0] entry;
  logic entry_valid, step;

  almaif_fifo #(.Width(Width), .Depth(Depth)) fifo (
      .out_valid_o(entry_valid), .out_ready_i(step), .out_data_o(entry), .*
  );

  assign step = !out_valid_o || out_ready_i;
  always_ff @(posedge clk_i) begin
    if (step && entry_valid) out_data_o <= entry;
    if (step) out_valid_o <= entry_valid;
    if (rst_i) out_valid_o <= 1'b0;
  end
endmodule
