// Holds the ticket of each token in a step. almaif_loop describes tickets.
//
// Unlike almaif_value_queue, it gives the oldest token's ticket before that token is fetched, since the ticket is the
// address from which the values that have bypassed the step are fetched.
module almaif_ticket_queue #(
    parameter int Width = 8,
    parameter int Depth = 4
) (
    input  logic             clk_i,
    input  logic             rst_i,
    input  logic             enters_i,
    input  logic [Width-1:0] ticket_i,
    // A ticket takes three cycles to reach the head, and its token must not be fetched before that.
    output logic             has_head_o,
    output logic [Width-1:0] head_o,
    input  logic             fetch_i,
    input  logic             deliver_i,
    // The ticket of the token at the step's output.
    output logic [Width-1:0] ticket_o
);
  logic [Width-1:0] fetched_q;
  // The step holds no more than Depth tokens that have not been fetched.
  logic unused_ready;

  almaif_buffered_fifo #(.Width(Width), .Depth(Depth)) tickets (
      .clk_i, .rst_i, .in_valid_i(enters_i), .in_ready_o(unused_ready), .in_data_i(ticket_i),
      .out_valid_o(has_head_o), .out_ready_i(fetch_i), .out_data_o(head_o)
  );

  always_ff @(posedge clk_i) begin
    if (fetch_i) fetched_q <= head_o;
    if (deliver_i) ticket_o <= fetched_q;
  end
endmodule
