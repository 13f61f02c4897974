// Sobel, phase, magnitude and suppression, joined by streams.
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
  logic [Lanes*16-1:0] x, y, early_magnitude, magnitude;
  logic [Lanes*8-1:0] phase;
  logic has_gradient, phase_takes, magnitude_takes, has_phase, has_early, has_magnitude, has_room,
      suppression_takes;

  sobel_datapath #(.Lanes(Lanes), .MaxWidth(MaxWidth)) sobel_stage (
      .out_valid_o(has_gradient), .out_ready_i(phase_takes && magnitude_takes), .x_o(x), .y_o(y), .*
  );
  phase_datapath #(.Lanes(Lanes)) phase_stage (
      .clk_i, .rst_i, .in_valid_i(has_gradient && magnitude_takes), .in_ready_o(phase_takes),
      .x_i(x), .y_i(y),
      .out_valid_o(has_phase), .out_ready_i(suppression_takes && has_magnitude), .out_o(phase)
  );
  magnitude_datapath #(.Lanes(Lanes)) magnitude_stage (
      .clk_i, .rst_i, .in_valid_i(has_gradient && phase_takes), .in_ready_o(magnitude_takes),
      .x_i(x), .y_i(y),
      .out_valid_o(has_early), .out_ready_i(has_room), .out_o(early_magnitude)
  );
  // Magnitudes wait here for their phases, which take longer.
  almaif_fifo #(.Width(Lanes * 16), .Depth(16)) magnitudes (
      .clk_i, .rst_i, .in_valid_i(has_early), .in_ready_o(has_room), .in_data_i(early_magnitude),
      .out_valid_o(has_magnitude), .out_ready_i(suppression_takes && has_phase), .out_data_o(magnitude)
  );
  suppression_datapath #(.Lanes(Lanes), .MaxWidth(MaxWidth)) suppression_stage (
      .in_valid_i(has_phase && has_magnitude), .in_ready_o(suppression_takes),
      .magnitude_i(magnitude), .phase_i(phase), .*
  );
endmodule
