// Routes the host's AXI4-Lite accesses (host_*) to the regions (control_*). The regions' windows lie one
// after another in the host's address space.
//
// The bridge answers two kinds of access itself. An access to a region that is fenced off gets DECERR, with
// all ones as its data. An access to the guard's registers in a window goes to that region's guard.
//
// Ports, each with one entry for each region:
//   decouple_i     The region is being loaded, so not even its guard can be reached.
//   is_fenced_i, is_idle_i, causes_i  The state of the region's guard; see almaif_guard.
//   guard_write_o  Writes guard_data_o to the guard's register at the address control_awaddr.
//   timeout_o      The region has left an access unanswered for 2^18 cycles, so its guard must fence it off.
//
// Timing: it serves one access at a time, and responds three cycles after accepting it at the earliest.
`include "almaif_axi.svh"

module almaif_control_bridge #(
    parameter int Regions = 2,
    parameter int Bits = $clog2(Regions)
) (
    input logic               clk_i,
    input logic               rst_i,
    input logic [Regions-1:0] decouple_i,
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
  // The slowest legitimate access is a reset, which waits for memory. That takes far less than 2^18 cycles.
  logic [18:0] wait_cycles_q;
  logic [31:0] data_q;
  logic [2:0] cause;
  logic is_write_q, write_accepted, is_fenced, is_for_guard;

  assign write_accepted = state_q == Idle && host_awvalid && host_wvalid;
  assign host_awready = write_accepted;
  assign host_wready = write_accepted;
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
  // A region sees zeros, and not the data, while the host writes to another region.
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
        is_write_q <= write_accepted;
        control_wstrb <= host_wstrb;
        data_q <= host_wdata;
        if (write_accepted || host_arvalid) state_q <= Request;
      end
      Request: begin
        if (!is_fenced && !is_for_guard) begin
          if (is_write_q) begin
            control_awvalid <= selected;
            control_wvalid  <= selected;
          end else begin
            control_arvalid <= selected;
          end
        end
        state_q <= AwaitResponse;
      end
      AwaitResponse: if (is_for_guard && !is_fenced) begin
        host_rdata <= 32'(control_awaddr) == almaif_pkg::GuardStart ? almaif_pkg::GuardMagic : 32'(cause);
        host_rresp <= '0;
        // A host that learns that a region was stopped may reuse its memory, so the response waits until
        // the region's transactions have ended.
        if (cause == '0 || (selected & is_idle_i) != '0) state_q <= Respond;
      end else begin
        host_rdata <= is_fenced ? '1 : control_rdata[region_q*32+:32];
        host_rresp <= is_fenced ? '1 : is_write_q ? control_bresp[region_q*2+:2]
            : control_rresp[region_q*2+:2];
        if (is_fenced || (selected & (is_write_q ? control_bvalid : control_rvalid)) != '0)
          state_q <= Respond;
      end
      default: if (is_write_q ? host_bready : host_rready) state_q <= Idle;
    endcase
    if (rst_i) begin
      state_q <= Idle;
      {control_awvalid, control_wvalid, control_arvalid} <= '0;
    end
  end
endmodule
