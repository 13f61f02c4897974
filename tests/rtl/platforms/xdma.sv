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
  logic [1:0] was_waiting_q = '0;

  bench_platform platform (.*);
  `BENCH_CHECK_BURSTS(512)

  // Region 1's interrupts count sixteen each.
  initial irq_ack = '0;
  always @(posedge clk) if (resetn) begin
    irq_ack <= irq_request & ~irq_ack & 2'($urandom) & 2'($urandom);
    count_i <= count_i + int'(irq_ack[0]) + 16 * int'(irq_ack[1]);
    was_waiting_q <= irq_request & ~irq_ack;
    if ((was_waiting_q & ~irq_request) != '0) $fatal(1, "an interrupt withdrawn before its acknowledgement");
  end
endmodule

module bench;
  // verilator lint_off PINMISSING
  almaif_xdma_top top ();
endmodule
