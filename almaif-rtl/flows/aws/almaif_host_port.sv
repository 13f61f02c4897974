// Shares the memory port between a region and the host's PCIe accesses, whose bursts have AXI ids.
//
// A narrow or unaligned access from the host must be a single beat, as a processor's accesses are. It is
// passed on as a full-width beat with the same strobes.
`include "almaif_axi.svh"

module almaif_host_port #(
    parameter int DataWidth = 512,
    parameter int IdWidth   = 16
) (
    input  logic               clk_i,
    input  logic               rst_i,
    `ALMAIF_SUBORDINATE(host, DataWidth),
    input  logic [IdWidth-1:0] host_awid,
    output logic [IdWidth-1:0] host_bid,
    input  logic [IdWidth-1:0] host_arid,
    output logic [IdWidth-1:0] host_rid,
    `ALMAIF_SUBORDINATE(s, DataWidth),
    `ALMAIF_MANAGER(m, DataWidth)
);
  localparam int AddressWidth = almaif_pkg::AddressWidth;
  localparam logic [AddressWidth-1:0] Aligned = ~(AddressWidth'(DataWidth) / 8 - 1);

  logic may_write, may_read, takes_write, takes_read;
  logic [1:0] unused;
  `ALMAIF_READ_WIRES(bus, 2, 2, 1, DataWidth)
  `ALMAIF_WRITE_WIRES(bus, 2, 2, 1, DataWidth)

  // These FIFOs return each burst's id with its response. Responses come in order, and never before
  // the id has reached the FIFO's output.
  almaif_fifo #(.Width(IdWidth), .Depth(32)) write_ids (
      .clk_i, .rst_i, .in_valid_i(host_awvalid && takes_write), .in_ready_o(may_write), .in_data_i(host_awid),
      .out_valid_o(unused[0]), .out_ready_i(host_bvalid && host_bready), .out_data_o(host_bid)
  );
  almaif_fifo #(.Width(IdWidth), .Depth(32)) read_ids (
      .clk_i, .rst_i, .in_valid_i(host_arvalid && takes_read), .in_ready_o(may_read), .in_data_i(host_arid),
      .out_valid_o(unused[1]), .out_ready_i(host_rvalid && host_rready && host_rlast), .out_data_o(host_rid)
  );
  assign {host_awready, host_arready} = {takes_write && may_write, takes_read && may_read};

  almaif_decoupler #(.DataWidth(DataWidth)) host_stage (
      .clk_i, .rst_i, .decouple_i(1'b0),
      .s_awvalid(host_awvalid && may_write), .s_awready(takes_write), .s_awaddr(host_awaddr & Aligned),
      .s_awlen(host_awlen), .s_wvalid(host_wvalid), .s_wready(host_wready), .s_wdata(host_wdata),
      .s_wstrb(host_wstrb), .s_wlast(host_wlast), .s_bvalid(host_bvalid), .s_bready(host_bready), .s_bresp(host_bresp),
      .s_arvalid(host_arvalid && may_read), .s_arready(takes_read), .s_araddr(host_araddr & Aligned),
      .s_arlen(host_arlen), .s_rvalid(host_rvalid), .s_rready(host_rready), .s_rdata(host_rdata),
      .s_rresp(host_rresp), .s_rlast(host_rlast),
      `ALMAIF_READ_AT(m, bus, 0, 0, DataWidth), `ALMAIF_WRITE_AT(m, bus, 0, 0, DataWidth)
  );
  almaif_decoupler #(.DataWidth(DataWidth)) region_stage (
      .clk_i, .rst_i, .decouple_i(1'b0), `ALMAIF_READ(s, s), `ALMAIF_WRITE(s, s),
      `ALMAIF_READ_AT(m, bus, 1, 0, DataWidth), `ALMAIF_WRITE_AT(m, bus, 1, 0, DataWidth)
  );
  almaif_read_mux #(.Ports(2), .DataWidth(DataWidth)) read_mux (
      .clk_i, .rst_i, `ALMAIF_READ(s, bus), `ALMAIF_READ(m, m)
  );
  almaif_write_mux #(.Ports(2), .DataWidth(DataWidth)) write_mux (
      .clk_i, .rst_i, `ALMAIF_WRITE(s, bus), `ALMAIF_WRITE(m, m)
  );
endmodule
