// A finite impulse response filter for 32-bit integers, which wraps. It uses the first count_i of the 64
// coefficients in taps_i, and takes the samples before the first to be zero.
//
// Each lane has Taps multipliers, a power of two, so a longer filter takes several passes over a group.
//
// Timing: a group takes one cycle for each pass, and then passes through one register and fir_sum.
// docs/new-kernel.md describes the ports that all datapaths have.
module fir_datapath #(
    parameter int Lanes = 4,
    parameter int Taps = 16
) (
    input  logic clk_i,
    input  logic rst_i,
    input  logic in_valid_i,
    output logic in_ready_o,
    output logic out_valid_o,
    input  logic out_ready_i,
    input  logic [Lanes*32-1:0] in_i,
    input  logic [64*32-1:0] taps_i,
    input  logic [31:0] count_i,
    output logic [Lanes*32-1:0] out_o
);
  localparam int Samples = 63 + Lanes;
  localparam int Span = Taps - 1 + Lanes;
  localparam int Stages = 1 + 4 + $clog2(Taps);

  // The current group in the highest bits, and below it the 63 samples that came before.
  logic [Samples*32-1:0] samples_q;
  // The samples and the coefficients that the current pass uses.
  logic [Span*32-1:0] span_q;
  logic [Taps*32-1:0] taps_q;
  // The first tap of the current pass, and the taps that follow it.
  logic [5:0] first_tap_q, later_taps_q, last_tap_q;
  logic has_group_q, is_last_pass, restart, step, unused_ready, unused_count;

  almaif_pipeline #(.Stages(Stages)) pipeline (
      .in_valid_i(has_group_q && is_last_pass), .in_ready_o(unused_ready), .step_o(step), .*
  );
  almaif_delay #(.Width(1), .Stages(Stages - 1)) restarts (
      .clk_i, .step_i(step), .data_i(first_tap_q == '0), .data_o(restart)
  );

  assign unused_count = ^count_i[31:6];
  assign is_last_pass = 32'(later_taps_q) >> $clog2(Taps) == '0;
  assign in_ready_o = step && (!has_group_q || is_last_pass);

  always_ff @(posedge clk_i) begin
    last_tap_q <= count_i[5:0] - 1'b1;
    if (in_ready_o) begin
      has_group_q <= in_valid_i;
      first_tap_q <= '0;
      later_taps_q <= last_tap_q;
    end else if (step) begin
      first_tap_q <= first_tap_q + 6'(Taps);
      later_taps_q <= later_taps_q - 6'(Taps);
    end
    if (in_valid_i && in_ready_o) samples_q <= {in_i, samples_q[Samples*32-1:Lanes*32]};
    if (step) begin
      for (int tap = 0; tap < 64; tap += Taps) begin
        if (first_tap_q == 6'(tap)) begin
          span_q <= samples_q[(64-Taps-tap)*32+:Span*32];
          taps_q <= taps_i[tap*32+:Taps*32];
        end
      end
    end
    if (rst_i) begin
      has_group_q <= 1'b0;
      samples_q   <= '0;
    end
  end

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
    fir_sum #(.Taps(Taps)) products (
        .clk_i, .step_i(step), .samples_i(span_q[lane*32+:Taps*32]), .taps_i(taps_q),
        .restart_i(restart), .sum_o(out_o[lane*32+:32])
    );
  end
endmodule
