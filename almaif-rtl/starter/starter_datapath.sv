// A datapath takes a group of Lanes items in each cycle in which in_valid_i and in_ready_o are both high.
// It must produce one output group for each input group, in order.
//
// Each argument in image.toml is a port here, with _i or _o after its name.
module starter_datapath #(
    parameter int Lanes = 4
) (
    input  logic               clk_i,
    input  logic               rst_i,
    input  logic               in_valid_i,
    output logic               in_ready_o,
    output logic               out_valid_o,
    input  logic               out_ready_i,
    input  logic [Lanes*8-1:0] pixels_i,
    input  logic [        7:0] amount_i,
    output logic [Lanes*8-1:0] out_o
);
  logic step;

  // Stages is the number of registers between the inputs and the outputs. All load on `step`.
  almaif_pipeline #(.Stages(1)) pipeline (.step_o(step), .*);

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
    logic [7:0] pixel;

    assign pixel = pixels_i[lane*8+:8];
    always_ff @(posedge clk_i) begin
      if (step) out_o[lane*8+:8] <= pixel > 8'd255 - amount_i ? 8'd255 : pixel + amount_i;
    end
  end
endmodule
