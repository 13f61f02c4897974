// Counts the iterations of a loop, and starts again after the last.
//
// Ports:
//   start_i    Goes to the first iteration.
//   count_i    The number of iterations, at least 1. It is taken whenever the loop starts.
//   step_i     Ends an iteration.
//   is_last_o  The current iteration is the last. It comes straight from a register.
module loop_counter #(
    parameter int Bits = 32
) (
    input  logic            clk_i,
    input  logic            start_i,
    input  logic [Bits-1:0] count_i,
    input  logic            step_i,
    output logic            is_last_o
);
  logic [Bits-1:0] left_q;

  always_ff @(posedge clk_i) begin
    if (start_i || step_i) begin
      left_q <= start_i || is_last_o ? count_i : left_q - 1'b1;
      is_last_o <= start_i || is_last_o ? count_i == Bits'(1) : left_q == Bits'(2);
    end
  end
endmodule
