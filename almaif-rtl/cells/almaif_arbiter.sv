// Grants requests in turn. A grant stands until done_i, even if its request is dropped.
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
