// A round-robin arbiter.
//
// Ports:
//   request_i  One bit for each requester.
//   valid_o    There is a grant, and winner_o is the number of the requester that has it.
//   done_i     The winner has finished, so the next cycle may have another winner.
//
// Timing: a request can be granted in the cycle in which it appears. The grant then stays until a cycle
// with done_i, even if its request is dropped. Reset is synchronous, as in every cell.
module almaif_arbiter #(
    parameter int Ports = 2,
    parameter int Bits  = $clog2(Ports)
) (
    input  logic             clk_i,
    input  logic             rst_i,
    input  logic [Ports-1:0] request_i,
    input  logic             done_i,
    output logic             valid_o,
    output logic [ Bits-1:0] winner_o
);
  logic [Bits-1:0] last_q;
  logic is_held_q;

  always_comb begin
    winner_o = last_q;
    if (!is_held_q && request_i != '0) begin
      // Choose the lowest requester above the last winner or, if there is none, the lowest of all.
      for (int i = Ports - 1; i >= 0; i--) if (request_i[i]) winner_o = Bits'(i);
      for (int i = Ports - 1; i > 0; i--) if (request_i[i] && Bits'(i) > last_q) winner_o = Bits'(i);
    end
  end
  assign valid_o = is_held_q || request_i != '0;

  always_ff @(posedge clk_i) begin
    last_q <= winner_o;
    is_held_q <= valid_o && !done_i;
    if (rst_i) begin
      last_q <= '0;
      is_held_q <= 1'b0;
    end
  end
endmodule
