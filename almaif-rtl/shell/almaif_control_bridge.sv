// Leads the host's AXI4-Lite accesses to the regions' windows, which lie one after the other. It
// answers for a region that is fenced off, with DECERR and all ones, and for each region's guard.
`include "almaif_axi.svh"

module almaif_control_bridge #(
    parameter int Regions = 2,
    parameter int Bits = $clog2(Regions)
) (
    input logic               clk_i,
    input logic               rst_i,
    input logic [Regions-1:0] decouple_i,
    // The guards. A write to one takes its address from the control ports.
    output logic [         31:0] guard_data_o,
    input  logic [  Regions-1:0] is_fenced_i,
    input  logic [  Regions-1:0] is_idle_i,
    input  logic [Regions*3-1:0] causes_i,
    output logic [  Regions-1:0] guard_write_o,
    output logic [  Regions-1:0] timeout_o,
    `ALMAIF_LITE_PORTS(host, input, output, 1, almaif_pkg::WindowBits + Bits),
    `ALMAIF_LITE_PORTS(control, output, input, Regions, almaif_pkg::WindowBits)
);
  typedef enum logic [1:0] {Idle, Request, AwaitResponse, Respond} state_e;

  state_e state_q;
  logic [Bits-1:0] region_q;
  logic [Regions-1:0] selected;
  // A reset is acknowledged only once memory has answered, which takes far less than this counts.
  logic [18:0] wait_cycles_q;
  logic [31:0] data_q;
  logic [2:0] cause;
  logic is_write_q, write_accepted, is_fenced, is_for_guard;

  assign write_accepted = state_q == Idle && host_awvalid && host_wvalid;
  assign {host_awready, host_wready} = {2{write_accepted}};
  assign host_arready = state_q == Idle && !write_accepted;
  assign host_bvalid = state_q == Respond && is_write_q;
  assign host_rvalid = state_q == Respond && !is_write_q;
  assign host_bresp = host_rresp;

  assign selected = Regions'(1) << region_q;
  assign is_for_guard = 32'(control_awaddr) >> 8 == almaif_pkg::GuardStart >> 8;
  assign is_fenced = (selected & ~(is_for_guard ? decouple_i : is_fenced_i)) == '0;
  assign cause = causes_i[region_q*3+:3];
  assign guard_write_o = state_q == Request && is_for_guard && is_write_q ? selected : '0;
  assign timeout_o = wait_cycles_q[18] ? selected : '0;
  assign control_araddr = control_awaddr;
  assign guard_data_o = data_q;
  // No region sees what is written to another.
  for (genvar r = 0; r < Regions; r++) begin : g_data
    assign control_wdata[r*32+:32] = control_wvalid[r] ? data_q : '0;
  end
  assign {control_bready, control_rready} = '1;

  always_ff @(posedge clk_i) begin
    control_awvalid <= control_awvalid & ~control_awready & ~is_fenced_i;
    control_wvalid  <= control_wvalid & ~control_wready & ~is_fenced_i;
    control_arvalid <= control_arvalid & ~control_arready & ~is_fenced_i;
    wait_cycles_q <= state_q == AwaitResponse ? wait_cycles_q + 1'b1 : '0;
    case (state_q)
      Idle: begin
        {region_q, control_awaddr} <= write_accepted ? host_awaddr : host_araddr;
        {is_write_q, control_wstrb, data_q} <= {write_accepted, host_wstrb, host_wdata};
        if (write_accepted || host_arvalid) state_q <= Request;
      end
      Request: begin
        if (!is_fenced && !is_for_guard && is_write_q) {control_awvalid, control_wvalid} <= {2{selected}};
        if (!is_fenced && !is_for_guard && !is_write_q) control_arvalid <= selected;
        state_q <= AwaitResponse;
      end
      AwaitResponse: if (is_for_guard && !is_fenced) begin
        host_rdata <= 32'(control_awaddr) == almaif_pkg::GuardStart ? almaif_pkg::GuardMagic : 32'(cause);
        host_rresp <= '0;
        // Whoever learns that a region is stopped may reuse its memory.
        if (cause == '0 || (selected & is_idle_i) != '0) state_q <= Respond;
      end else begin
        host_rdata <= is_fenced ? '1 : control_rdata[region_q*32+:32];
        host_rresp <= is_fenced ? '1 : is_write_q ? control_bresp[region_q*2+:2]
            : control_rresp[region_q*2+:2];
        if (is_fenced || (selected & (is_write_q ? control_bvalid : control_rvalid)) != '0) state_q <= Respond;
      end
      default: if (is_write_q ? host_bready : host_rready) state_q <= Idle;
    endcase
    if (rst_i) begin
      state_q <= Idle;
      {control_awvalid, control_wvalid, control_arvalid} <= '0;
    end
  end
endmodule
