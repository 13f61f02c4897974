// Writes a gradient's magnitude, abs(x_i) + abs(y_i), to out_o. The sum wraps at 16 bits.
//
// Timing: one group a cycle, with a latency of one cycle.
// docs/new-kernel.md describes the ports that all datapaths have.
module magnitude_datapath #(
    parameter int Lanes = 4
) (
    input  logic clk_i,
    input  logic rst_i,
    input  logic in_valid_i,
    output logic in_ready_o,
    output logic out_valid_o,
    input  logic out_ready_i,
    input  logic [Lanes*16-1:0] x_i,
    input  logic [Lanes*16-1:0] y_i,
    output logic [Lanes*16-1:0] out_o
);
  logic step;

  function automatic logic [15:0] absolute(input logic [15:0] value);
    absolute = value[15] ? -value : value;
  endfunction

  almaif_pipeline #(.Stages(1)) pipeline (.step_o(step), .*);

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
    always_ff @(posedge clk_i) begin
      if (step) out_o[lane*16+:16] <= absolute(x_i[lane*16+:16]) + absolute(y_i[lane*16+:16]);
    end
  end
endmodule
