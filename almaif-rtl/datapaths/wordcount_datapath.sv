// Counts the whole words in text_i that equal the first length_i bytes of word_i. A word is a run of ASCII
// letters and digits, and is counted in the lane in which it starts. out_i is the count that the previous
// slice left, and out_o is the count so far.
//
// Timing: one group a cycle. It reads at least 32 characters ahead, and then has a latency of two cycles.
// docs/new-kernel.md describes the ports that all datapaths have.
module wordcount_datapath #(
    parameter int Lanes = 4
) (
    input  logic clk_i,
    input  logic rst_i,
    input  logic in_valid_i,
    output logic in_ready_o,
    output logic out_valid_o,
    input  logic out_ready_i,
    input  logic [Lanes-1:0] inside_i,
    input  logic [Lanes-1:0] own_i,
    input  logic [Lanes*8-1:0] text_i,
    input  logic [32*8-1:0] word_i,
    input  logic [31:0] length_i,
    input  logic [63:0] out_i,
    output logic [63:0] out_o
);
  // The shift register holds a group, the character before it, and at least 32 characters after it.
  localparam int Groups = 1 + (32 + Lanes - 1) / Lanes;
  localparam int Characters = 1 + Groups * Lanes;

  logic [Characters*8-1:0] text_q;
  logic [Characters-1:0] is_letter_q;
  logic [Lanes-1:0] is_letter, is_match_q;
  logic [32:0] word_mask_q;
  logic shift, step, text_valid, compare_ready, unused;

  almaif_lookahead lookahead (
      .groups_i(8'(Groups)), .out_valid_o(text_valid), .out_ready_i(compare_ready), .step_o(shift), .*
  );
  almaif_pipeline #(.Stages(2)) pipeline (
      .in_valid_i(text_valid), .in_ready_o(compare_ready), .step_o(step), .*
  );
  almaif_tally #(.Lanes(Lanes), .Bits(64)) tally (
      .clk_i, .rst_i, .step_i(out_valid_o && out_ready_i), .lanes_i(is_match_q & own_i),
      .total_i(out_i), .total_o(out_o)
  );

  assign unused = ^{text_q, length_i};
  always_ff @(posedge clk_i) begin
    word_mask_q <= ~({33{1'b1}} << length_i[5:0]);
    if (shift) begin
      text_q <= {text_i, text_q[Characters*8-1:Lanes*8]};
      is_letter_q <= {is_letter, is_letter_q[Characters-1:Lanes]};
    end
    if (rst_i) is_letter_q <= '0;
  end

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
    logic [7:0] character, folded;
    logic [31:0] differs_q;
    logic is_whole_word_q;

    assign character = text_i[lane*8+:8];
    assign folded = character | 8'h20;
    assign is_letter[lane] = inside_i[lane]
        && ((character >= "0" && character <= "9") || (folded >= "a" && folded <= "z"));
    always_ff @(posedge clk_i) begin
      if (step) begin
        for (int i = 0; i < 32; i++) differs_q[i] <= text_q[(1+lane+i)*8+:8] != word_i[i*8+:8];
        // The characters are all letters, and those just before and after them are not.
        is_whole_word_q <= !is_letter_q[lane]
            && (is_letter_q[1+lane+:33] & {word_mask_q[31:0], 1'b1}) == word_mask_q;
        is_match_q[lane] <= is_whole_word_q && (differs_q & word_mask_q[31:0]) == '0;
      end
    end
  end
endmodule
