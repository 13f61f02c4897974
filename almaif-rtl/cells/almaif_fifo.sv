// A queue in block RAM. It holds Depth entries, a power of two, and one more at its output, which an
// entry reaches two cycles after it came in.
module almaif_fifo #(
    parameter int Width = 8,
    parameter int Depth = 4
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
  localparam int Bits = $clog2(Depth);

  // An entry is never read in the cycle in which it is written.
  (* no_rw_check *) logic [Width-1:0] entries[Depth];
  // The extra bit tells full from empty.
  logic [Bits:0] tail_q, head_q;
  logic push, fetch;

  assign in_ready_o = tail_q != {~head_q[Bits], head_q[Bits-1:0]};
  assign push = in_valid_i && in_ready_o;
  assign fetch = tail_q != head_q && (!out_valid_o || out_ready_i);

  always_ff @(posedge clk_i) begin
    if (push) entries[tail_q[Bits-1:0]] <= in_data_i;
    if (fetch) out_data_o <= entries[head_q[Bits-1:0]];
  end

  always_ff @(posedge clk_i) begin
    if (push) tail_q <= tail_q + 1'b1;
    if (fetch) head_q <= head_q + 1'b1;
    out_valid_o <= fetch || (out_valid_o && !out_ready_i);
    if (rst_i) begin
      tail_q <= '0;
      head_q <= '0;
      out_valid_o <= 1'b0;
    end
  end
endmodule
