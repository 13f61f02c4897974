// Sobel gradients.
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
  logic has_windows, takes_windows, step;

  almaif_window #(.Lanes(Lanes), .Bits(8), .MaxWidth(MaxWidth)) window (
      .pixels_i(in_i), .out_valid_o(has_windows), .out_ready_i(takes_windows), .windows_o(windows),
      .is_outermost_o(unused_outermost), .*
  );
  almaif_pipeline #(.Stages(2)) pipeline (
      .in_valid_i(has_windows), .in_ready_o(takes_windows), .step_o(step), .*
  );

  function automatic logic [9:0] weigh(input logic [23:0] three);
    weigh = 10'(three[7:0]) + 10'({three[15:8], 1'b0}) + 10'(three[23:16]);
  endfunction

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
    logic [71:0] around_q;
    logic unused_centre;

    assign unused_centre = ^around_q[39:32];
    always_ff @(posedge clk_i) begin
      if (step) begin
        around_q <= windows[lane*72+:72];
        x_o[lane*16+:16] <= 16'(weigh({around_q[64+:8], around_q[40+:8], around_q[16+:8]}))
                          - 16'(weigh({around_q[48+:8], around_q[24+:8], around_q[0+:8]}));
        y_o[lane*16+:16] <= 16'(weigh(around_q[48+:24])) - 16'(weigh(around_q[0+:24]));
      end
    end
  end
endmodule
