// A round-robin arbiter.
//
// Ports:
//   request_i  One bit for each requester.
//   valid_o    There is a grant, and winner_o is the number of the requester that has it.
//   done_i     The winner has finished, so the next cycle may have another winner.
//
// Timing: a request can be granted in the cycle in which it appears. The grant then stays until a cycle
// with done_i, even if its request is dropped. Reset is synchronous, as in every cell.
//
// With IsRegistered, winner_o comes straight from a register, and a request waits for a cycle unless it is the last
// winner's. No cycle is lost between two requests that are both waiting.
module almaif_arbiter #(
    parameter int Ports = 2,
    parameter int Bits = $clog2(Ports),
    parameter logic IsRegistered = 1'b0
) (
    input  logic             clk_i,
    input  logic             rst_i,
    input  logic [Ports-1:0] request_i,
    input  logic             done_i,
    output logic             valid_o,
    output logic [ Bits-1:0] winner_o
);
  logic [Bits-1:0] last_q, next;
  logic is_held_q;

  always_comb begin
    next = last_q;
    // Choose the lowest requester above the last winner or, if there is none, the lowest of all.
    for (int i = Ports - 1; i >= 0; i--) if (request_i[i]) next = Bits'(i);
    for (int i = Ports - 1; i > 0; i--) if (request_i[i] && Bits'(i) > last_q) next = Bits'(i);
  end
  assign winner_o = IsRegistered || is_held_q ? last_q : next;
  assign valid_o = is_held_q || (IsRegistered ? request_i[last_q] : request_i != '0);

  always_ff @(posedge clk_i) begin
    last_q <= IsRegistered && (!valid_o || done_i) ? next : winner_o;
    is_held_q <= valid_o && !done_i;
    if (rst_i) begin
      last_q <= '0;
      is_held_q <= 1'b0;
    end
  end
endmodule
