// Copies a launch's small outputs from the datapath's registers to memory.
//
// Ports, besides those of almaif_row_list:
//   values_i  Words words of 64 bits. Each buffer starts at the word after the end of the one before.
//   done_o    Memory has acknowledged all the buffers.
//
// Timing: it copies one word a cycle.
`include "almaif_engine.svh"

module almaif_small_writer #(
    parameter int DataWidth = 64,
    parameter int Buffers = 1,
    parameter int Words = 1
) (
    input  logic                                        clk_i,
    input  logic                                        run_i,
    input  logic [Buffers*almaif_pkg::AddressWidth-1:0] addresses_i,
    input  logic [                      Buffers*12-1:0] lengths_i,
    input  logic [                        Words*64-1:0] values_i,
    output logic                                        done_o,
    `ALMAIF_WRITER_PORTS(output, input, 1, DataWidth)
);
  // A word is selected in two steps: first one of each 16, and then one of those.
  localparam int Blocks = (Words + 15) / 16;

  logic [almaif_pkg::AddressWidth-1:0] row_address;
  logic [Blocks*64-1:0] candidates_q;
  logic [63:0] data_q;
  logic [11:0] row_length;
  logic [9:0] word_q;
  logic [5:0] block_q;
  // The row writer takes only the words that the rows need, so there is no need to stop after the last.
  logic [1:0] is_valid_q;
  logic row_valid, row_ready, is_listed, writer_idle, step;

  almaif_row_list #(.Buffers(Buffers)) list (
      .is_wanted_i({Buffers{1'b1}}), .row_valid_o(row_valid), .row_ready_i(row_ready), .row_address_o(row_address),
      .row_length_o(row_length), .done_o(is_listed), .*
  );
  almaif_row_writer #(.DataWidth(DataWidth), .Size(1), .Lanes(8), .LengthBits(12), .Rows(4)) writer (
      .rst_i(!run_i), .row_valid_i(row_valid), .row_ready_o(row_ready), .row_address_i(row_address),
      .row_length_i(row_length), .valid_i(is_valid_q[1]), .ready_o(step), .data_i(data_q), .strobe_i(8'hFF),
      .idle_o(writer_idle), .*
  );

  assign done_o = is_listed && writer_idle;

  always_ff @(posedge clk_i) begin
    if (!run_i) begin
      {word_q, is_valid_q} <= '0;
    end else if (step) begin
      for (int i = 0; i < Words; i++) begin
        if (word_q[3:0] == 4'(i) || i % 16 == 0) candidates_q[i/16*64+:64] <= values_i[i*64+:64];
      end
      for (int i = 0; i < Blocks; i++) if (block_q == 6'(i) || i == 0) data_q <= candidates_q[i*64+:64];
      word_q <= word_q + 1'b1;
      block_q <= word_q[9:4];
      is_valid_q <= {is_valid_q[0], 1'b1};
    end
  end
endmodule
