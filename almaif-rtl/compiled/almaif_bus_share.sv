// Shares an AXI4 port among Readers managers that read and Writers that write, one or more of each.
//
// Timing: where there are several, their requests and data leave through registers. The kernels of an image share the
// port in the same way as each one's caches, and a cycle has no time for both choices.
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
  localparam int BurstBits = almaif_pkg::AddressWidth + 8;

  if (Readers == 1) begin : g_one_reader
    assign {m_arvalid, m_araddr, m_arlen, m_rready} = {s_arvalid, s_araddr, s_arlen, s_rready};
    assign {s_arready, s_rvalid, s_rresp, s_rlast} = {m_arready, m_rvalid, m_rresp, m_rlast};
    assign s_rdata = m_rdata;
  end else begin : g_readers
    `ALMAIF_READ_WIRES(chosen, 1, 1, 1, DataWidth)

    almaif_read_mux #(
        .Ports(Readers), .DataWidth(DataWidth), .Outstanding(Outstanding), .IsRegistered(1'b1)
    ) mux (
        .clk_i, .rst_i, `ALMAIF_READ(s, s), `ALMAIF_READ(m, chosen)
    );
    almaif_skid #(.Width(BurstBits)) bursts (
        .clk_i, .rst_i, .in_valid_i(chosen_arvalid), .in_ready_o(chosen_arready),
        .in_data_i({chosen_arlen, chosen_araddr}), .out_valid_o(m_arvalid), .out_ready_i(m_arready),
        .out_data_o({m_arlen, m_araddr})
    );
    assign {chosen_rvalid, chosen_rresp, chosen_rlast, m_rready} = {m_rvalid, m_rresp, m_rlast, chosen_rready};
    assign chosen_rdata = m_rdata;
  end

  if (Writers == 1) begin : g_one_writer
    assign {m_awvalid, m_awaddr, m_awlen, m_bready} = {s_awvalid, s_awaddr, s_awlen, s_bready};
    assign {m_wvalid, m_wlast} = {s_wvalid, s_wlast};
    assign m_wdata = s_wdata;
    assign m_wstrb = s_wstrb;
    assign {s_awready, s_wready, s_bvalid, s_bresp} = {m_awready, m_wready, m_bvalid, m_bresp};
  end else begin : g_writers
    `ALMAIF_WRITE_WIRES(chosen, 1, 1, 1, DataWidth)

    almaif_write_mux #(
        .Ports(Writers), .DataWidth(DataWidth), .Outstanding(Outstanding), .IsRegistered(1'b1)
    ) mux (
        .clk_i, .rst_i, `ALMAIF_WRITE(s, s), `ALMAIF_WRITE(m, chosen)
    );
    almaif_skid #(.Width(BurstBits)) bursts (
        .clk_i, .rst_i, .in_valid_i(chosen_awvalid), .in_ready_o(chosen_awready),
        .in_data_i({chosen_awlen, chosen_awaddr}), .out_valid_o(m_awvalid), .out_ready_i(m_awready),
        .out_data_o({m_awlen, m_awaddr})
    );
    almaif_skid #(.Width(DataWidth / 8 * 9 + 1)) beats (
        .clk_i, .rst_i, .in_valid_i(chosen_wvalid), .in_ready_o(chosen_wready),
        .in_data_i({chosen_wlast, chosen_wstrb, chosen_wdata}), .out_valid_o(m_wvalid), .out_ready_i(m_wready),
        .out_data_o({m_wlast, m_wstrb, m_wdata})
    );
    assign {chosen_bvalid, chosen_bresp, m_bready} = {m_bvalid, m_bresp, chosen_bready};
  end
endmodule
