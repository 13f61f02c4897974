// A block RAM of 2^Bits words, with one write port and one read port.
//
// Timing: the bytes that strobe_i selects are written at the clock edge. data_o has the word at
// read_address_i one cycle later. Reading a word in the cycle in which it is written gives undefined data.
module almaif_ram #(
    parameter int Width = 32,
    parameter int Bits  = 10
) (
    input  logic               clk_i,
    input  logic [Width/8-1:0] strobe_i,
    input  logic [   Bits-1:0] write_address_i,
    input  logic [  Width-1:0] data_i,
    input  logic [   Bits-1:0] read_address_i,
    output logic [  Width-1:0] data_o
);
  (* no_rw_check *) logic [Width-1:0] words[2**Bits];

  always_ff @(posedge clk_i) begin
    for (int i = 0; i < Width / 8; i++) if (strobe_i[i]) words[write_address_i][i*8+:8] <= data_i[i*8+:8];
    data_o <= words[read_address_i];
  end
endmodule
