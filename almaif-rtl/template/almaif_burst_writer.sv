// The port through which a datapath writes one of its `burst-writes` buffers. docs/new-kernel.md describes the
// signals. A word has Lanes elements of Size bytes, and strobe_i selects those of its bytes that may be written.
`include "almaif_engine.svh"

module almaif_burst_writer #(
    parameter int DataWidth = 64,
    parameter int Size = 4,
    parameter int Lanes = 2
) (
    input  logic                                clk_i,
    input  logic                                rst_i,
    input  logic [almaif_pkg::AddressWidth-1:0] base_i,
    input  logic                                request_valid_i,
    output logic                                request_ready_o,
    input  logic [                        31:0] offset_i,
    input  logic [                        31:0] count_i,
    input  logic [                        31:0] rows_i,
    input  logic [                        31:0] stride_i,
    input  logic                                valid_i,
    output logic                                ready_o,
    input  logic [            Lanes*Size*8-1:0] data_i,
    input  logic [              Lanes*Size-1:0] strobe_i,
    output logic                                is_written_o,
    `ALMAIF_WRITER_PORTS(output, input, 1, DataWidth)
);
  logic [almaif_pkg::AddressWidth-1:0] row_address;
  logic [31:0] row_length;
  logic row_valid, row_ready, rows_idle, writer_idle;

  almaif_rows #(.Size(Size)) requests (
      .valid_i(request_valid_i), .ready_o(request_ready_o), .row_valid_o(row_valid), .row_ready_i(row_ready),
      .row_address_o(row_address), .row_length_o(row_length), .idle_o(rows_idle), .*
  );
  almaif_row_writer #(.DataWidth(DataWidth), .Size(Size), .Lanes(Lanes)) writer (
      .row_valid_i(row_valid), .row_ready_o(row_ready), .row_address_i(row_address), .row_length_i(row_length),
      .idle_o(writer_idle), .*
  );

  always_ff @(posedge clk_i) is_written_o <= rst_i || (!request_valid_i && rows_idle && writer_idle);
endmodule
