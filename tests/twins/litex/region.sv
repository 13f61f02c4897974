// Stands in for a region, and passes its pins to the model that board.cpp has loaded. The region's inputs come
// from registers, so they are settled by the middle of each cycle.
`include "almaif_axi.svh"

module almaif_region (
    `ALMAIF_REGION_PORTS(64)
);
  import "DPI-C" function void region_cycle(
      input int flags, input longint base, input int address, input int data, input longint read_data,
      output int out_flags, output int out_data, output longint read_burst, output longint write_burst,
      output longint write_data);

  assign {control_bresp, control_rresp, interrupt_o, busy_o} = '0;

  always_ff @(negedge clk_i) begin
    int flags, data;
    longint read_burst, write_burst, write_data;
    region_cycle({control_wstrb, memory_bvalid, memory_rlast, memory_rvalid, memory_wready, memory_awready,
                  memory_arready, control_bready, control_rready, control_wvalid, control_awvalid, control_arvalid,
                  rst_i}, base_i, control_awaddr, control_wdata, memory_rdata,
                 flags, data, read_burst, write_burst, write_data);
    {memory_wstrb, control_arready, control_awready, control_wready, control_rvalid, control_bvalid, memory_arvalid,
     memory_awvalid, memory_wvalid, memory_wlast, memory_rready, memory_bready} <= flags;
    control_rdata <= data;
    {memory_araddr, memory_arlen} <= read_burst;
    {memory_awaddr, memory_awlen} <= write_burst;
    memory_wdata <= write_data;
  end
endmodule
