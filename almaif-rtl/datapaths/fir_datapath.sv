// A filter of up to 64 taps. A group takes a cycle for each Taps of them, a power of two.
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

  // The group, above the 63 samples before it; and the part of those and of the taps for one pass.
  logic [Samples*32-1:0] samples_q;
  logic [Span*32-1:0] span_q;
  logic [Taps*32-1:0] taps_q;
  logic [5:0] first_tap_q;
  logic [1:0] is_first_pass_q;
  logic has_group_q, is_last_pass, step, unused_ready;

  almaif_pipeline #(.Stages(3)) pipeline (
      .in_valid_i(has_group_q && is_last_pass), .in_ready_o(unused_ready), .step_o(step), .*
  );

  assign is_last_pass = 32'(first_tap_q) + Taps >= count_i;
  assign in_ready_o = step && (!has_group_q || is_last_pass);

  always_ff @(posedge clk_i) begin
    if (in_ready_o) {has_group_q, first_tap_q} <= {in_valid_i, 6'b0};
    else if (step) first_tap_q <= first_tap_q + 6'(Taps);
    if (in_valid_i && in_ready_o) samples_q <= {in_i, samples_q[Samples*32-1:Lanes*32]};
    if (step) begin
      is_first_pass_q <= {is_first_pass_q[0], first_tap_q == '0};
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
        .restart_i(is_first_pass_q[1]), .sum_o(out_o[lane*32+:32])
    );
  end
endmodule
