// Random access to memory, one aligned 32-bit word at a time. An access without strobes is a read.
// Each ends in a cycle of reply_valid_o, and a read's data stays until the next read.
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
    output logic                                error_o,
    `ALMAIF_MANAGER(m, DataWidth)
);
  localparam int ByteBits = $clog2(DataWidth / 8);

  logic [ByteBits-3:0] word_q;
  logic [3:0] strobe_q;
  logic [31:0] data_q;
  logic [2:0] unused;

  assign unused = {address_i[1:0], m_rlast};
  assign m_awaddr = m_araddr;
  assign m_wdata = {(DataWidth / 32) {data_q}};
  assign m_wstrb = (DataWidth / 8)'(strobe_q) << {word_q, 2'b00};
  assign {m_arlen, m_awlen} = '0;
  assign {m_wlast, m_rready, m_bready} = '1;
  assign error_o = (m_rvalid && m_rresp != '0) || (m_bvalid && m_bresp != '0);

  always_ff @(posedge clk_i) begin
    if (m_arready) m_arvalid <= 1'b0;
    if (m_awready) m_awvalid <= 1'b0;
    if (m_wready) m_wvalid <= 1'b0;
    if (m_rvalid) reply_data_o <= m_rdata[word_q*32+:32];
    if (m_rvalid || m_bvalid) ready_o <= 1'b1;
    reply_valid_o <= m_rvalid || m_bvalid;
    if (valid_i && ready_o) begin
      m_araddr <= {address_i[almaif_pkg::AddressWidth-1:ByteBits], ByteBits'(0)};
      {word_q, strobe_q, data_q} <= {address_i[ByteBits-1:2], strobe_i, data_i};
      m_arvalid <= strobe_i == '0;
      {m_awvalid, m_wvalid} <= {2{strobe_i != '0}};
      ready_o <= 1'b0;
    end
    if (rst_i) {ready_o, m_arvalid, m_awvalid, m_wvalid} <= 4'b1000;
  end
endmodule
