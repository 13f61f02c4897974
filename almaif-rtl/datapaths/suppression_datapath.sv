// Non-maximum suppression, the last step of edge detection. A pixel is an edge if neither of its two
// neighbours in the direction phase_i has a greater magnitude. out_o is 255 for an edge whose magnitude is
// above upper_i, 127 for one that is only above lower_i, and 0 for every other pixel.
//
// Timing: one group a cycle, with the latency of almaif_window and 3 more cycles.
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
  // A pixel is the direction of its gradient, and its magnitude.
  localparam int Bits = 2 + 16;
  localparam logic [1:0] Horizontal = 2'd0, Falling = 2'd1, Vertical = 2'd2, Rising = 2'd3;

  logic [Lanes*Bits-1:0] pixels;
  logic [Lanes*9*Bits-1:0] windows;
  logic [Lanes-1:0] unused_outermost;
  logic windows_valid, windows_ready, step;

  almaif_window #(.Lanes(Lanes), .Bits(Bits), .MaxWidth(MaxWidth)) window (
      .pixels_i(pixels), .out_valid_o(windows_valid), .out_ready_i(windows_ready), .windows_o(windows),
      .is_outermost_o(unused_outermost), .*
  );
  almaif_pipeline #(.Stages(3)) pipeline (
      .in_valid_i(windows_valid), .in_ready_o(windows_ready), .step_o(step), .*
  );

  // Opposite phases have the same direction, so the highest bit does not count.
  function automatic logic [1:0] direction_of(input logic [6:0] angle);
    case (angle[6:4])
      3'd1, 3'd2: direction_of = Falling;
      3'd3, 3'd4: direction_of = Vertical;
      3'd5: direction_of = angle[3:0] == '0 ? Vertical : Rising;
      3'd6: direction_of = Rising;
      default: direction_of = Horizontal;
    endcase
  endfunction

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
    logic [9*Bits-1:0] lane_window;
    logic [15:0] centre_q, before_q, after_q;
    logic is_below_before_q, is_below_after_q, is_weak_q, is_strong_q, unused;

    assign pixels[lane*Bits+:Bits] = {direction_of(phase_i[lane*8+:7]), magnitude_i[lane*16+:16]};
    assign lane_window = windows[lane*9*Bits+:9*Bits];
    assign unused = ^{lane_window, phase_i[lane*8+7]};

    always_ff @(posedge clk_i) begin
      if (step) begin
        centre_q <= lane_window[4*Bits+:16];
        case (lane_window[4*Bits+16+:2])
          Horizontal: {before_q, after_q} <= {lane_window[3*Bits+:16], lane_window[5*Bits+:16]};
          Falling: {before_q, after_q} <= {lane_window[0*Bits+:16], lane_window[8*Bits+:16]};
          Vertical: {before_q, after_q} <= {lane_window[1*Bits+:16], lane_window[7*Bits+:16]};
          default: {before_q, after_q} <= {lane_window[2*Bits+:16], lane_window[6*Bits+:16]};
        endcase

        is_below_before_q <= centre_q < before_q;
        is_below_after_q <= centre_q < after_q;
        is_weak_q <= centre_q > lower_i;
        is_strong_q <= centre_q > upper_i;

        if (is_below_before_q || is_below_after_q || !is_weak_q) out_o[lane*8+:8] <= 8'd0;
        else out_o[lane*8+:8] <= is_strong_q ? 8'd255 : 8'd127;
      end
    end
  end
endmodule
