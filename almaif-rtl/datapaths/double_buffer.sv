// Says which half of a RAM its writer and its reader may use. Each finishes one half, then goes to the other.
//
// Ports:
//   can_write_o, write_half_o  The writer's half is free.
//   written_i                  The writer has finished that half. Its data may take WriteStages more cycles
//                              to reach the RAM.
//   can_read_o, read_half_o    The reader's half is full.
//   read_i                     The reader has finished that half.
//
// Timing: every output comes straight from a register, and is up to date in the cycle after written_i or read_i.
module double_buffer #(
    parameter int WriteStages = 1
) (
    input  logic clk_i,
    input  logic rst_i,
    output logic can_write_o,
    output logic write_half_o,
    input  logic written_i,
    output logic can_read_o,
    output logic read_half_o,
    input  logic read_i
);
  // Whether both halves are free, and whether both are full.
  logic can_write_both_q, can_read_both_q, has_arrived;

  valid_delay #(.Stages(WriteStages)) arrival (.clk_i, .rst_i, .valid_i(written_i), .valid_o(has_arrived));

  always_ff @(posedge clk_i) begin
    if (written_i) write_half_o <= !write_half_o;
    if (read_i) read_half_o <= !read_half_o;
    if (written_i != read_i) begin
      {can_write_both_q, can_write_o} <= read_i ? {can_write_o, 1'b1} : {1'b0, can_write_both_q};
    end
    if (has_arrived != read_i) begin
      {can_read_both_q, can_read_o} <= has_arrived ? {can_read_o, 1'b1} : {1'b0, can_read_both_q};
    end
    if (rst_i) begin
      {can_write_both_q, can_write_o} <= '1;
      {can_read_both_q, can_read_o, write_half_o, read_half_o} <= '0;
    end
  end
endmodule
