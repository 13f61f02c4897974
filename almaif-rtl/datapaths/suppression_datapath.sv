// Non-maximum suppression, the last step of edge detection. A pixel is an edge if neither of its two
// neighbours in the direction phase_i has a greater magnitude. out_o is 255 for an edge whose magnitude is
// above upper_i, 127 for one that is only above lower_i, and 0 for every other pixel.
//
// Timing: one group a cycle, with the latency of almaif_window and 2 more cycles.
// docs/new-kernel.md describes the ports that all datapaths have.
module suppression_datapath #(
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
    input  logic [Lanes*16-1:0] magnitude_i,
    input  logic [Lanes*8-1:0] phase_i,
    input  logic [15:0] lower_i,
    input  logic [15:0] upper_i,
    output logic [Lanes*8-1:0] out_o
);
  logic [Lanes*24-1:0] pixels;
  logic [Lanes*9*24-1:0] windows;
  logic [Lanes-1:0] unused_outermost;
  logic windows_valid, windows_ready, step;

  almaif_window #(.Lanes(Lanes), .Bits(24), .MaxWidth(MaxWidth)) window (
      .pixels_i(pixels), .out_valid_o(windows_valid), .out_ready_i(windows_ready), .windows_o(windows),
      .is_outermost_o(unused_outermost), .*
  );
  almaif_pipeline #(.Stages(2)) pipeline (
      .in_valid_i(windows_valid), .in_ready_o(windows_ready), .step_o(step), .*
  );

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
    logic [9*24-1:0] lane_window;
    logic [15:0] centre_q, before_q, after_q;
    logic [6:0] angle;
    logic unused_phases;

    assign pixels[lane*24+:24] = {phase_i[lane*8+:8], magnitude_i[lane*16+:16]};
    assign lane_window = windows[lane*9*24+:9*24];
    assign angle = lane_window[4*24+16+:7];
    assign unused_phases = ^lane_window;

    always_ff @(posedge clk_i) begin
      if (step) begin
        centre_q <= lane_window[4*24+:16];
        // Choose the two neighbours along the gradient: horizontal, diagonal, vertical or the other diagonal.
        if (angle < 7'd16 || angle >= 7'd112) begin
          before_q <= lane_window[3*24+:16];
          after_q  <= lane_window[5*24+:16];
        end else if (angle < 7'd48) begin
          before_q <= lane_window[0*24+:16];
          after_q  <= lane_window[8*24+:16];
        end else if (angle <= 7'd80) begin
          before_q <= lane_window[1*24+:16];
          after_q  <= lane_window[7*24+:16];
        end else begin
          before_q <= lane_window[2*24+:16];
          after_q  <= lane_window[6*24+:16];
        end

        if (before_q > centre_q || after_q > centre_q || centre_q <= lower_i) out_o[lane*8+:8] <= 8'd0;
        else out_o[lane*8+:8] <= centre_q > upper_i ? 8'd255 : 8'd127;
      end
    end
  end
endmodule
