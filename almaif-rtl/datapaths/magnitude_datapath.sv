// Writes a gradient's magnitude, abs(x_i) + abs(y_i), to out_o. The sum wraps at 16 bits.
//
// Timing: one group a cycle, with a latency of two cycles.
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
    absolute = (value ^ {16{value[15]}}) + 16'(value[15]);
  endfunction

  almaif_pipeline #(.Stages(2)) pipeline (.step_o(step), .*);

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
    logic [15:0] x_q, y_q;

    always_ff @(posedge clk_i) begin
      if (step) begin
        x_q <= absolute(x_i[lane*16+:16]);
        y_q <= absolute(y_i[lane*16+:16]);
        out_o[lane*16+:16] <= x_q + y_q;
      end
    end
  end
endmodule
