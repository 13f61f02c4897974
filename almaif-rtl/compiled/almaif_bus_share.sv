// Shares an AXI4 port among Readers managers that read and Writers that write, one or more of each.
`include "almaif_axi.svh"

module almaif_bus_share #(
    parameter int Readers = 1,
    parameter int Writers = 1,
    parameter int DataWidth = 512
) (
    // A single manager needs no clock.
    // verilator lint_off UNUSEDSIGNAL
    input logic clk_i,
    input logic rst_i,
    // verilator lint_on UNUSEDSIGNAL
    `ALMAIF_READ_PORTS(s, input, output, Readers, Readers, 1, DataWidth),
    `ALMAIF_WRITE_PORTS(s, input, output, Writers, Writers, 1, DataWidth),
    `ALMAIF_MANAGER(m, DataWidth)
);
  // Scattered accesses are bursts of one beat, and need one in flight for each cycle of latency.
  localparam int Outstanding = 256;

  if (Readers == 1) begin : g_one_reader
    assign {m_arvalid, m_araddr, m_arlen, m_rready} = {s_arvalid, s_araddr, s_arlen, s_rready};
    assign {s_arready, s_rvalid, s_rresp, s_rlast} = {m_arready, m_rvalid, m_rresp, m_rlast};
    assign s_rdata = m_rdata;
  end else begin : g_readers
    almaif_read_mux #(.Ports(Readers), .DataWidth(DataWidth), .Outstanding(Outstanding)) mux (
        .clk_i, .rst_i, `ALMAIF_READ(s, s), `ALMAIF_READ(m, m)
    );
  end

  if (Writers == 1) begin : g_one_writer
    assign {m_awvalid, m_awaddr, m_awlen, m_bready} = {s_awvalid, s_awaddr, s_awlen, s_bready};
    assign {m_wvalid, m_wlast} = {s_wvalid, s_wlast};
    assign m_wdata = s_wdata;
    assign m_wstrb = s_wstrb;
    assign {s_awready, s_wready, s_bvalid, s_bresp} = {m_awready, m_wready, m_bvalid, m_bresp};
  end else begin : g_writers
    almaif_write_mux #(.Ports(Writers), .DataWidth(DataWidth), .Outstanding(Outstanding)) mux (
        .clk_i, .rst_i, `ALMAIF_WRITE(s, s), `ALMAIF_WRITE(m, m)
    );
  end
endmodule
