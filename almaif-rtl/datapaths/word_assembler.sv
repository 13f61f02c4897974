// Joins Parts parts of Width bits into a word, the first in the lowest bits. A part with in_last_i ends its
// word early, and the rest of that word is undefined.
//
// Timing: it takes one part a cycle, except while a word is waiting.
module word_assembler #(
    parameter int Width = 8,
    parameter int Parts = 1
) (
    input  logic                   clk_i,
    input  logic                   rst_i,
    input  logic                   in_valid_i,
    output logic                   in_ready_o,
    input  logic [      Width-1:0] in_data_i,
    input  logic                   in_last_i,
    output logic                   out_valid_o,
    input  logic                   out_ready_i,
    output logic [Parts*Width-1:0] out_data_o,
    output logic                   out_last_o
);
  // The bit of the next part's place is set.
  logic [Parts-1:0] place_q;
  logic takes, ends_word;

  assign in_ready_o = !out_valid_o || out_ready_i;
  assign takes = in_valid_i && in_ready_o;
  assign ends_word = in_last_i || place_q[Parts-1];

  always_ff @(posedge clk_i) begin
    for (int i = 0; i < Parts; i++) if (in_ready_o && place_q[i]) out_data_o[i*Width+:Width] <= in_data_i;
    if (takes) place_q <= ends_word ? Parts'(1) : place_q << 1;
    if (in_ready_o) {out_valid_o, out_last_o} <= {in_valid_i && ends_word, in_last_i};
    if (rst_i) {out_valid_o, place_q} <= {1'b0, Parts'(1)};
  end
endmodule
