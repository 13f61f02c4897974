// Shares one AXI4 read port (m_*) among two or more managers (s_*), round-robin, one burst at a time.
//
// Responses arrive in the order of their requests, so a FIFO of port numbers says which manager each
// belongs to. Outstanding is that FIFO's depth, and a power of two; requests wait while it is full.
//
// Timing: requests and responses pass through without a register. A response is accepted two cycles after
// its request at the earliest.
`include "almaif_axi.svh"

module almaif_read_mux #(
    parameter int Ports = 2,
    parameter int DataWidth = 64,
    parameter int Outstanding = 32,
    // It is as for almaif_arbiter.
    parameter logic IsRegistered = 1'b0
) (
    input logic clk_i,
    input logic rst_i,
    `ALMAIF_READ_PORTS(s, input, output, Ports, Ports, 1, DataWidth),
    `ALMAIF_READ_PORTS(m, output, input, 1, 1, 1, DataWidth)
);
  localparam int Bits = $clog2(Ports);
  localparam int AddressWidth = almaif_pkg::AddressWidth;

  logic [Bits-1:0] granted_port, response_port;
  logic order_ready, response_port_valid, ar_handshake;

  almaif_arbiter #(.Ports(Ports), .IsRegistered(IsRegistered)) arbiter (
      .clk_i, .rst_i, .request_i(order_ready ? s_arvalid : '0), .done_i(ar_handshake),
      .valid_o(m_arvalid), .winner_o(granted_port)
  );
  almaif_fifo #(.Width(Bits), .Depth(Outstanding)) order_fifo (
      .clk_i, .rst_i, .in_valid_i(ar_handshake), .in_ready_o(order_ready), .in_data_i(granted_port),
      .out_valid_o(response_port_valid), .out_ready_i(m_rvalid && m_rready && m_rlast),
      .out_data_o(response_port)
  );

  always_comb begin
    m_araddr = s_araddr[AddressWidth-1:0];
    m_arlen  = s_arlen[7:0];
    for (int i = 1; i < Ports; i++) begin
      if (granted_port == Bits'(i)) begin
        m_araddr = s_araddr[i*AddressWidth+:AddressWidth];
        m_arlen  = s_arlen[i*8+:8];
      end
    end
  end
  assign ar_handshake = m_arvalid && m_arready;
  assign s_arready = Ports'(ar_handshake) << granted_port;

  assign s_rvalid = m_rvalid && response_port_valid ? Ports'(1) << response_port : '0;
  assign m_rready = response_port_valid && s_rready[response_port];
  assign s_rdata = m_rdata;
  assign s_rresp = m_rresp;
  assign s_rlast = m_rlast;
endmodule
