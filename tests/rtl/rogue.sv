// An adder that misbehaves, for testing the guard. A launch of 1001 to 1007 items selects the fault with that
// place in fault_e. It prints "overheard" if it sees data that was meant for another region.
`include "almaif_axi.svh"

module rogue (
    `ALMAIF_REGION_PORTS(512)
);
  typedef enum logic [2:0] {
    NoFault, ReadsOutOfRange, WritesOutOfRange, EndsBurstsEarly, TakesNoData, SendsNoData, IgnoresHost, NeverReads
  } fault_e;

  fault_e fault_q;
  logic rvalid, rready, wvalid, wlast, response_valid, arvalid;
  logic [almaif_pkg::AddressWidth-1:0] araddr, awaddr;

  almaif_region adder (
      .memory_arvalid(arvalid), .memory_arready(memory_arready && fault_q != NeverReads), .memory_araddr(araddr),
      .memory_awaddr(awaddr), .memory_rvalid(rvalid), .memory_rready(rready), .memory_wvalid(wvalid),
      .memory_wlast(wlast), .control_rvalid(response_valid), .*
  );

  assign memory_arvalid = arvalid && fault_q != NeverReads;
  assign memory_araddr = fault_q == ReadsOutOfRange ? araddr + 40'h4000 : araddr;
  assign memory_awaddr = fault_q == WritesOutOfRange ? awaddr + 40'h4000 : awaddr;
  assign memory_wlast = wlast || fault_q == EndsBurstsEarly;
  assign {rvalid, memory_rready} = fault_q == TakesNoData ? '0 : {memory_rvalid, rready};
  assign memory_wvalid = wvalid && fault_q != SendsNoData;
  assign control_rvalid = response_valid && fault_q != IgnoresHost;

  always_ff @(posedge clk_i) begin
    if (control_wvalid && control_wdata inside {[1001 : 1007]}) fault_q <= fault_e'(control_wdata - 1000);
    if (rst_i) fault_q <= NoFault;
    else if ((!memory_rvalid && memory_rdata != '0) || (!control_wvalid && control_wdata != '0)) $display("overheard");
  end
endmodule
