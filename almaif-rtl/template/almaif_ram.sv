// A block RAM of 2^Bits words, with one write port and one read port. A datapath can use it as a scratchpad.
//
// Timing: the bytes that strobe_i selects are written at the clock edge. data_o has the word at
// read_address_i after Latency cycles, which is 1 or 2. A block RAM's output is slow, so with 1 there is time
// for little logic behind it. Reading a word in the cycle in which it is written gives undefined data.
module almaif_ram #(
    parameter int Width   = 32,
    parameter int Bits    = 10,
    parameter int Latency = 1
) (
    input  logic               clk_i,
    input  logic [Width/8-1:0] strobe_i,
    input  logic [   Bits-1:0] write_address_i,
    input  logic [  Width-1:0] data_i,
    input  logic [   Bits-1:0] read_address_i,
    output logic [  Width-1:0] data_o
);
  (* no_rw_check *) logic [Width-1:0] words[2**Bits];
  logic [Width-1:0] word_q;

  for (genvar i = 0; i < Width / 8; i++) begin : g_byte
    always_ff @(posedge clk_i) if (strobe_i[i]) words[write_address_i][i*8+:8] <= data_i[i*8+:8];
  end
  always_ff @(posedge clk_i) word_q <= words[read_address_i];

  if (Latency == 1) begin : g_direct
    assign data_o = word_q;
  end else begin : g_registered
    always_ff @(posedge clk_i) data_o <= word_q;
  end
endmodule
