// Spreads one AXI4 port (s_*) over Channels memory channels (m_*), a power of two. Consecutive stripes of
// 2^stripe_i beats go to consecutive channels. A stripe has at most 4 KiB, and stripe_i may change only
// during a reset, so a board ties it to a constant. The channels share one request payload.
//
// Responses are collected in the order of their requests, without a reorder buffer. Short stripes keep the
// regions from getting in each other's way: when two of them want the same channel, one waits for a stripe,
// and from then on they visit the channels one behind the other. Long stripes suit DRAM, which has to open a
// row for each.
//
// Timing: it issues one read request and one write beat a cycle, starting in the cycle after a burst is
// accepted. Data and responses pass through without a register.
`include "almaif_axi.svh"

module almaif_interleaver #(
    parameter int DataWidth = 64,
    parameter int Channels  = 2
) (
    input logic       clk_i,
    input logic       rst_i,
    input logic [3:0] stripe_i,
    `ALMAIF_SUBORDINATE(s, DataWidth),
    `ALMAIF_READ_PORTS(m, output, input, Channels, 1, Channels, DataWidth),
    `ALMAIF_WRITE_PORTS(m, output, input, Channels, 1, Channels, DataWidth)
);
  logic [$clog2(Channels)-1:0] read_to, read_from, write_to, write_from;
  logic has_read, expects_read, is_last_read, has_write, expects_write, is_last_write, unused;
  logic aw_done_q, w_done_q, aw_done, w_done, has_write_data, write_sent, write_response_received;
  // The beats of the current write piece that have been sent.
  logic [7:0] sent_beats_q;
  logic [1:0] response_q;

  almaif_splitter #(.DataWidth(DataWidth), .Channels(Channels)) reads (
      .clk_i, .rst_i, .stripe_i, .burst_valid_i(s_arvalid), .burst_ready_o(s_arready),
      .burst_address_i(s_araddr), .burst_length_i(s_arlen),
      .piece_valid_o(has_read), .piece_sent_i(has_read && m_arready[read_to]),
      .piece_channel_o(read_to), .piece_address_o(m_araddr), .piece_length_o(m_arlen),
      .response_expected_o(expects_read), .response_received_i(s_rvalid && s_rready && m_rlast[read_from]),
      .response_channel_o(read_from), .response_last_o(is_last_read)
  );
  assign m_arvalid = has_read ? Channels'(1) << read_to : '0;
  assign m_rready = expects_read && s_rready ? Channels'(1) << read_from : '0;
  assign s_rvalid = expects_read && m_rvalid[read_from];
  assign s_rdata = m_rdata[read_from*DataWidth+:DataWidth];
  assign s_rresp = m_rresp[read_from*2+:2];
  assign s_rlast = is_last_read && m_rlast[read_from];

  almaif_splitter #(.DataWidth(DataWidth), .Channels(Channels)) writes (
      .clk_i, .rst_i, .stripe_i, .burst_valid_i(s_awvalid), .burst_ready_o(s_awready),
      .burst_address_i(s_awaddr), .burst_length_i(s_awlen),
      .piece_valid_o(has_write), .piece_sent_i(write_sent),
      .piece_channel_o(write_to), .piece_address_o(m_awaddr), .piece_length_o(m_awlen),
      .response_expected_o(expects_write), .response_received_i(write_response_received),
      .response_channel_o(write_from), .response_last_o(is_last_write)
  );
  // A piece's address claims the channel, so it waits for the piece's first beat.
  assign has_write_data = s_wvalid || sent_beats_q != '0 || w_done_q;
  assign m_awvalid = has_write && has_write_data && !aw_done_q ? Channels'(1) << write_to : '0;
  assign m_wvalid = has_write && s_wvalid && !w_done_q ? Channels'(1) << write_to : '0;
  assign s_wready = (m_wvalid & m_wready) != '0;
  assign m_wdata = s_wdata;
  assign m_wstrb = s_wstrb;
  assign m_wlast = sent_beats_q == m_awlen;
  assign aw_done = aw_done_q || (m_awvalid & m_awready) != '0;
  assign w_done = w_done_q || (s_wready && m_wlast);
  assign write_sent = aw_done && w_done;
  assign unused = s_wlast;

  // A burst's response is the OR of its pieces' responses, so an error in any piece fails the burst.
  assign m_bready = expects_write && (s_bready || !is_last_write) ? Channels'(1) << write_from : '0;
  assign write_response_received = (m_bvalid & m_bready) != '0;
  assign s_bvalid = expects_write && is_last_write && m_bvalid[write_from];
  assign s_bresp = response_q | m_bresp[write_from*2+:2];

  always_ff @(posedge clk_i) begin
    aw_done_q <= aw_done && !write_sent;
    w_done_q  <= w_done && !write_sent;
    if (s_wready) sent_beats_q <= m_wlast ? '0 : sent_beats_q + 1'b1;
    if (write_response_received) response_q <= is_last_write ? '0 : s_bresp;
    if (rst_i) {aw_done_q, w_done_q, sent_beats_q, response_q} <= '0;
  end
endmodule
