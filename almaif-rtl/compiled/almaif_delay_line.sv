// Delays a value by at least two pipeline stages. It is a small memory and not a row of registers, which
// costs less on FPGAs without shift-register cells, and far less in simulation.
module almaif_delay_line #(
    parameter int Width  = 32,
    parameter int Stages = 4
) (
    input  logic             clk_i,
    input  logic             advance_i,
    // It rises by one in each cycle with advance_i.
    // verilator lint_off UNUSEDSIGNAL
    input  logic [     15:0] tick_i,
    // verilator lint_on UNUSEDSIGNAL
    input  logic [Width-1:0] data_i,
    output logic [Width-1:0] data_o
);
  localparam int Bits = $clog2(Stages);

  // The two addresses always differ.
  (* no_rw_check *) logic [Width-1:0] values[2**Bits];
  logic [Bits-1:0] oldest;

  assign oldest = tick_i[Bits-1:0] - Bits'(Stages - 1);
  always_ff @(posedge clk_i) begin
    if (advance_i) begin
      values[tick_i[Bits-1:0]] <= data_i;
      data_o <= values[oldest];
    end
  end
endmodule
