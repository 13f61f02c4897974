// The port through which a datapath reads one of its `burst-reads` buffers. docs/new-kernel.md describes the
// signals. A word has Lanes elements of Size bytes.
`include "almaif_engine.svh"

module almaif_burst_reader #(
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
    output logic                                valid_o,
    input  logic                                ready_i,
    output logic [            Lanes*Size*8-1:0] data_o,
    output logic                                is_last_o,
    `ALMAIF_READER_PORTS(output, input, 1, DataWidth)
);
  logic [almaif_pkg::AddressWidth-1:0] row_address;
  logic [31:0] row_length;
  logic row_valid, row_ready, unused_idle;

  almaif_rows #(.Size(Size)) requests (
      .valid_i(request_valid_i), .ready_o(request_ready_o), .row_valid_o(row_valid), .row_ready_i(row_ready),
      .row_address_o(row_address), .row_length_o(row_length), .idle_o(unused_idle), .*
  );
  almaif_row_reader #(.DataWidth(DataWidth), .Size(Size), .Lanes(Lanes)) reader (
      .row_valid_i(row_valid), .row_ready_o(row_ready), .row_address_i(row_address), .row_length_i(row_length), .*
  );
endmodule
