// Shares an AXI4 read port among at least two managers, a burst at a time and in turn. Responses come
// in order, so a queue of up to Outstanding names says whose each is.
`include "almaif_axi.svh"

module almaif_read_mux #(
    parameter int Ports = 2,
    parameter int DataWidth = 64,
    parameter int Outstanding = 32
) (
    input logic clk_i,
    input logic rst_i,
    `ALMAIF_READ_PORTS(s, input, output, Ports, Ports, 1, DataWidth),
    `ALMAIF_READ_PORTS(m, output, input, 1, 1, 1, DataWidth)
);
  localparam int Bits = $clog2(Ports);
  localparam int AddressWidth = almaif_pkg::AddressWidth;

  logic [Bits-1:0] asker, owner;
  logic has_room, has_owner, is_asked;

  almaif_arbiter #(.Ports(Ports)) arbiter (
      .clk_i, .rst_i, .request_i(has_room ? s_arvalid : '0), .done_i(is_asked),
      .valid_o(m_arvalid), .winner_o(asker)
  );
  almaif_fifo #(.Width(Bits), .Depth(Outstanding)) order (
      .clk_i, .rst_i, .in_valid_i(is_asked), .in_ready_o(has_room), .in_data_i(asker),
      .out_valid_o(has_owner), .out_ready_i(m_rvalid && m_rready && m_rlast), .out_data_o(owner)
  );

  always_comb begin
    {m_araddr, m_arlen} = {s_araddr[AddressWidth-1:0], s_arlen[7:0]};
    for (int i = 1; i < Ports; i++) begin
      if (asker == Bits'(i))
        {m_araddr, m_arlen} = {s_araddr[i*AddressWidth+:AddressWidth], s_arlen[i*8+:8]};
    end
  end
  assign is_asked = m_arvalid && m_arready;
  assign s_arready = Ports'(is_asked) << asker;

  assign s_rvalid = m_rvalid && has_owner ? Ports'(1) << owner : '0;
  assign m_rready = has_owner && s_rready[owner];
  assign s_rdata = m_rdata;
  assign s_rresp = m_rresp;
  assign s_rlast = m_rlast;
endmodule
