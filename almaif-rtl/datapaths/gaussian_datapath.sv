// Blurs the picture in_i with the 3x3 Gaussian weights 1 2 1, 2 4 2, 1 2 1. The sum is divided by 16 and
// rounded down.
//
// Timing: one group a cycle, with the latency of almaif_window and 3 more cycles.
// docs/new-kernel.md describes the ports that all datapaths have.
module gaussian_datapath #(
    parameter int Lanes = 4,
    parameter int MaxWidth = 64
) (
    input  logic clk_i,
    input  logic rst_i,
    input  logic in_valid_i,
    output logic in_ready_o,
    output logic out_valid_o,
    input  logic out_ready_i,
    input  logic [31:0] width_i,
    input  logic [31:0] height_i,
    input  logic [31:0] column_i,
    input  logic [31:0] row_i,
    input  logic [Lanes*8-1:0] in_i,
    output logic [Lanes*8-1:0] out_o
);
  logic [Lanes*9*8-1:0] windows;
  logic [Lanes-1:0] unused_outermost;
  logic windows_valid, windows_ready, step;

  almaif_window #(.Lanes(Lanes), .Bits(8), .MaxWidth(MaxWidth)) window (
      .pixels_i(in_i), .out_valid_o(windows_valid), .out_ready_i(windows_ready), .windows_o(windows),
      .is_outermost_o(unused_outermost), .*
  );
  almaif_pipeline #(.Stages(3)) pipeline (
      .in_valid_i(windows_valid), .in_ready_o(windows_ready), .step_o(step), .*
  );

  function automatic logic [9:0] weighted_sum(input logic [23:0] three);
    weighted_sum = 10'(three[7:0]) + 10'({three[15:8], 1'b0}) + 10'(three[23:16]);
  endfunction

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
    logic [71:0] window_q;
    logic [29:0] rows_q;

    always_ff @(posedge clk_i) begin
      if (step) begin
        window_q <= windows[lane*72+:72];
        for (int row = 0; row < 3; row++) rows_q[row*10+:10] <= weighted_sum(window_q[row*24+:24]);
        out_o[lane*8+:8] <= 8'((12'(rows_q[9:0]) + 12'({rows_q[19:10], 1'b0}) + 12'(rows_q[29:20])) >> 4);
      end
    end
  end
endmodule
