// Non-maximum suppression with two thresholds.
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
  logic has_windows, takes_windows, step;

  almaif_window #(.Lanes(Lanes), .Bits(24), .MaxWidth(MaxWidth)) window (
      .pixels_i(pixels), .out_valid_o(has_windows), .out_ready_i(takes_windows), .windows_o(windows),
      .is_outermost_o(unused_outermost), .*
  );
  almaif_pipeline #(.Stages(2)) pipeline (
      .in_valid_i(has_windows), .in_ready_o(takes_windows), .step_o(step), .*
  );

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
    logic [9*24-1:0] around;
    logic [15:0] own_q, one_q, other_q;
    logic [6:0] angle;
    logic unused_phases;

    assign pixels[lane*24+:24] = {phase_i[lane*8+:8], magnitude_i[lane*16+:16]};
    assign around = windows[lane*9*24+:9*24];
    assign angle = around[4*24+16+:7];
    assign unused_phases = ^around;

    always_ff @(posedge clk_i) begin
      if (step) begin
        own_q <= around[4*24+:16];
        if (angle < 7'd16 || angle >= 7'd112) {one_q, other_q} <= {around[3*24+:16], around[5*24+:16]};
        else if (angle < 7'd48) {one_q, other_q} <= {around[0*24+:16], around[8*24+:16]};
        else if (angle <= 7'd80) {one_q, other_q} <= {around[1*24+:16], around[7*24+:16]};
        else {one_q, other_q} <= {around[2*24+:16], around[6*24+:16]};

        if (one_q > own_q || other_q > own_q || own_q <= lower_i) out_o[lane*8+:8] <= 8'd0;
        else out_o[lane*8+:8] <= own_q > upper_i ? 8'd255 : 8'd127;
      end
    end
  end
endmodule
