// The DMA engines, which all the kernels of an image share: Readers readers, Writers writers and a word port,
// behind one AXI4 port (m_*).
//
// Parameters:
//   HasWordWrites  Some kernel writes through the word port.
//   Outstanding    The most bursts that may be in flight in each direction, a power of two.
//
// Ports:
//   run_i    High for the duration of a launch. Lowering it early aborts the launch.
//   idle_o   run_i is low, and no transaction is outstanding.
//   error_o  The bus has given an error response. It comes before idle_o rises.
//   read_*, write_*, word_*, reply_*  See almaif_reader, almaif_writer and almaif_word_port.
//
// Timing: every channel of the AXI4 port has a register, and responses are always accepted.
`include "almaif_axi.svh"
`include "almaif_engine.svh"

module almaif_dma #(
    parameter int DataWidth = 64,
    parameter int Readers = 1,
    parameter int Writers = 1,
    parameter logic HasWordWrites = 1'b0,
    parameter int Outstanding = 32
) (
    input  logic                                clk_i,
    input  logic                                rst_i,
    input  logic                                run_i,
    output logic                                idle_o,
    output logic                                error_o,
    `ALMAIF_READER_PORTS(input, output, Readers, DataWidth),
    `ALMAIF_WRITER_PORTS(input, output, Writers, DataWidth),
    input  logic                                word_valid_i,
    output logic                                word_ready_o,
    input  logic [almaif_pkg::AddressWidth-1:0] word_address_i,
    input  logic [                         3:0] word_strobe_i,
    input  logic [                        31:0] word_data_i,
    output logic                                reply_valid_o,
    output logic [                        31:0] reply_data_o,
    `ALMAIF_MANAGER(m, DataWidth)
);
  localparam int AddressWidth = almaif_pkg::AddressWidth;
  localparam int Bytes = DataWidth / 8;
  localparam int WritePorts = Writers + 32'(HasWordWrites);

  logic [Readers-1:0] read_idle;
  // The engines' ports, with the word port last, and the port that they share. The engines accept every
  // response, so the shared port's ready signals are always high when they matter.
  `ALMAIF_READ_WIRES(reads, Readers + 1, Readers + 1, 1, DataWidth)
  // verilator lint_off UNUSEDSIGNAL
  `ALMAIF_WRITE_WIRES(writes, Writers + 1, Writers + 1, 1, DataWidth)
  `ALMAIF_READ_WIRES(bus, 1, 1, 1, DataWidth)
  // verilator lint_on UNUSEDSIGNAL
  logic bvalid_q;
  logic [1:0] bresp_q;

  for (genvar i = 0; i < Readers; i++) begin : g_reader
    almaif_reader #(.DataWidth(DataWidth)) reader (
        .clk_i, .rst_i, .run_i, .idle_o(read_idle[i]), `ALMAIF_READER_AT(i, DataWidth),
        `ALMAIF_READ_AT(m, reads, i, 0, DataWidth)
    );
  end
  for (genvar i = 0; i < Writers; i++) begin : g_writer
    almaif_writer #(.DataWidth(DataWidth)) writer (
        .clk_i, .rst_i, .run_i, `ALMAIF_WRITER_AT(i, DataWidth), `ALMAIF_WRITE_AT(m, writes, i, 0, DataWidth)
    );
  end
  almaif_word_port #(.DataWidth(DataWidth)) word_port (
      .clk_i, .rst_i, .valid_i(word_valid_i), .ready_o(word_ready_o), .address_i(word_address_i),
      .strobe_i(word_strobe_i), .data_i(word_data_i), .reply_valid_o, .reply_data_o,
      `ALMAIF_READ_AT(m, reads, Readers, 0, DataWidth), `ALMAIF_WRITE_AT(m, writes, Writers, 0, DataWidth)
  );

  almaif_read_mux #(.Ports(Readers + 1), .DataWidth(DataWidth), .Outstanding(Outstanding)) read_mux (
      .clk_i, .rst_i, `ALMAIF_READ(s, reads), `ALMAIF_READ(m, bus)
  );
  almaif_skid #(.Width(AddressWidth + 8)) ar (
      .clk_i, .rst_i, .in_valid_i(bus_arvalid), .in_ready_o(bus_arready), .in_data_i({bus_arlen, bus_araddr}),
      .out_valid_o(m_arvalid), .out_ready_i(m_arready), .out_data_o({m_arlen, m_araddr})
  );

  if (!HasWordWrites) begin : g_no_word_writes
    assign {writes_awready[Writers], writes_wready[Writers], writes_bvalid[Writers]} = '0;
  end
  if (WritePorts == 1) begin : g_one_writer
    assign {m_awvalid, m_awaddr, m_awlen} = {writes_awvalid[0], writes_awaddr[0+:AddressWidth], writes_awlen[7:0]};
    assign {m_wvalid, m_wlast, m_wstrb, m_wdata} =
        {writes_wvalid[0], writes_wlast[0], writes_wstrb[0+:Bytes], writes_wdata[0+:DataWidth]};
    assign {writes_awready[0], writes_wready[0], writes_bvalid[0], writes_bresp} =
        {m_awready, m_wready, bvalid_q, bresp_q};
  end else begin : g_write_mux
    // verilator lint_off UNUSEDSIGNAL
    `ALMAIF_WRITE_WIRES(shared, 1, 1, 1, DataWidth)
    // verilator lint_on UNUSEDSIGNAL

    almaif_write_mux #(.Ports(WritePorts), .DataWidth(DataWidth), .Outstanding(Outstanding)) write_mux (
        .clk_i, .rst_i, `ALMAIF_WRITE(m, shared),
        .s_awvalid(writes_awvalid[0+:WritePorts]), .s_awready(writes_awready[0+:WritePorts]),
        .s_awaddr(writes_awaddr[0+:WritePorts*AddressWidth]), .s_awlen(writes_awlen[0+:WritePorts*8]),
        .s_wvalid(writes_wvalid[0+:WritePorts]), .s_wready(writes_wready[0+:WritePorts]),
        .s_wdata(writes_wdata[0+:WritePorts*DataWidth]), .s_wstrb(writes_wstrb[0+:WritePorts*Bytes]),
        .s_wlast(writes_wlast[0+:WritePorts]), .s_bvalid(writes_bvalid[0+:WritePorts]),
        .s_bready(writes_bready[0+:WritePorts]), .s_bresp(writes_bresp)
    );
    almaif_skid #(.Width(AddressWidth + 8)) aw (
        .clk_i, .rst_i, .in_valid_i(shared_awvalid), .in_ready_o(shared_awready),
        .in_data_i({shared_awlen, shared_awaddr}),
        .out_valid_o(m_awvalid), .out_ready_i(m_awready), .out_data_o({m_awlen, m_awaddr})
    );
    almaif_skid #(.Width(Bytes * 9 + 1)) w (
        .clk_i, .rst_i, .in_valid_i(shared_wvalid), .in_ready_o(shared_wready),
        .in_data_i({shared_wlast, shared_wstrb, shared_wdata}),
        .out_valid_o(m_wvalid), .out_ready_i(m_wready), .out_data_o({m_wlast, m_wstrb, m_wdata})
    );
    assign {shared_bvalid, shared_bresp} = {bvalid_q, bresp_q};
  end

  assign {m_rready, m_bready} = '1;
  always_ff @(posedge clk_i) begin
    {bus_rvalid, bus_rlast, bus_rresp, bus_rdata} <= {m_rvalid, m_rlast, m_rresp, m_rdata};
    {bvalid_q, bresp_q} <= {m_bvalid, m_bresp};
    error_o <= (bus_rvalid && bus_rresp != '0) || (bvalid_q && bresp_q != '0);
    idle_o <= read_idle == '1 && write_idle == '1 && word_ready_o && !word_valid_i;
    if (rst_i) {bus_rvalid, bvalid_q} <= '0;
  end
endmodule
