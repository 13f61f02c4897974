// Writes the horizontal and vertical Sobel gradients of the picture in_i to x_o and y_o.
//
// Timing: one group a cycle, with the latency of almaif_window and 3 more cycles.
// docs/new-kernel.md describes the ports that all datapaths have.
module sobel_datapath #(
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
    output logic [Lanes*16-1:0] x_o,
    output logic [Lanes*16-1:0] y_o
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
    logic [9:0] left_q, right_q, top_q, bottom_q;
    logic unused_centre;

    assign unused_centre = ^window_q[39:32];
    always_ff @(posedge clk_i) begin
      if (step) begin
        window_q <= windows[lane*72+:72];
        left_q <= weighted_sum({window_q[48+:8], window_q[24+:8], window_q[0+:8]});
        right_q <= weighted_sum({window_q[64+:8], window_q[40+:8], window_q[16+:8]});
        top_q <= weighted_sum(window_q[0+:24]);
        bottom_q <= weighted_sum(window_q[48+:24]);
        x_o[lane*16+:16] <= 16'(right_q) - 16'(left_q);
        y_o[lane*16+:16] <= 16'(bottom_q) - 16'(top_q);
      end
    end
  end
endmodule
