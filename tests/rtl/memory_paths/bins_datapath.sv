// A test datapath with a small output of 1 KiB: a histogram with a bin for each value of a byte.
module bins_datapath #(
    parameter int Lanes = 1
) (
    input  logic clk_i, rst_i, in_valid_i, out_ready_i,
    output logic in_ready_o, out_valid_o,
    input  logic [Lanes-1:0] own_i,
    input  logic [7:0] pixels_i,
    input  logic [256*32-1:0] bins_i,
    output logic [256*32-1:0] bins_o
);
  assign {in_ready_o, out_valid_o} = {out_ready_i, in_valid_i};

  for (genvar bin = 0; bin < 256; bin++) begin : g_bin
    always_ff @(posedge clk_i) begin
      if (rst_i) bins_o[bin*32+:32] <= bins_i[bin*32+:32];
      else if (out_valid_o && out_ready_i && own_i[0] && pixels_i == bin) bins_o[bin*32+:32] <= bins_o[bin*32+:32] + 1;
    end
  end
endmodule
