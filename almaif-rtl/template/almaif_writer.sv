// The DMA engine for one output stream. It collects beats in a FIFO and writes them to a range of a buffer
// through the AXI4 port m_*. It starts a burst only when all of the burst's data is in the FIFO, so it never
// stalls the bus, and can finish that burst even if the launch is aborted.
//
// Ports:
//   run_i                    High while the launch runs. When it falls, the writer starts no more bursts.
//   base_i, first_i, last_i  The range of beats; see almaif_burst_generator.
//   valid_i, ready_o         The handshake for data_i and its byte strobes, strobe_i.
//   idle_o                   Memory has acknowledged every burst that was started and, while run_i is high,
//                            the whole range.
//   error_o                  High in each cycle in which a burst gets an error response.
//
// Timing: it accepts one beat a cycle, and allows 16 bursts to await their responses.
`include "almaif_axi.svh"

module almaif_writer #(
    parameter int DataWidth = 64
) (
    input  logic                                clk_i,
    input  logic                                rst_i,
    input  logic                                run_i,
    input  logic [almaif_pkg::AddressWidth-1:0] base_i,
    input  logic [                        31:0] first_i,
    input  logic [                        31:0] last_i,
    input  logic                                valid_i,
    output logic                                ready_o,
    input  logic [               DataWidth-1:0] data_i,
    input  logic [             DataWidth/8-1:0] strobe_i,
    output logic                                idle_o,
    output logic                                error_o,
    `ALMAIF_WRITE_PORTS(m, output, input, 1, 1, 1, DataWidth)
);
  // The beats in the FIFO that do not belong to a burst yet.
  logic [8:0] unassigned_q;
  // The beats of the current burst that follow the one being sent.
  logic [7:0] remaining_q;
  // The bursts that have been started and not acknowledged.
  logic [4:0] outstanding_q;
  logic burst_valid, fifo_valid, all_issued, burst_start, aw_pending_q, is_sending_q;

  almaif_burst_generator #(.DataWidth(DataWidth)) bursts (
      .clk_i, .run_i, .pending_i(aw_pending_q), .base_i, .first_i, .last_i, .valid_o(burst_valid),
      .accepted_i(m_awvalid && m_awready), .address_o(m_awaddr), .length_o(m_awlen), .done_o(all_issued)
  );
  almaif_fifo #(.Width(DataWidth / 8 * 9), .Depth(256)) fifo (
      .clk_i, .rst_i(!run_i && !is_sending_q),
      .in_valid_i(valid_i), .in_ready_o(ready_o), .in_data_i({strobe_i, data_i}),
      .out_valid_o(fifo_valid), .out_ready_i(is_sending_q && m_wready), .out_data_o({m_wstrb, m_wdata})
  );

  assign burst_start = run_i && burst_valid && unassigned_q > 9'(m_awlen) && !aw_pending_q
      && !is_sending_q && !outstanding_q[4];
  assign m_awvalid = burst_start || aw_pending_q;
  assign m_wvalid = is_sending_q && fifo_valid;
  assign m_wlast = remaining_q == '0;
  assign m_bready = 1'b1;
  assign idle_o = outstanding_q == '0 && (all_issued || !run_i);
  assign error_o = m_bvalid && m_bresp != '0;

  always_ff @(posedge clk_i) begin
    aw_pending_q <= m_awvalid && !m_awready;
    // A burst takes m_awlen + 1 beats, and ~m_awlen is the negative of that.
    unassigned_q <= unassigned_q + 9'(valid_i && ready_o) + (burst_start ? ~(9'(m_awlen)) : '0);
    outstanding_q <= outstanding_q + 5'(burst_start) - 5'(m_bvalid);
    if (burst_start) begin
      is_sending_q <= 1'b1;
      remaining_q <= m_awlen;
    end else if (m_wvalid && m_wready) begin
      is_sending_q <= !m_wlast;
      remaining_q <= remaining_q - 1'b1;
    end
    if (!run_i) unassigned_q <= '0;
    if (rst_i) {aw_pending_q, is_sending_q, outstanding_q} <= '0;
  end
endmodule
