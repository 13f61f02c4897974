// Spreads one AXI4 port (s_*) over Channels memory channels (m_*), a power of two. Consecutive beats go to
// consecutive channels, each as a burst of one beat. The channels share one request payload.
//
// Such fine stripes keep the regions from getting in each other's way. When two of them want the same
// channel, one waits for a cycle, and from then on they visit the channels one behind the other. Responses
// can therefore be collected in the order of their requests, without a reorder buffer.
//
// Timing: it issues one read beat and one write beat a cycle, starting in the cycle after a burst is
// accepted. Data and responses pass through without a register.
`include "almaif_axi.svh"

module almaif_interleaver #(
    parameter int DataWidth = 64,
    parameter int Channels  = 2
) (
    input logic clk_i,
    input logic rst_i,
    `ALMAIF_SUBORDINATE(s, DataWidth),
    `ALMAIF_READ_PORTS(m, output, input, Channels, 1, Channels, DataWidth),
    `ALMAIF_WRITE_PORTS(m, output, input, Channels, 1, Channels, DataWidth)
);
  logic [$clog2(Channels)-1:0] read_to, read_from, write_to, write_from;
  logic has_read, expects_read, has_write, expects_write, is_last_write, write_response_received, unused;
  logic aw_done_q, w_done_q, aw_done, w_done;
  logic [1:0] response_q;

  almaif_splitter #(.DataWidth(DataWidth), .Channels(Channels)) reads (
      .clk_i, .rst_i, .burst_valid_i(s_arvalid), .burst_ready_o(s_arready), .burst_address_i(s_araddr),
      .burst_length_i(s_arlen), .beat_valid_o(has_read), .beat_sent_i(has_read && m_arready[read_to]),
      .beat_channel_o(read_to), .beat_address_o(m_araddr), .response_expected_o(expects_read),
      .response_received_i(s_rvalid && s_rready),
      .response_channel_o(read_from), .response_last_o(s_rlast)
  );
  assign m_arvalid = has_read ? Channels'(1) << read_to : '0;
  assign m_rready = expects_read && s_rready ? Channels'(1) << read_from : '0;
  assign s_rvalid = expects_read && m_rvalid[read_from];
  assign s_rdata = m_rdata[read_from*DataWidth+:DataWidth];
  assign s_rresp = m_rresp[read_from*2+:2];

  almaif_splitter #(.DataWidth(DataWidth), .Channels(Channels)) writes (
      .clk_i, .rst_i, .burst_valid_i(s_awvalid), .burst_ready_o(s_awready), .burst_address_i(s_awaddr),
      .burst_length_i(s_awlen), .beat_valid_o(has_write), .beat_sent_i(s_wready),
      .beat_channel_o(write_to), .beat_address_o(m_awaddr), .response_expected_o(expects_write),
      .response_received_i(write_response_received),
      .response_channel_o(write_from), .response_last_o(is_last_write)
  );
  assign m_awvalid = has_write && s_wvalid && !aw_done_q ? Channels'(1) << write_to : '0;
  assign m_wvalid = has_write && s_wvalid && !w_done_q ? Channels'(1) << write_to : '0;
  assign aw_done = aw_done_q || (m_awvalid & m_awready) != '0;
  assign w_done = w_done_q || (m_wvalid & m_wready) != '0;
  assign s_wready = aw_done && w_done;
  assign m_wdata = s_wdata;
  assign m_wstrb = s_wstrb;
  assign m_arlen = '0;
  assign m_awlen = '0;
  assign m_wlast = 1'b1;
  assign unused = ^{m_rlast, s_wlast};

  // A burst's response is the OR of its beats' responses, so an error in any beat fails the burst.
  assign m_bready = expects_write && (s_bready || !is_last_write) ? Channels'(1) << write_from : '0;
  assign write_response_received = (m_bvalid & m_bready) != '0;
  assign s_bvalid = expects_write && is_last_write && m_bvalid[write_from];
  assign s_bresp = response_q | m_bresp[write_from*2+:2];

  always_ff @(posedge clk_i) begin
    aw_done_q <= s_wready ? 1'b0 : aw_done;
    w_done_q  <= s_wready ? 1'b0 : w_done;
    if (write_response_received) response_q <= is_last_write ? '0 : s_bresp;
    if (rst_i) {aw_done_q, w_done_q, response_q} <= '0;
  end
endmodule
