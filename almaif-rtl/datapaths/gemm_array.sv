// Rows x Lanes fused multiply-adds. Each has 512 accumulators in RAM, called slots, and together they hold a
// tile of C.
//
// Ports:
//   slot_i                  The slot that is read in this cycle.
//   accumulate_i            Adds to that slot the products of the a_i and b_i that come three cycles later.
//   is_first_i              With accumulate_i: the slot counts as zero.
//   row_i, sums_o           Four cycles later, sums_o has that slot of each unit in the row whose bit is set.
//
// Timing: a slot can be read again almaif_float_pkg::FmaStages + 4 cycles after accumulate_i.
module gemm_array #(
    parameter int Lanes = 1,
    parameter int Rows  = 1
) (
    input  logic                clk_i,
    input  logic                rst_i,
    input  logic [         8:0] slot_i,
    input  logic                accumulate_i,
    input  logic                is_first_i,
    input  logic [ Rows*32-1:0] a_i,
    input  logic [Lanes*32-1:0] b_i,
    input  logic [    Rows-1:0] row_i,
    output logic [Lanes*32-1:0] sums_o
);
  localparam int Stages = 3 + almaif_float_pkg::FmaStages;

  logic [8:0] write_slot;
  logic [Rows-1:0] selected_row;
  logic write, is_first;

  valid_delay #(.Stages(Stages)) writes (.clk_i, .rst_i, .valid_i(accumulate_i), .valid_o(write));
  almaif_delay #(.Width(9), .Stages(Stages)) slots (.clk_i, .step_i(1'b1), .data_i(slot_i), .data_o(write_slot));
  almaif_delay #(.Width(1), .Stages(2)) firsts (.clk_i, .step_i(1'b1), .data_i(is_first_i), .data_o(is_first));
  almaif_delay #(.Width(Rows), .Stages(3)) rows (.clk_i, .step_i(1'b1), .data_i(row_i), .data_o(selected_row));

  for (genvar lane = 0; lane < Lanes; lane++) begin : columns
    logic [Rows*32-1:0] sums;
    logic [31:0] selected_sum;

    for (genvar row = 0; row < Rows; row++) begin : units
      logic [31:0] stored, sum_q, result;

      block_ram #(.Width(32), .Bits(9)) ram (
          .clk_i, .write_i(write), .write_address_i(write_slot), .data_i(result),
          .read_address_i(slot_i), .data_o(stored)
      );
      always_ff @(posedge clk_i) sum_q <= is_first ? '0 : stored;
      almaif_float_fma fma (
          .clk_i, .step_i(1'b1), .a_i(a_i[row*32+:32]), .b_i(b_i[lane*32+:32]), .c_i(sum_q), .result_o(result)
      );
      assign sums[row*32+:32] = sum_q;
    end

    always_comb begin
      selected_sum = '0;
      for (int row = 0; row < Rows; row++) selected_sum = selected_sum | sums[row*32+:32] & {32{selected_row[row]}};
    end
    always_ff @(posedge clk_i) sums_o[lane*32+:32] <= selected_sum;
  end
endmodule
