module platform (
    input  wire        pcie_refclk_clk_p, pcie_refclk_clk_n, pcie_perstn,
    input  wire [15:0] pci_express_x16_rxp, pci_express_x16_rxn,
    output wire [15:0] pci_express_x16_txp, pci_express_x16_txn,
    input  wire        default_300mhz_clk1_clk_p, default_300mhz_clk1_clk_n,
    output wire        ddr4_sdram_c1_act_n, ddr4_sdram_c1_ck_c, ddr4_sdram_c1_ck_t, ddr4_sdram_c1_cke,
    output wire        ddr4_sdram_c1_cs_n, ddr4_sdram_c1_odt, ddr4_sdram_c1_par, ddr4_sdram_c1_reset_n,
    output wire [16:0] ddr4_sdram_c1_adr,
    output wire [ 1:0] ddr4_sdram_c1_ba, ddr4_sdram_c1_bg,
    inout  wire [71:0] ddr4_sdram_c1_dq,
    inout  wire [17:0] ddr4_sdram_c1_dqs_c, ddr4_sdram_c1_dqs_t,
    output logic clk, resetn,
    input logic [1:0] irq_request,
    output logic [1:0] irq_ack,
    `ALMAIF_LITE_PORTS(host, output, input, 1, 32), output logic [2:0] host_awprot, host_arprot,
    `ALMAIF_LITE_PORTS(fence, output, input, 1, 32), output logic [2:0] fence_awprot, fence_arprot,
    `BENCH_MEMORY_PORTS(512)
);
  int count_i = 0;
  logic [1:0] was_waiting_q = '0, is_sent_q = '0;
  logic [39:0][1:0] in_flight_q = '0;

  bench_platform #(.HasEcc(1'b1)) platform (.*);
  `BENCH_CHECK_BURSTS(512)

  // Each rise of a request sends one message. Linux's handler runs 40 cycles later, and wakes a program
  // only if the request is still high. Those are counted, and region 1's count sixteen each.
  initial irq_ack = '0;
  always @(posedge clk) if (resetn) begin
    irq_ack <= irq_request & ~irq_ack & ~is_sent_q & 2'($urandom) & 2'($urandom);
    is_sent_q <= irq_request & (is_sent_q | irq_ack);
    in_flight_q <= {in_flight_q[38:0], irq_ack};
    count_i <= count_i + int'(in_flight_q[39][0] && irq_request[0]) + 16 * int'(in_flight_q[39][1] && irq_request[1]);
    was_waiting_q <= irq_request & ~irq_ack & ~is_sent_q;
    if ((was_waiting_q & ~irq_request) != '0) $fatal(1, "an interrupt withdrawn before its acknowledgement");
  end
endmodule

module bench;
  // verilator lint_off PINMISSING
  almaif_xdma_top #(.MemoryBits(16)) top ();
endmodule
