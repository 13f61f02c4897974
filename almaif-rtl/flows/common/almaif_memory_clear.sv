// Writes zeros to all of memory after reset, and from then on connects s_* to m_*.
//
// Memory with ECC needs this: until a line has been written whole, its check bits are random, and reading
// it, or writing part of it, is an uncorrectable error. Nothing may use s_* until is_done_o.
`include "almaif_axi.svh"

module almaif_memory_clear #(
    parameter int DataWidth = 512,
    // The memory has 2^AddressBits bytes.
    parameter int AddressBits = 34
) (
    input  logic clk_i,
    input  logic rst_i,
    output logic is_done_o,
    `ALMAIF_WRITE_PORTS(s, input, output, 1, 1, 1, DataWidth),
    `ALMAIF_WRITE_PORTS(m, output, input, 1, 1, 1, DataWidth)
);
  localparam int BeatBits = $clog2(DataWidth / 8);
  // Each burst clears a page of 4 KiB.
  localparam int PageBits = AddressBits - 12;

  // The requests, beats and responses so far. The top bit of each count is set when it is complete.
  logic [PageBits:0] requests_q, responses_q;
  logic [AddressBits-BeatBits:0] beats_q;

  assign is_done_o = responses_q[PageBits];
  assign m_awvalid = is_done_o ? s_awvalid : !requests_q[PageBits] && !rst_i;
  assign m_awaddr = is_done_o ? s_awaddr : almaif_pkg::AddressWidth'({requests_q, 12'b0});
  assign m_awlen = is_done_o ? s_awlen : 8'((1 << (12 - BeatBits)) - 1);
  assign m_wvalid = is_done_o ? s_wvalid : !beats_q[AddressBits-BeatBits] && !rst_i;
  assign m_wdata = is_done_o ? s_wdata : '0;
  assign m_wstrb = is_done_o ? s_wstrb : '1;
  assign m_wlast = is_done_o ? s_wlast : beats_q[11-BeatBits:0] == '1;
  assign m_bready = !is_done_o || s_bready;
  assign {s_awready, s_wready, s_bvalid} = is_done_o ? {m_awready, m_wready, m_bvalid} : '0;
  assign s_bresp = m_bresp;

  always_ff @(posedge clk_i) begin
    if (!is_done_o) begin
      if (m_awvalid && m_awready) requests_q <= requests_q + 1'b1;
      if (m_wvalid && m_wready) beats_q <= beats_q + 1'b1;
      if (m_bvalid) responses_q <= responses_q + 1'b1;
    end
    if (rst_i) {requests_q, beats_q, responses_q} <= '0;
  end
endmodule
