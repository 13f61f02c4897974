// Shares an AXI4 write port among at least two managers, a burst at a time and in turn. A manager
// keeps the port until both its address and its data have gone.
`include "almaif_axi.svh"

module almaif_write_mux #(
    parameter int Ports = 2,
    parameter int DataWidth = 64,
    parameter int Outstanding = 32
) (
    input logic clk_i,
    input logic rst_i,
    `ALMAIF_WRITE_PORTS(s, input, output, Ports, Ports, 1, DataWidth),
    `ALMAIF_WRITE_PORTS(m, output, input, 1, 1, 1, DataWidth)
);
  localparam int Bits = $clog2(Ports);
  localparam int AddressWidth = almaif_pkg::AddressWidth;
  localparam int Bytes = DataWidth / 8;

  logic [Bits-1:0] asker, owner;
  logic has_room, has_owner, is_granted, address_gone_q, data_gone_q, address_gone, data_gone;

  almaif_arbiter #(.Ports(Ports)) arbiter (
      .clk_i, .rst_i, .request_i(has_room ? s_awvalid : '0), .done_i(address_gone && data_gone),
      .valid_o(is_granted), .winner_o(asker)
  );
  almaif_fifo #(.Width(Bits), .Depth(Outstanding)) order (
      .clk_i, .rst_i, .in_valid_i(m_awvalid && m_awready), .in_ready_o(has_room), .in_data_i(asker),
      .out_valid_o(has_owner), .out_ready_i(m_bvalid && m_bready), .out_data_o(owner)
  );

  always_comb begin
    {m_awaddr, m_awlen} = {s_awaddr[AddressWidth-1:0], s_awlen[7:0]};
    for (int i = 1; i < Ports; i++) begin
      if (asker == Bits'(i))
        {m_awaddr, m_awlen} = {s_awaddr[i*AddressWidth+:AddressWidth], s_awlen[i*8+:8]};
    end
  end
  assign m_awvalid = is_granted && !address_gone_q;
  assign s_awready = Ports'(m_awvalid && m_awready) << asker;

  assign m_wvalid = is_granted && !data_gone_q && s_wvalid[asker];
  assign s_wready = Ports'(m_wvalid && m_wready) << asker;
  assign m_wdata = s_wdata[asker*DataWidth+:DataWidth];
  assign m_wstrb = s_wstrb[asker*Bytes+:Bytes];
  assign m_wlast = s_wlast[asker];

  assign address_gone = address_gone_q || (m_awvalid && m_awready);
  assign data_gone = data_gone_q || (m_wvalid && m_wready && m_wlast);
  always_ff @(posedge clk_i) begin
    address_gone_q <= address_gone && !data_gone && !rst_i;
    data_gone_q <= data_gone && !address_gone && !rst_i;
  end

  assign s_bvalid = m_bvalid && has_owner ? Ports'(1) << owner : '0;
  assign m_bready = has_owner && s_bready[owner];
  assign s_bresp = m_bresp;
endmodule
