// almaif_fifo with one more register at its output. Block RAM takes almost half of a cycle to give its data,
// which leaves too little for a decision that depends on it.
//
// Timing: it holds Depth + 2 entries, and an entry that enters an empty queue appears three cycles later.
module almaif_buffered_fifo #(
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
  logic [Width-1:0] oldest;
  logic valid, ready, step;

  almaif_fifo #(.Width(Width), .Depth(Depth)) fifo (
      .out_valid_o(valid), .out_ready_i(ready), .out_data_o(oldest), .*
  );
  almaif_pipeline #(.Stages(1)) pipeline (.in_valid_i(valid), .in_ready_o(ready), .step_o(step), .*);
  always_ff @(posedge clk_i) if (step) out_data_o <= oldest;
endmodule
