// A first-in, first-out queue in block RAM, with a valid/ready handshake on each side.
//
// Depth must be a power of two. The queue holds Depth entries in the RAM and one more in its output
// register.
//
// Timing: it accepts and delivers one entry a cycle. An entry that enters an empty queue appears at the
// output two cycles later. Every output comes straight from a register. Reset empties it.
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
  // The write and read positions.
  logic [Bits-1:0] tail_q, head_q, next_tail, next_head;
  logic has_entries_q, push, fetch;

  assign next_tail = tail_q + 1'b1;
  assign next_head = head_q + 1'b1;
  assign push = in_valid_i && in_ready_o;
  assign fetch = has_entries_q && (!out_valid_o || out_ready_i);

  always_ff @(posedge clk_i) begin
    if (push) entries[tail_q] <= in_data_i;
    if (fetch) out_data_o <= entries[head_q];
  end

  always_ff @(posedge clk_i) begin
    if (push) tail_q <= next_tail;
    if (fetch) head_q <= next_head;
    if (push != fetch) begin
      in_ready_o <= fetch || next_tail != head_q;
      has_entries_q <= push || next_head != tail_q;
    end
    out_valid_o <= fetch || (out_valid_o && !out_ready_i);
    if (rst_i) begin
      tail_q <= '0;
      head_q <= '0;
      in_ready_o <= 1'b1;
      has_entries_q <= 1'b0;
      out_valid_o <= 1'b0;
    end
  end
endmodule
