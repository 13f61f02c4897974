// A DMA engine that collects beats in a FIFO and writes them to ranges of memory through the AXI4 port m_*. It
// starts a burst only when all of the burst's data is in the FIFO, so it never stalls the bus, and can finish
// that burst even if the launch is aborted.
//
// Ports:
//   run_i            High while a launch runs. When it falls, the writer starts no more bursts, and discards
//                    its ranges and the rest of their data.
//   write_request_*  The handshake for a range: the beats that hold the bytes write_first to write_last.
//   write_valid      Takes write_data, with its byte strobes, as the next beat. It needs no handshake.
//   write_has_room   At least 128 more beats fit.
//   write_idle       Memory has acknowledged every range. It is low from the cycle after a range is offered.
//
// Timing: it accepts one beat a cycle, and sends bursts back to back. It starts a burst every two cycles at
// most, and allows 64 to await their responses.
`include "almaif_axi.svh"
`include "almaif_engine.svh"

module almaif_writer #(
    parameter int DataWidth = 64
) (
    input logic clk_i,
    input logic rst_i,
    input logic run_i,
    `ALMAIF_WRITER_PORTS(input, output, 1, DataWidth),
    `ALMAIF_WRITE_PORTS(m, output, input, 1, 1, 1, DataWidth)
);
  localparam int BeatWidth = DataWidth / 8 * 9;

  logic [BeatWidth-1:0] pushed_beat_q, beat;
  logic [almaif_pkg::AddressWidth-1:0] address;
  // The beats in the FIFO, and those of them that do not belong to a burst yet.
  logic [8:0] level_q, unassigned_q;
  // The bursts that have been started and not acknowledged.
  logic [6:0] outstanding_q;
  // The beats of the current burst that follow the one being sent.
  logic [5:0] remaining_q, length;
  logic burst_valid, bursts_idle, starts_q, is_queued_q, is_sending_q, is_last_q, beat_valid, skid_ready, sends;
  logic pushed_q, sent_q, is_cleared_q, unused_ready, unused_response;

  almaif_burst_generator #(.DataWidth(DataWidth)) bursts (
      .clk_i, .rst_i(!run_i), .valid_i(write_request_valid), .ready_o(write_request_ready),
      .first_i(write_first), .last_i(write_last), .valid_o(burst_valid), .step_i(!burst_valid || starts_q),
      .address_o(address), .length_o(length), .idle_o(bursts_idle)
  );
  almaif_block_fifo #(.Width(BeatWidth), .Depth(512)) fifo (
      .clk_i, .rst_i(is_cleared_q), .in_valid_i(pushed_q), .in_ready_o(unused_ready), .in_data_i(pushed_beat_q),
      .out_valid_o(beat_valid), .out_ready_i(is_sending_q && skid_ready), .out_data_o(beat)
  );
  almaif_skid #(.Width(BeatWidth + 1)) beats (
      .clk_i, .rst_i, .in_valid_i(is_sending_q && beat_valid), .in_ready_o(skid_ready),
      .in_data_i({is_last_q, beat}), .out_valid_o(m_wvalid), .out_ready_i(m_wready),
      .out_data_o({m_wlast, m_wstrb, m_wdata})
  );

  assign sends = is_sending_q && beat_valid && skid_ready;
  assign m_bready = 1'b1;
  assign unused_response = ^m_bresp;

  // The FIFO's counts.
  always_ff @(posedge clk_i) begin
    pushed_q <= write_valid;
    if (write_valid) pushed_beat_q <= {write_strobe, write_data};
    sent_q <= sends;
    if (pushed_q != sent_q) level_q <= level_q + {{8{sent_q}}, 1'b1};
    // A burst takes length + 1 beats, and ~length is the negative of that.
    unassigned_q <= unassigned_q + (starts_q ? ~(9'(length)) : '0) + 9'(pushed_q);
    write_has_room <= !level_q[8];
    is_cleared_q <= !run_i && !starts_q && !is_queued_q && !is_sending_q;
    if (is_cleared_q) {level_q, unassigned_q} <= '0;
  end

  // A burst that starts gets its address sent at once. Its data is queued behind that of the current burst.
  always_ff @(posedge clk_i) begin
    starts_q <= run_i && burst_valid && !starts_q && unassigned_q > 9'(length) && !outstanding_q[6]
        && (!m_awvalid || m_awready) && (!is_queued_q || !is_sending_q || (sends && is_last_q));
    if (m_awready) m_awvalid <= 1'b0;
    if (!is_sending_q || (sends && is_last_q)) begin
      is_sending_q <= is_queued_q;
      is_queued_q <= 1'b0;
      remaining_q <= m_awlen[5:0];
      is_last_q <= m_awlen == '0;
    end else if (sends) begin
      remaining_q <= remaining_q - 1'b1;
      is_last_q <= remaining_q == 6'd1;
    end
    if (starts_q) begin
      m_awvalid <= 1'b1;
      m_awaddr <= address;
      m_awlen <= 8'(length);
      is_queued_q <= 1'b1;
    end
    if (starts_q != m_bvalid) outstanding_q <= outstanding_q + {{6{m_bvalid}}, 1'b1};
    write_idle <= !write_request_valid && bursts_idle && !starts_q && outstanding_q == '0;
    if (rst_i) {starts_q, m_awvalid, is_queued_q, is_sending_q, outstanding_q} <= '0;
  end
endmodule
