module bench;
  logic clock_reset_clk, clock_reset2x_clk, clock_reset_reset_reset_n, kernel_irq_irq;
  logic cc_snoop_clk_clk, cc_snoop_valid, cc_snoop_ready;
  logic [30:0] cc_snoop_data, kernel_mem0_address;
  logic kernel_cra_read = 0, kernel_cra_write = 0, kernel_cra_burstcount, kernel_cra_debugaccess;
  logic kernel_cra_waitrequest, kernel_cra_readdatavalid;
  logic [29:0] kernel_cra_address;
  logic [63:0] kernel_cra_writedata, kernel_cra_readdata, kernel_mem0_byteenable;
  logic [7:0] kernel_cra_byteenable;
  logic kernel_mem0_read, kernel_mem0_write, kernel_mem0_debugaccess, kernel_mem0_waitrequest;
  logic kernel_mem0_readdatavalid = 0;
  logic [511:0] kernel_mem0_writedata, kernel_mem0_readdata;
  logic [4:0] kernel_mem0_burstcount;

  logic [2:0] start;
  logic [7:0] bytes[1<<16];
  logic [31:0] word;
  request_t request;
  // Writes are posted: they reach memory late, though before any later read.
  logic [608:0] posted[1<<10], oldest;
  logic [9:0] head = 0, tail = 0;
  int cycle = 0, at;

  kernel_system system (.*);
  bench_host host (
      .clk(clock_reset_clk), .resetn(clock_reset_reset_reset_n), .start_o(start), .request_o(request), .count_i(0),
      .is_done_i(start[1] || kernel_cra_readdatavalid || (kernel_cra_write && !kernel_cra_waitrequest)),
      .data_i(start[1] ? word : kernel_cra_readdata[32*request.address[2]+:32])
  );
  assign kernel_cra_address = 30'(request.address) & ~30'd7;
  assign kernel_cra_writedata = 64'(request.data) << 32 * request.address[2];
  assign kernel_cra_byteenable = request.address[2] ? 8'hF0 : 8'h0F;

  always @(negedge clock_reset_clk) for (int i = 0; i < 4; i++) word[8*i+:8] <= bytes[int'(request.address[15:0])+i];
  always @(posedge clock_reset_clk) if (clock_reset_reset_reset_n) begin
    cycle <= cycle + 1;
    kernel_cra_write <= start[0] ? request.is_write : kernel_cra_write && kernel_cra_waitrequest;
    kernel_cra_read <= start[0] ? !request.is_write : kernel_cra_read && kernel_cra_waitrequest;
    for (int i = 0; i < 4; i++) if (start[1] && request.is_write) bytes[int'(request.address)+i] = request.data[8*i+:8];

    kernel_mem0_waitrequest <= $urandom % 4 == 0;
    if ((kernel_mem0_read || kernel_mem0_write) && !kernel_mem0_waitrequest) begin
      if (kernel_mem0_burstcount != 1 || kernel_mem0_address >= 1 << 16) $fatal(1, "a bad request");
      posted[tail] <= {32'(kernel_mem0_address), kernel_mem0_write, kernel_mem0_byteenable, kernel_mem0_writedata};
      tail <= tail + 1;
    end
    kernel_mem0_readdatavalid <= 0;
    if (head != tail && cycle % 64 == 0) begin
      oldest = posted[head];
      at = oldest[608:577];
      for (int i = 0; i < 64; i++) begin
        if (oldest[576] && oldest[512+i]) bytes[at+i] = oldest[8*i+:8];
        kernel_mem0_readdata[8*i+:8] <= bytes[at+i];
      end
      {head, kernel_mem0_readdatavalid} <= {head + 1'b1, !oldest[576]};
    end
  end
endmodule
