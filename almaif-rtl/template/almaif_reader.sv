// The DMA engine for one input stream. It reads a range of a buffer through the AXI4 port m_* into a FIFO.
// It requests a burst only when the FIFO has room for all of it, so it never stalls the bus.
//
// Ports:
//   run_i                     High while the launch runs. When it falls, the reader requests no more bursts
//                             and discards the data that is still to arrive.
//   base_i, first_i, last_i   The range of beats; see almaif_burst_generator.
//   valid_o, ready_i, data_o  The beats, in order.
//   idle_o                    No burst is outstanding.
//   error_o                   High in each cycle in which a beat arrives with an error response.
//
// Timing: it can deliver one beat a cycle, and keeps up to 256 beats in flight to hide the memory's latency.
`include "almaif_axi.svh"

module almaif_reader #(
    parameter int DataWidth = 64
) (
    input  logic                                clk_i,
    input  logic                                rst_i,
    input  logic                                run_i,
    input  logic [almaif_pkg::AddressWidth-1:0] base_i,
    input  logic [                        31:0] first_i,
    input  logic [                        31:0] last_i,
    output logic                                valid_o,
    input  logic                                ready_i,
    output logic [               DataWidth-1:0] data_o,
    output logic                                idle_o,
    output logic                                error_o,
    `ALMAIF_READ_PORTS(m, output, input, 1, 1, 1, DataWidth)
);
  localparam int Depth = 256;

  // The FIFO entries that are reserved: beats that have been requested and have not yet left the FIFO.
  logic [8:0] reserved_q;
  // The bursts that have been requested and have not arrived in full.
  logic [3:0] outstanding_q;
  logic burst_valid, ar_handshake, ar_pending_q, unused_done, unused_ready;

  almaif_burst_generator #(.DataWidth(DataWidth)) bursts (
      .clk_i, .run_i, .pending_i(ar_pending_q), .base_i, .first_i, .last_i, .valid_o(burst_valid),
      .accepted_i(ar_handshake), .address_o(m_araddr), .length_o(m_arlen), .done_o(unused_done)
  );
  almaif_fifo #(.Width(DataWidth), .Depth(Depth)) fifo (
      .clk_i, .rst_i(!run_i), .in_valid_i(m_rvalid), .in_ready_o(unused_ready), .in_data_i(m_rdata),
      .out_valid_o(valid_o), .out_ready_i(ready_i), .out_data_o(data_o)
  );

  // AXI does not allow a request to be withdrawn, so a pending one stays even if run_i falls.
  assign m_arvalid = ar_pending_q || (run_i && burst_valid && reserved_q <= 9'(Depth - 64));
  assign ar_handshake = m_arvalid && m_arready;
  assign m_rready = 1'b1;
  assign idle_o = !m_arvalid && outstanding_q == '0;
  assign error_o = m_rvalid && m_rresp != '0;

  always_ff @(posedge clk_i) begin
    ar_pending_q <= m_arvalid && !m_arready && !rst_i;
    reserved_q <= reserved_q + (ar_handshake ? 9'(m_arlen) + 9'd1 : '0) - 9'(valid_o && ready_i);
    outstanding_q <= outstanding_q + 4'(ar_handshake) - 4'(m_rvalid && m_rlast);
    if (!run_i) reserved_q <= '0;
    if (rst_i) outstanding_q <= '0;
  end
endmodule
