// The properties of almaif_arbiter, for any sequence of inputs after a reset:
//   - a grant goes only to a port that requests it, and stays until done_i;
//   - while a port keeps requesting, each other port is granted at most once before it.
module arbiter_proof #(
    parameter int Ports = 5
) (
    input logic             clk_i,
    input logic             rst_i,
    input logic [Ports-1:0] request_i,
    input logic             done_i
);
  localparam int Bits = $clog2(Ports);

  logic [Bits-1:0] winner_o, winner_q;
  logic valid_o, is_held_q;
  logic is_reset_q = 1'b0;

  almaif_arbiter #(.Ports(Ports)) dut (.*);

  always_ff @(posedge clk_i) begin
    is_held_q <= valid_o && !done_i && !rst_i;
    winner_q  <= winner_o;
    if (rst_i) is_reset_q <= 1'b1;
  end

  always_comb begin
    if (is_reset_q && is_held_q) assert (valid_o && winner_o == winner_q);
    if (is_reset_q && !is_held_q)
      assert (valid_o == (request_i != '0) && (!valid_o || request_i[winner_o]));
  end

  for (genvar port = 0; port < Ports; port++) begin : g_port
    logic [Bits:0] skipped_q;

    always_ff @(posedge clk_i) begin
      if (rst_i || !request_i[port] || (valid_o && winner_o == port)) skipped_q <= '0;
      else skipped_q <= skipped_q + (Bits + 1)'(valid_o && done_i);
    end
    always_comb if (is_reset_q) assert (skipped_q < Ports);
  end
endmodule
