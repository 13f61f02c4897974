// A RAM of 2^Bits words, with one write port and one read port.
//
// Timing: data_o has the word at read_address_i two cycles later. The second cycle is there because a block
// RAM's own output comes too late for any logic to follow it. Reading a word in the cycle in which it is
// written gives undefined data.
module block_ram #(
    parameter int Width = 32,
    parameter int Bits  = 9
) (
    input  logic             clk_i,
    input  logic             write_i,
    input  logic [ Bits-1:0] write_address_i,
    input  logic [Width-1:0] data_i,
    input  logic [ Bits-1:0] read_address_i,
    output logic [Width-1:0] data_o
);
  (* no_rw_check *) logic [Width-1:0] words[2**Bits];
  logic [Width-1:0] word_q;

  always_ff @(posedge clk_i) begin
    if (write_i) words[write_address_i] <= data_i;
    word_q <= words[read_address_i];
    data_o <= word_q;
  end
endmodule
