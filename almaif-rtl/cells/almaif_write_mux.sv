// Shares one AXI4 write port (m_*) among two or more managers (s_*), round-robin, one burst at a time.
//
// A manager keeps the port until both its address and its last beat of data have been accepted. Responses
// arrive in the order of their requests, so a FIFO of port numbers says which manager each belongs to.
// Outstanding is that FIFO's depth, and a power of two; requests wait while it is full.
//
// Timing: requests, data and responses pass through without a register. A response is accepted two cycles
// after its address at the earliest.
`include "almaif_axi.svh"

module almaif_write_mux #(
    parameter int Ports = 2,
    parameter int DataWidth = 64,
    parameter int Outstanding = 32,
    // It is as for almaif_arbiter.
    parameter logic IsRegistered = 1'b0
) (
    input logic clk_i,
    input logic rst_i,
    `ALMAIF_WRITE_PORTS(s, input, output, Ports, Ports, 1, DataWidth),
    `ALMAIF_WRITE_PORTS(m, output, input, 1, 1, 1, DataWidth)
);
  localparam int Bits = $clog2(Ports);
  localparam int AddressWidth = almaif_pkg::AddressWidth;
  localparam int Bytes = DataWidth / 8;

  logic [Bits-1:0] granted_port, response_port;
  logic order_ready, response_port_valid, is_granted, aw_done_q, w_done_q, aw_done, w_done;

  almaif_arbiter #(.Ports(Ports), .IsRegistered(IsRegistered)) arbiter (
      .clk_i, .rst_i, .request_i(order_ready ? s_awvalid : '0), .done_i(aw_done && w_done),
      .valid_o(is_granted), .winner_o(granted_port)
  );
  almaif_fifo #(.Width(Bits), .Depth(Outstanding)) order_fifo (
      .clk_i, .rst_i, .in_valid_i(m_awvalid && m_awready), .in_ready_o(order_ready),
      .in_data_i(granted_port),
      .out_valid_o(response_port_valid), .out_ready_i(m_bvalid && m_bready), .out_data_o(response_port)
  );

  always_comb begin
    m_awaddr = s_awaddr[AddressWidth-1:0];
    m_awlen  = s_awlen[7:0];
    for (int i = 1; i < Ports; i++) begin
      if (granted_port == Bits'(i)) begin
        m_awaddr = s_awaddr[i*AddressWidth+:AddressWidth];
        m_awlen  = s_awlen[i*8+:8];
      end
    end
  end
  assign m_awvalid = is_granted && !aw_done_q;
  assign s_awready = Ports'(m_awvalid && m_awready) << granted_port;

  assign m_wvalid = is_granted && !w_done_q && s_wvalid[granted_port];
  assign s_wready = Ports'(m_wvalid && m_wready) << granted_port;
  assign m_wdata = s_wdata[granted_port*DataWidth+:DataWidth];
  assign m_wstrb = s_wstrb[granted_port*Bytes+:Bytes];
  assign m_wlast = s_wlast[granted_port];

  // The address and the data can finish in either order, so remember whichever finished first.
  assign aw_done = aw_done_q || (m_awvalid && m_awready);
  assign w_done = w_done_q || (m_wvalid && m_wready && m_wlast);
  always_ff @(posedge clk_i) begin
    aw_done_q <= aw_done && !w_done && !rst_i;
    w_done_q <= w_done && !aw_done && !rst_i;
  end

  assign s_bvalid = m_bvalid && response_port_valid ? Ports'(1) << response_port : '0;
  assign m_bready = response_port_valid && s_bready[response_port];
  assign s_bresp = m_bresp;
endmodule
