// Serves the read channels of an existing core's AXI4 port with an almaif_reader. A beat of that port has Bytes
// bytes. Its bursts must increment by whole beats, and have the id 0.
//
// Ports:
//   request_*, address_i, length_i       The channel AR.
//   valid_o, ready_i, data_o, is_last_o  The channel R.
//
// Timing: it takes one burst and gives one beat a cycle. Its outputs to the core are registers.
`include "almaif_engine.svh"

module almaif_axi_reader #(
    parameter int DataWidth = 64,
    parameter int Bytes = 4
) (
    input  logic                                clk_i,
    input  logic                                rst_i,
    input  logic                                request_valid_i,
    output logic                                request_ready_o,
    input  logic [almaif_pkg::AddressWidth-1:0] address_i,
    input  logic [                         7:0] length_i,
    output logic                                valid_o,
    input  logic                                ready_i,
    output logic [                 Bytes*8-1:0] data_o,
    output logic                                is_last_o,
    `ALMAIF_READER_PORTS(output, input, 1, DataWidth)
);
  logic [almaif_pkg::AddressWidth-1:0] row_address;
  logic [7:0] row_length;
  logic row_valid, row_ready;

  almaif_skid #(.Width(almaif_pkg::AddressWidth + 8)) requests (
      .clk_i, .rst_i, .in_valid_i(request_valid_i), .in_ready_o(request_ready_o), .in_data_i({address_i, length_i}),
      .out_valid_o(row_valid), .out_ready_i(row_ready), .out_data_o({row_address, row_length})
  );
  almaif_row_reader #(.DataWidth(DataWidth), .Size(Bytes), .Lanes(1), .LengthBits(8)) reader (
      .row_valid_i(row_valid), .row_ready_o(row_ready), .row_address_i(row_address), .row_length_i(row_length), .*
  );
endmodule
