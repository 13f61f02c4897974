// One decoupling register for each region, 0x10000 apart, with the same map as AMD's DFX decoupler. A region
// is isolated while its register holds 1, which is the value after reset, and for as long as hold_i is high.
`include "almaif_axi.svh"

module almaif_fence_registers #(
    parameter int Regions = 2
) (
    input  logic               clk_i,
    input  logic               rst_i,
    input  logic               hold_i,
    `ALMAIF_LITE_PORTS(s, input, output, 1, almaif_pkg::WindowBits),
    output logic [Regions-1:0] decouple_o
);
  logic unused;
  logic [Regions-1:0] requested_q;

  assign decouple_o = hold_i ? '1 : requested_q;
  assign unused = ^{s_wdata[31:1], s_wstrb[3:1]};
  assign {s_awready, s_wready} = {2{s_awvalid && s_wvalid && !s_bvalid}};
  assign s_arready = !s_rvalid;
  assign {s_bresp, s_rresp} = '0;

  always_ff @(posedge clk_i) begin
    s_bvalid <= s_awready || (s_bvalid && !s_bready);
    s_rvalid <= s_rvalid ? !s_rready : s_arvalid;
    if (s_arready) s_rdata <= '0;
    for (int r = 0; r < Regions; r++) begin
      if (s_awready && s_wstrb[0] && 32'(s_awaddr) == r << 16) requested_q[r] <= s_wdata[0];
      if (s_arready && 32'(s_araddr) == r << 16) s_rdata <= 32'(decouple_o[r]);
    end
    if (rst_i) begin
      {s_bvalid, s_rvalid} <= '0;
      requested_q <= '1;
    end
  end
endmodule
