// A DMA engine that reads ranges of memory through the AXI4 port m_* into a FIFO. It requests a burst only
// when the FIFO has room for all of it, so it never stalls the bus.
//
// Ports:
//   run_i            High while a launch runs. When it falls, the reader requests no more bursts, and discards
//                    its ranges and the data that is still to arrive.
//   read_request_*   The handshake for a range: the beats that hold the bytes read_first to read_last.
//   read_valid, read_ready, read_data  The beats of all the ranges, in order.
//   idle_o           run_i is low, and no burst is outstanding.
//
// Timing: it takes one range and delivers one beat a cycle, and keeps 256 beats or more in flight to hide the
// memory's latency.
`include "almaif_axi.svh"
`include "almaif_engine.svh"

module almaif_reader #(
    parameter int DataWidth = 64
) (
    input  logic clk_i,
    input  logic rst_i,
    input  logic run_i,
    output logic idle_o,
    `ALMAIF_READER_PORTS(input, output, 1, DataWidth),
    `ALMAIF_READ_PORTS(m, output, input, 1, 1, 1, DataWidth)
);
  localparam int AddressWidth = almaif_pkg::AddressWidth;

  // The beats that have been requested and have not left the FIFO. The count is two cycles late, so it can
  // pass 256 by two bursts.
  logic [8:0] reserved_q;
  logic [5:0] length, requested_length_q;
  // The bursts that have been requested and have not arrived in full.
  logic [8:0] outstanding_q;
  logic [AddressWidth-1:0] address;
  logic burst_valid, skid_ready, may_request, requested_q, delivered_q, arrived_q;
  logic unused_idle, unused_ready, unused_response;

  almaif_burst_generator #(.DataWidth(DataWidth)) bursts (
      .clk_i, .rst_i(!run_i), .valid_i(read_request_valid), .ready_o(read_request_ready), .first_i(read_first),
      .last_i(read_last), .valid_o(burst_valid), .step_i(skid_ready && !reserved_q[8]), .address_o(address),
      .length_o(length), .idle_o(unused_idle)
  );
  // AXI does not allow a request to be withdrawn, so those in this buffer stay even if run_i falls.
  almaif_skid #(.Width(AddressWidth + 6)) requests (
      .clk_i, .rst_i, .in_valid_i(may_request), .in_ready_o(skid_ready), .in_data_i({length, address}),
      .out_valid_o(m_arvalid), .out_ready_i(m_arready), .out_data_o({m_arlen[5:0], m_araddr})
  );
  almaif_block_fifo #(.Width(DataWidth), .Depth(512)) fifo (
      .clk_i, .rst_i(!run_i), .in_valid_i(m_rvalid), .in_ready_o(unused_ready), .in_data_i(m_rdata),
      .out_valid_o(read_valid), .out_ready_i(read_ready), .out_data_o(read_data)
  );

  assign may_request = run_i && burst_valid && !reserved_q[8];
  assign m_arlen[7:6] = '0;
  assign m_rready = 1'b1;
  assign unused_response = ^m_rresp;

  always_ff @(posedge clk_i) begin
    requested_q <= may_request && skid_ready;
    requested_length_q <= may_request && skid_ready ? length : '0;
    delivered_q <= read_valid && read_ready;
    arrived_q <= m_rvalid && m_rlast;
    reserved_q <= reserved_q + 9'(requested_length_q) + 9'(requested_q) - 9'(delivered_q);
    if (requested_q != arrived_q) outstanding_q <= outstanding_q + {{8{arrived_q}}, 1'b1};
    idle_o <= !run_i && !requested_q && outstanding_q == '0;
    if (!run_i) reserved_q <= '0;
    if (rst_i) {outstanding_q, requested_q, arrived_q} <= '0;
  end
endmodule
