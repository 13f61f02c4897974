// Holds a request valid from the end of reset until it has been taken count_i times.
//
// Timing: valid_o comes straight from a register, and is low for one cycle after each handshake.
module repeated_request (
    input  logic        clk_i,
    input  logic        rst_i,
    input  logic [31:0] count_i,
    output logic        valid_o,
    input  logic        ready_i
);
  logic was_taken_q, is_last, is_done_q;

  loop_counter requests (.clk_i, .start_i(rst_i), .count_i, .step_i(was_taken_q), .is_last_o(is_last));

  always_ff @(posedge clk_i) begin
    was_taken_q <= valid_o && ready_i;
    if (was_taken_q && is_last) is_done_q <= 1'b1;
    valid_o <= valid_o ? !ready_i : !is_done_q && !(was_taken_q && is_last);
    if (rst_i) {valid_o, was_taken_q, is_done_q} <= '0;
  end
endmodule
