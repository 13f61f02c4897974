// A test datapath with both streams and bursts. It looks each index up in a table of 4096 entries, with many
// reads in flight.
module gather_datapath #(
    parameter int Lanes = 1,
    parameter int DataWidth = 64
) (
    input  logic in_valid_i, out_ready_i, table_read_ready_i, table_valid_i,
    output logic in_ready_o, out_valid_o, table_read_valid_o, table_ready_o, done_o,
    input  logic [Lanes-1:0] inside_i,
    input  logic [15:0] indices_i,
    output logic [31:0] table_read_offset_o, table_read_count_o, table_read_rows_o, table_read_stride_o,
    input  logic [63:0] table_i,
    output logic [63:0] out_o
);
  if (Lanes * 64 > DataWidth) $error("a word must fit the bus");

  // The endless input after the last item makes requests for no rows.
  assign {table_read_valid_o, in_ready_o} = {in_valid_i, table_read_ready_i};
  assign {table_read_offset_o, table_read_count_o} = {32'(indices_i) % 32'd4096, 32'd1};
  assign {table_read_rows_o, table_read_stride_o} = {32'(inside_i), 32'd0};
  assign {out_valid_o, out_o, table_ready_o} = {table_valid_i, table_i, out_ready_i};
  assign done_o = 1'b1;
endmodule
