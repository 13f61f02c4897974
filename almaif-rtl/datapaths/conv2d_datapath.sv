// Convolves the picture in_i with the nine weights in weights_i, in single precision. The pixels on the
// picture's border become zero.
//
// Timing: one group a cycle, with the latency of almaif_window and of conv2d_sum, and one more cycle.
// docs/new-kernel.md describes the ports that all datapaths have.
module conv2d_datapath #(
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
    input  logic [Lanes*32-1:0] in_i,
    input  logic [9*32-1:0] weights_i,
    output logic [Lanes*32-1:0] out_o
);
  localparam int Stages = 1 + almaif_float_pkg::MultiplierStages + 8 * almaif_float_pkg::AdderStages;

  logic [Lanes-1:0] is_zero;
  logic [Lanes*9*32-1:0] windows;
  logic [Lanes-1:0] is_outermost;
  logic windows_valid, windows_ready, step;

  almaif_window #(.Lanes(Lanes), .Bits(32), .MaxWidth(MaxWidth)) window (
      .pixels_i(in_i), .out_valid_o(windows_valid), .out_ready_i(windows_ready), .windows_o(windows),
      .is_outermost_o(is_outermost), .*
  );
  almaif_pipeline #(.Stages(Stages)) pipeline (
      .in_valid_i(windows_valid), .in_ready_o(windows_ready), .step_o(step), .*
  );
  almaif_delay #(.Width(Lanes), .Stages(Stages)) border (
      .clk_i, .step_i(step), .data_i(is_outermost), .data_o(is_zero)
  );

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
    logic [9*32-1:0] window_q;
    logic [31:0] sum;

    always_ff @(posedge clk_i) if (step) window_q <= windows[lane*9*32+:9*32];
    conv2d_sum products (.clk_i, .step_i(step), .pixels_i(window_q), .weights_i, .sum_o(sum));
    assign out_o[lane*32+:32] = is_zero[lane] ? '0 : sum;
  end
endmodule
