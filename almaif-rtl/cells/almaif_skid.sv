// A skid buffer: a register slice that cuts every timing path of a valid/ready stream, including ready.
//
// Timing: it passes one word a cycle, with a latency of one cycle, and holds at most two. Every output
// comes straight from a register. Reset empties it.
module almaif_skid #(
    parameter int Width = 8
) (
    input  logic             clk_i,
    input  logic             rst_i,
    input  logic             in_valid_i,
    output logic             in_ready_o,
    input  logic [Width-1:0] in_data_i,
    output logic             out_valid_o,
    input  logic             out_ready_i,
    output logic [Width-1:0] out_data_o
);
  // The word that was accepted while the output was stalled. It is empty while in_ready_o is high.
  logic [Width-1:0] skid_q;

  always_ff @(posedge clk_i) begin
    if (!out_valid_o || out_ready_i) begin
      if (!in_ready_o) out_data_o <= skid_q;
      else if (in_valid_i) out_data_o <= in_data_i;
      out_valid_o <= in_valid_i || !in_ready_o;
      in_ready_o  <= 1'b1;
    end else if (in_valid_i && in_ready_o) begin
      skid_q    <= in_data_i;
      in_ready_o <= 1'b0;
    end
    if (rst_i) begin
      out_valid_o <= 1'b0;
      in_ready_o  <= 1'b1;
    end
  end
endmodule
