module platform (
    `include "xdma_ports.vh"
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
