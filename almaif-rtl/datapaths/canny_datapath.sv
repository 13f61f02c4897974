// The Canny edge detector, which chains four other datapaths:
//
//   in_i -> sobel -+-> phase -------------+-> suppression -> out_o
//                  +-> magnitude -> FIFO -+
//
// Skid buffers after sobel and before suppression keep each part's stalls from reaching the others within a cycle.
//
// lower_i and upper_i are the thresholds of suppression_datapath.
//
// Timing: one group a cycle. The latency is about two rows, since the pixels pass through two windows.
// docs/new-kernel.md describes the ports that all datapaths have.
module canny_datapath #(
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
    input  logic [15:0] lower_i,
    input  logic [15:0] upper_i,
    output logic [Lanes*8-1:0] out_o
);
  logic [Lanes*16-1:0] early_x, early_y, x, y, early_magnitude, queued_magnitude, magnitude;
  logic [Lanes*8-1:0] early_phase, phase;
  logic sobel_valid, gradient_valid, phase_valid, early_valid, magnitude_valid, polar_valid;
  logic gradient_ready, phase_ready, magnitude_ready, fifo_ready, polar_ready, suppression_ready;

  sobel_datapath #(.Lanes(Lanes), .MaxWidth(MaxWidth)) sobel_stage (
      .out_valid_o(sobel_valid), .out_ready_i(gradient_ready), .x_o(early_x), .y_o(early_y), .*
  );
  almaif_skid #(.Width(Lanes * 32)) gradients (
      .clk_i, .rst_i, .in_valid_i(sobel_valid), .in_ready_o(gradient_ready), .in_data_i({early_x, early_y}),
      .out_valid_o(gradient_valid), .out_ready_i(phase_ready && magnitude_ready), .out_data_o({x, y})
  );
  phase_datapath #(.Lanes(Lanes)) phase_stage (
      .clk_i, .rst_i, .in_valid_i(gradient_valid && magnitude_ready), .in_ready_o(phase_ready),
      .x_i(x), .y_i(y),
      .out_valid_o(phase_valid), .out_ready_i(polar_ready && magnitude_valid), .out_o(early_phase)
  );
  magnitude_datapath #(.Lanes(Lanes)) magnitude_stage (
      .clk_i, .rst_i, .in_valid_i(gradient_valid && phase_ready), .in_ready_o(magnitude_ready),
      .x_i(x), .y_i(y),
      .out_valid_o(early_valid), .out_ready_i(fifo_ready), .out_o(early_magnitude)
  );
  // The phase takes 20 cycles longer than the magnitude, so the magnitudes wait in a FIFO.
  almaif_fifo #(.Width(Lanes * 16), .Depth(32)) magnitudes (
      .clk_i, .rst_i, .in_valid_i(early_valid), .in_ready_o(fifo_ready), .in_data_i(early_magnitude),
      .out_valid_o(magnitude_valid), .out_ready_i(polar_ready && phase_valid), .out_data_o(queued_magnitude)
  );
  almaif_skid #(.Width(Lanes * 24)) polar (
      .clk_i, .rst_i, .in_valid_i(phase_valid && magnitude_valid), .in_ready_o(polar_ready),
      .in_data_i({early_phase, queued_magnitude}),
      .out_valid_o(polar_valid), .out_ready_i(suppression_ready), .out_data_o({phase, magnitude})
  );
  suppression_datapath #(.Lanes(Lanes), .MaxWidth(MaxWidth)) suppression_stage (
      .in_valid_i(polar_valid), .in_ready_o(suppression_ready), .magnitude_i(magnitude), .phase_i(phase), .*
  );
endmodule
