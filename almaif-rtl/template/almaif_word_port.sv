// Random access to memory through the AXI4 port m_*, one aligned 32-bit word at a time.
//
// Ports:
//   valid_i, ready_o  The handshake for an access to address_i. strobe_i selects the bytes of data_i to
//                     write, and an access without strobes is a read.
//   reply_valid_o     High for one cycle when an access has ended, whether a read or a write.
//   reply_data_o      The word that was read last. It stays until the next read ends.
//
// Timing: ready_o is low from the acceptance of an access until its response, so each access costs the full
// latency of the memory.
`include "almaif_axi.svh"

module almaif_word_port #(
    parameter int DataWidth = 64
) (
    input  logic                                clk_i,
    input  logic                                rst_i,
    input  logic                                valid_i,
    output logic                                ready_o,
    input  logic [almaif_pkg::AddressWidth-1:0] address_i,
    input  logic [                         3:0] strobe_i,
    input  logic [                        31:0] data_i,
    output logic                                reply_valid_o,
    output logic [                        31:0] reply_data_o,
    `ALMAIF_MANAGER(m, DataWidth)
);
  localparam int ByteBits = $clog2(DataWidth / 8);

  logic [ByteBits-3:0] word_q;
  logic [3:0] strobe_q;
  logic [31:0] data_q;
  logic unused;

  assign unused = ^{address_i[1:0], m_rlast, m_rresp, m_bresp};
  assign m_awaddr = m_araddr;
  assign m_wdata = {(DataWidth / 32) {data_q}};
  assign m_wstrb = (DataWidth / 8)'(strobe_q) << {word_q, 2'b00};
  assign {m_arlen, m_awlen} = '0;
  assign {m_wlast, m_rready, m_bready} = '1;

  always_ff @(posedge clk_i) begin
    if (m_arready) m_arvalid <= 1'b0;
    if (m_awready) m_awvalid <= 1'b0;
    if (m_wready) m_wvalid <= 1'b0;
    if (m_rvalid) reply_data_o <= m_rdata[word_q*32+:32];
    if (m_rvalid || m_bvalid) ready_o <= 1'b1;
    reply_valid_o <= m_rvalid || m_bvalid;
    if (ready_o) begin
      m_araddr <= {address_i[almaif_pkg::AddressWidth-1:ByteBits], ByteBits'(0)};
      word_q <= address_i[ByteBits-1:2];
      strobe_q <= strobe_i;
      data_q <= data_i;
      m_arvalid <= valid_i && strobe_i == '0;
      m_awvalid <= valid_i && strobe_i != '0;
      m_wvalid <= valid_i && strobe_i != '0;
      ready_o <= !valid_i;
    end
    if (rst_i) begin
      ready_o <= 1'b1;
      {m_arvalid, m_awvalid, m_wvalid} <= '0;
    end
  end
endmodule
