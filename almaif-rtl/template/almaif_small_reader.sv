// Copies a launch's small buffers from memory into registers, where the datapath sees all of them at once.
//
// Parameters:
//   Words   The size of values_o, in words of 64 bits.
//   Starts  16 bits for each of the Buffers buffers: the word at which it starts. The first starts at 0.
//
// Ports, besides those of almaif_row_list:
//   values_o        The buffers. All that is not read stays zero, and a low run_i clears it.
//   is_requested_o  Every buffer has been requested, so that a stream's reads no longer delay them.
//   done_o          values_o is complete.
//
// Timing: it requests all the buffers at once, and copies one word a cycle.
`include "almaif_engine.svh"

module almaif_small_reader #(
    parameter int DataWidth = 64,
    parameter int Buffers = 1,
    parameter int Words = 1,
    parameter logic [Buffers*16-1:0] Starts = '0
) (
    input  logic                                        clk_i,
    input  logic                                        run_i,
    input  logic [Buffers*almaif_pkg::AddressWidth-1:0] addresses_i,
    input  logic [                      Buffers*12-1:0] lengths_i,
    input  logic [                         Buffers-1:0] is_wanted_i,
    output logic [                        Words*64-1:0] values_o,
    output logic                                        is_requested_o,
    output logic                                        done_o,
    `ALMAIF_READER_PORTS(output, input, 1, DataWidth)
);
  localparam int WordBits = $clog2(Words + 1);

  logic [almaif_pkg::AddressWidth-1:0] row_address;
  logic [63:0] data;
  logic [11:0] row_length;
  // One bit for each buffer, set for the one that is arriving.
  logic [Buffers-1:0] turn_q;
  logic [WordBits-1:0] word_q;
  logic row_valid, row_ready, data_valid, is_last;

  almaif_row_list #(.Buffers(Buffers)) list (
      .row_valid_o(row_valid), .row_ready_i(row_ready), .row_address_o(row_address), .row_length_o(row_length),
      .done_o(is_requested_o), .*
  );
  almaif_row_reader #(.DataWidth(DataWidth), .Size(1), .Lanes(8), .LengthBits(12), .Rows(8)) reader (
      .rst_i(!run_i), .row_valid_i(row_valid), .row_ready_o(row_ready), .row_address_i(row_address),
      .row_length_i(row_length), .valid_o(data_valid), .ready_i(1'b1), .data_o(data), .is_last_o(is_last), .*
  );

  assign done_o = (turn_q & is_wanted_i) == '0;

  always_ff @(posedge clk_i) begin
    if (!run_i) begin
      for (int i = 0; i < Words; i++) values_o[i*64+:64] <= '0;
      turn_q <= Buffers'(1);
      word_q <= '0;
    end else if (data_valid) begin
      for (int i = 0; i < Words; i++) if (word_q == WordBits'(i)) values_o[i*64+:64] <= data;
      word_q <= word_q + 1'b1;
      if (is_last) begin
        turn_q <= turn_q << 1;
        for (int i = 1; i < Buffers; i++) if (turn_q[i-1]) word_q <= Starts[i*16+:WordBits];
      end
    end
  end
endmodule
