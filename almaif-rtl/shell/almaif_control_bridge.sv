// Leads the host's AXI4-Lite accesses to the regions' windows, which lie one after the other. It
// answers for a region that is decoupled, with DECERR and all ones.
`include "almaif_axi.svh"

module almaif_control_bridge #(
    parameter int Regions = 2,
    parameter int Bits = $clog2(Regions)
) (
    input logic               clk_i,
    input logic               rst_i,
    input logic [Regions-1:0] decouple_i,
    `ALMAIF_LITE_PORTS(host, input, output, 1, almaif_pkg::WindowBits + Bits),
    `ALMAIF_LITE_PORTS(control, output, input, Regions, almaif_pkg::WindowBits)
);
  typedef enum logic [1:0] {Idle, Ask, Await, Answer} state_e;

  state_e state_q;
  logic [Bits-1:0] region_q;
  logic [Regions-1:0] chosen;
  logic is_write_q, takes_write, is_fenced;

  assign takes_write = state_q == Idle && host_awvalid && host_wvalid;
  assign {host_awready, host_wready} = {2{takes_write}};
  assign host_arready = state_q == Idle && !takes_write;
  assign host_bvalid = state_q == Answer && is_write_q;
  assign host_rvalid = state_q == Answer && !is_write_q;
  assign host_bresp = host_rresp;

  assign chosen = Regions'(1) << region_q;
  assign is_fenced = (chosen & ~decouple_i) == '0;
  assign control_araddr = control_awaddr;
  assign {control_bready, control_rready} = '1;

  always_ff @(posedge clk_i) begin
    control_awvalid <= control_awvalid & ~control_awready & ~decouple_i;
    control_wvalid  <= control_wvalid & ~control_wready & ~decouple_i;
    control_arvalid <= control_arvalid & ~control_arready & ~decouple_i;
    case (state_q)
      Idle: begin
        {region_q, control_awaddr} <= takes_write ? host_awaddr : host_araddr;
        {is_write_q, control_wstrb, control_wdata} <= {takes_write, host_wstrb, host_wdata};
        if (takes_write || host_arvalid) state_q <= Ask;
      end
      Ask: begin
        if (!is_fenced && is_write_q) {control_awvalid, control_wvalid} <= {2{chosen}};
        if (!is_fenced && !is_write_q) control_arvalid <= chosen;
        state_q <= Await;
      end
      Await: begin
        host_rdata <= is_fenced ? '1 : control_rdata[region_q*32+:32];
        host_rresp <= is_fenced ? '1 : is_write_q ? control_bresp[region_q*2+:2]
            : control_rresp[region_q*2+:2];
        if (is_fenced || (chosen & (is_write_q ? control_bvalid : control_rvalid)) != '0) state_q <= Answer;
      end
      default: if (is_write_q ? host_bready : host_rready) state_q <= Idle;
    endcase
    if (rst_i) begin
      state_q <= Idle;
      {control_awvalid, control_wvalid, control_arvalid} <= '0;
    end
  end
endmodule
