// The static part of a board, which connects two or more reconfigurable regions to the host and to memory.
//
//   host_* -> almaif_control_bridge -> control_*  (to each region)
//   region_* (from each region) -> almaif_decoupler -> almaif_guard -> multiplexers
//       -> almaif_register_slice -> memory_*
//
// The regions share the memory channels round-robin. Channels is a power of two; with more than one, an
// almaif_interleaver spreads each region's accesses over all of them, in stripes of 2^stripe_i beats.
//
// Ports, each with one bit for each region:
//   decouple_i          High while the region is being loaded.
//   region_interrupt_i  The region's own interrupt, which is ignored while the region is fenced off.
//   interrupt_o         High for one cycle when a packet completes, or when the guard stops the region.
//   is_fenced_o         The region is cut off from the host and from memory.
//
// Timing: no signal to a region depends on a signal from that region within the same cycle, and every
// signal to memory comes straight from a register.
`include "almaif_axi.svh"

module almaif_shell #(
    parameter int Regions   = 8,
    parameter int Channels  = 1,
    parameter int DataWidth = 512
) (
    input  logic               clk_i,
    input  logic               rst_i,
    input  logic [        3:0] stripe_i,
    input  logic [Regions-1:0] decouple_i,
    `ALMAIF_LITE_PORTS(host, input, output, 1, almaif_pkg::WindowBits + $clog2(Regions)),
    output logic [Regions-1:0] interrupt_o,
    output logic [Regions-1:0] is_fenced_o,
    `ALMAIF_LITE_PORTS(control, output, input, Regions, almaif_pkg::WindowBits),
    `ALMAIF_READ_PORTS(region, input, output, Regions, Regions, Regions, DataWidth),
    `ALMAIF_WRITE_PORTS(region, input, output, Regions, Regions, Regions, DataWidth),
    input  logic [Regions-1:0] region_interrupt_i,
    `ALMAIF_READ_PORTS(memory, output, input, Channels, Channels, Channels, DataWidth),
    `ALMAIF_WRITE_PORTS(memory, output, input, Channels, Channels, Channels, DataWidth)
);
  localparam int AddressWidth = almaif_pkg::AddressWidth;
  localparam int Bytes = DataWidth / 8;
  // A compiled kernel's scattered accesses are bursts of a single beat, as are all with the finest stripes.
  // So a channel needs as many outstanding bursts as it has cycles of latency.
  localparam int Outstanding = 256;

  // With one channel, the regions share one response payload. With interleavers, each has its own.
  localparam int ResponseSets = Channels == 1 ? 1 : Regions;

  logic [Regions-1:0] is_idle, timeout, guard_write, guard_interrupt;
  logic [Regions*3-1:0] causes;
  logic [31:0] guard_data;
  `ALMAIF_READ_WIRES(bus, Regions, Regions, ResponseSets, DataWidth)
  `ALMAIF_WRITE_WIRES(bus, Regions, Regions, ResponseSets, DataWidth)
  `ALMAIF_READ_WIRES(channel, Channels, Channels, Channels, DataWidth)
  `ALMAIF_WRITE_WIRES(channel, Channels, Channels, Channels, DataWidth)

  almaif_control_bridge #(.Regions(Regions)) bridge (
      .is_fenced_i(is_fenced_o), .is_idle_i(is_idle), .causes_i(causes), .guard_write_o(guard_write),
      .timeout_o(timeout), .guard_data_o(guard_data), .*
  );
  always_ff @(posedge clk_i) interrupt_o <= rst_i ? '0 : region_interrupt_i & ~is_fenced_o | guard_interrupt;

  for (genvar r = 0; r < Regions; r++) begin : g_gate
    `ALMAIF_READ_WIRES(decoupled, 1, 1, 1, DataWidth)
    `ALMAIF_WRITE_WIRES(decoupled, 1, 1, 1, DataWidth)

    almaif_decoupler #(.DataWidth(DataWidth)) decoupler (
        .clk_i, .rst_i, .decouple_i(is_fenced_o[r]), `ALMAIF_READ(m, decoupled), `ALMAIF_WRITE(m, decoupled),
        `ALMAIF_READ_AT(s, region, r, r, DataWidth), `ALMAIF_WRITE_AT(s, region, r, r, DataWidth)
    );
    almaif_guard #(.DataWidth(DataWidth)) guard (
        .clk_i, .rst_i, .decouple_i(decouple_i[r]), .write_i(guard_write[r]), .address_i(control_awaddr[7:0]),
        .data_i(guard_data), .timeout_i(timeout[r]), .cause_o(causes[r*3+:3]), .is_fenced_o(is_fenced_o[r]),
        .is_idle_o(is_idle[r]), .interrupt_o(guard_interrupt[r]),
        `ALMAIF_READ(s, decoupled), `ALMAIF_WRITE(s, decoupled),
        `ALMAIF_READ_AT(m, bus, r, r % ResponseSets, DataWidth),
        `ALMAIF_WRITE_AT(m, bus, r, r % ResponseSets, DataWidth)
    );
  end

  for (genvar c = 0; c < Channels; c++) begin : g_memory
    almaif_register_slice #(.DataWidth(DataWidth)) slice (
        .clk_i, .rst_i, `ALMAIF_READ_AT(s, channel, c, c, DataWidth), `ALMAIF_WRITE_AT(s, channel, c, c, DataWidth),
        `ALMAIF_READ_AT(m, memory, c, c, DataWidth), `ALMAIF_WRITE_AT(m, memory, c, c, DataWidth)
    );
  end

  if (Channels == 1) begin : g_one_channel
    logic unused;
    assign unused = ^stripe_i;
    almaif_read_mux #(.Ports(Regions), .DataWidth(DataWidth), .Outstanding(Outstanding)) read_mux (
        .clk_i, .rst_i, `ALMAIF_READ(s, bus), `ALMAIF_READ(m, channel)
    );
    almaif_write_mux #(.Ports(Regions), .DataWidth(DataWidth), .Outstanding(Outstanding)) write_mux (
        .clk_i, .rst_i, `ALMAIF_WRITE(s, bus), `ALMAIF_WRITE(m, channel)
    );
  end else begin : g_crossbar
    // There is a request payload for each region, a response payload for each channel, and a handshake
    // for each pair of the two, at the index channel * Regions + region.
    `ALMAIF_READ_WIRES(pair, Channels * Regions, Regions, Channels, DataWidth)
    `ALMAIF_WRITE_WIRES(pair, Channels * Regions, Regions, Channels, DataWidth)

    for (genvar r = 0; r < Regions; r++) begin : g_region
      logic [Channels-1:0] arvalid, arready, rvalid, rready, awvalid, awready, wvalid, wready,
          bvalid, bready;

      almaif_interleaver #(.DataWidth(DataWidth), .Channels(Channels)) interleaver (
          .clk_i, .rst_i, .stripe_i,
          `ALMAIF_READ_AT(s, bus, r, r, DataWidth), `ALMAIF_WRITE_AT(s, bus, r, r, DataWidth),
          .m_arvalid(arvalid), .m_arready(arready), .m_araddr(pair_araddr[r*AddressWidth+:AddressWidth]),
          .m_arlen(pair_arlen[r*8+:8]), .m_rvalid(rvalid), .m_rready(rready), .m_rdata(pair_rdata),
          .m_rresp(pair_rresp), .m_rlast(pair_rlast),
          .m_awvalid(awvalid), .m_awready(awready), .m_awaddr(pair_awaddr[r*AddressWidth+:AddressWidth]),
          .m_awlen(pair_awlen[r*8+:8]), .m_wvalid(wvalid), .m_wready(wready),
          .m_wdata(pair_wdata[r*DataWidth+:DataWidth]), .m_wstrb(pair_wstrb[r*Bytes+:Bytes]),
          .m_wlast(pair_wlast[r]),
          .m_bvalid(bvalid), .m_bready(bready), .m_bresp(pair_bresp)
      );
      for (genvar c = 0; c < Channels; c++) begin : g_pair
        localparam int P = c * Regions + r;
        assign {pair_arvalid[P], pair_awvalid[P], pair_wvalid[P]} = {arvalid[c], awvalid[c], wvalid[c]};
        assign {arready[c], awready[c], wready[c]} = {pair_arready[P], pair_awready[P], pair_wready[P]};
        assign {rvalid[c], bvalid[c]} = {pair_rvalid[P], pair_bvalid[P]};
        assign {pair_rready[P], pair_bready[P]} = {rready[c], bready[c]};
      end
    end

    for (genvar c = 0; c < Channels; c++) begin : g_channel
      localparam int P = c * Regions;
      almaif_read_mux #(.Ports(Regions), .DataWidth(DataWidth), .Outstanding(Outstanding)) read_mux (
          .clk_i, .rst_i, `ALMAIF_READ_AT(m, channel, c, c, DataWidth),
          .s_arvalid(pair_arvalid[P+:Regions]), .s_arready(pair_arready[P+:Regions]),
          .s_araddr(pair_araddr),
          .s_arlen(pair_arlen), .s_rvalid(pair_rvalid[P+:Regions]), .s_rready(pair_rready[P+:Regions]),
          .s_rdata(pair_rdata[c*DataWidth+:DataWidth]), .s_rresp(pair_rresp[c*2+:2]),
          .s_rlast(pair_rlast[c])
      );
      almaif_write_mux #(.Ports(Regions), .DataWidth(DataWidth), .Outstanding(Outstanding)) write_mux (
          .clk_i, .rst_i, `ALMAIF_WRITE_AT(m, channel, c, c, DataWidth),
          .s_awvalid(pair_awvalid[P+:Regions]), .s_awready(pair_awready[P+:Regions]),
          .s_awaddr(pair_awaddr),
          .s_awlen(pair_awlen), .s_wvalid(pair_wvalid[P+:Regions]), .s_wready(pair_wready[P+:Regions]),
          .s_wdata(pair_wdata), .s_wstrb(pair_wstrb), .s_wlast(pair_wlast),
          .s_bvalid(pair_bvalid[P+:Regions]), .s_bready(pair_bready[P+:Regions]),
          .s_bresp(pair_bresp[c*2+:2])
      );
    end
  end
endmodule
