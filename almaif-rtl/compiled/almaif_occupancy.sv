// Counts what has entered something and has not yet left, from 0 to Capacity.
//
// Timing: every output comes straight from a register. Reset empties it.
module almaif_occupancy #(
    parameter int Capacity = 4,
    parameter int Bits = $clog2(Capacity + 1)
) (
    input  logic            clk_i,
    input  logic            rst_i,
    input  logic            enters_i,
    input  logic            leaves_i,
    output logic [Bits-1:0] count_o,
    output logic            is_empty_o,
    output logic            is_full_o
);
  always_ff @(posedge clk_i) begin
    if (enters_i != leaves_i) begin
      count_o <= count_o + (enters_i ? Bits'(1) : '1);
      is_empty_o <= leaves_i && count_o == Bits'(1);
      is_full_o <= enters_i && count_o == Bits'(Capacity - 1);
    end
    if (rst_i) begin
      count_o <= '0;
      is_empty_o <= 1'b1;
      is_full_o <= 1'b0;
    end
  end
endmodule
