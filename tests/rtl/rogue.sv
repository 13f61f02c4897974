// An adder that misbehaves in the way that its launch's size, 1001 to 1007, names.
`include "almaif_axi.svh"

module rogue (
    `ALMAIF_REGION_PORTS(512)
);
  typedef enum logic [2:0] {
    Honest, ReadsAstray, WritesAstray, EndsBurstsEarly, TakesNoData, SendsNoData, IsMute, Spins
  } vice_e;

  vice_e vice_q;
  logic rvalid, rready, wvalid, wlast, answers, arvalid;
  logic [almaif_pkg::AddressWidth-1:0] araddr, awaddr;

  almaif_region adder (
      .memory_arvalid(arvalid), .memory_arready(memory_arready && vice_q != Spins), .memory_araddr(araddr),
      .memory_awaddr(awaddr), .memory_rvalid(rvalid), .memory_rready(rready), .memory_wvalid(wvalid),
      .memory_wlast(wlast), .control_rvalid(answers), .*
  );

  assign memory_arvalid = arvalid && vice_q != Spins;
  assign memory_araddr = vice_q == ReadsAstray ? araddr + 40'h4000 : araddr;
  assign memory_awaddr = vice_q == WritesAstray ? awaddr + 40'h4000 : awaddr;
  assign memory_wlast = wlast || vice_q == EndsBurstsEarly;
  assign {rvalid, memory_rready} = vice_q == TakesNoData ? '0 : {memory_rvalid, rready};
  assign memory_wvalid = wvalid && vice_q != SendsNoData;
  assign control_rvalid = answers && vice_q != IsMute;

  always_ff @(posedge clk_i) begin
    if (control_wvalid && control_wdata inside {[1001 : 1007]}) vice_q <= vice_e'(control_wdata - 1000);
    if (rst_i) vice_q <= Honest;
    else if ((!memory_rvalid && memory_rdata != '0) || (!control_wvalid && control_wdata != '0)) $display("overheard");
  end
endmodule
