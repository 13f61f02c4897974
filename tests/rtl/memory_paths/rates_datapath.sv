// A test datapath whose streams have different rates, and which changes a stream and a small buffer in place.
// For each pixel of three colours, it writes those colours and the first two again, and adds the first to a sum.
// It also adds the launch's items to a count.
module rates_datapath #(
    parameter int Lanes = 4
) (
    input  logic clk_i, rst_i, in_valid_i, out_ready_i,
    output logic in_ready_o, out_valid_o,
    input  logic [Lanes-1:0] own_i,
    input  logic [Lanes*24-1:0] colours_i,
    output logic [Lanes*80-1:0] repeated_o,
    input  logic [Lanes*16-1:0] sums_i,
    output logic [Lanes*16-1:0] sums_o,
    input  logic [31:0] count_i,
    output logic [31:0] count_o
);
  assign {in_ready_o, out_valid_o} = {out_ready_i, in_valid_i};

  always_comb begin
    for (int lane = 0; lane < Lanes; lane++) begin
      for (int i = 0; i < 5; i++) repeated_o[(lane*5+i)*16+:16] = 16'(colours_i[(lane*3+i%3)*8+:8]);
      sums_o[lane*16+:16] = sums_i[lane*16+:16] + 16'(colours_i[lane*24+:8]);
    end
  end

  almaif_tally #(.Lanes(Lanes)) tally (
      .clk_i, .rst_i, .step_i(out_valid_o && out_ready_i), .lanes_i(own_i), .total_i(count_i), .total_o(count_o)
  );
endmodule
