module platform (
    output logic clk, resetn,
    input logic [1:0] interrupt,
    `ALMAIF_LITE_PORTS(host, output, input, 1, 32), output logic [2:0] host_awprot, host_arprot,
    `BENCH_MEMORY_PORTS(64)
);
  int count_i = 0;
  logic [2:0] seen_q = '0;
  `ALMAIF_LITE_WIRES(fence, 1, 32)

  assign {fence_bvalid, fence_rvalid} = '0;
  bench_platform #(.Width(64)) platform (.*);
  `BENCH_CHECK_BURSTS(64)

  // An edge counts only if the line then stays high for two cycles.
  always @(posedge clk) if (resetn) begin
    seen_q <= {seen_q[1:0], interrupt[1]};
    if (seen_q == 3'b011) count_i <= count_i + 1;
  end
endmodule

module bench;
  almaif_pynq_top top ();
endmodule
