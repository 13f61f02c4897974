// Joins the addresses of consecutive lines into bursts. A burst stays within an aligned block of 16 lines,
// so it never crosses 4 KiB. It is closed by an address that does not continue it, or after Patience
// cycles without one.
module almaif_burst_builder #(
    parameter int LineAddressBits = 34,
    parameter int Patience = 7
) (
    input  logic                       clk_i,
    input  logic                       rst_i,
    input  logic                       in_valid_i,
    output logic                       in_ready_o,
    input  logic [LineAddressBits-1:0] line_i,
    output logic                       out_valid_o,
    input  logic                       out_ready_i,
    output logic [LineAddressBits-1:0] first_line_o,
    // The number of lines after the first.
    output logic [                3:0] length_o
);
  localparam int IdleBits = $clog2(Patience + 1);

  logic [LineAddressBits-1:0] first_q;
  // The place in the block of the line that would continue the burst.
  logic [4:0] next_q;
  logic [IdleBits-1:0] idle_q;
  logic is_open_q, continues, closes;

  assign in_ready_o = !out_valid_o || out_ready_i;
  assign continues = is_open_q && line_i[LineAddressBits-1:4] == first_q[LineAddressBits-1:4]
      && 5'(line_i[3:0]) == next_q;
  assign closes = is_open_q && (in_valid_i ? !continues : idle_q == IdleBits'(Patience) || next_q[4]);

  always_ff @(posedge clk_i) begin
    if (in_ready_o) begin
      out_valid_o <= closes;
      first_line_o <= first_q;
      length_o <= next_q[3:0] + ~first_q[3:0];
      is_open_q <= in_valid_i || (is_open_q && !closes);
      idle_q <= in_valid_i ? '0 : idle_q + 1'b1;
      if (in_valid_i) next_q <= 5'(line_i[3:0]) + 5'd1;
      if (in_valid_i && !continues) first_q <= line_i;
    end
    if (rst_i) begin
      out_valid_o <= 1'b0;
      is_open_q   <= 1'b0;
    end
  end
endmodule
