// Delays a value by at least four pipeline stages. It is a small memory and not a row of registers, which
// costs less on FPGAs without shift-register cells, and far less in simulation. The first and the
// last stage are registers even so, because the memory may be slow and far away.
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
  localparam int MemoryStages = Stages - 2;
  localparam int Bits = $clog2(MemoryStages);

  // The two addresses always differ.
  (* no_rw_check *) logic [Width-1:0] values[2**Bits];
  logic [Width-1:0] newest_q, oldest_q;
  logic [Bits-1:0] oldest;

  assign oldest = tick_i[Bits-1:0] - Bits'(MemoryStages - 1);
  always_ff @(posedge clk_i) begin
    if (advance_i) begin
      newest_q <= data_i;
      values[tick_i[Bits-1:0]] <= newest_q;
      oldest_q <= values[oldest];
      data_o <= oldest_q;
    end
  end
endmodule
