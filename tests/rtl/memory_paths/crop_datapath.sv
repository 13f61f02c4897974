// A test datapath that uses bursts alone, in two passes. The first copies a part of each row to the output. The
// second reads the output back, and inverts it. If the lanes after a row's end are not zero, it inverts nothing.
module crop_datapath #(
    parameter int Lanes = 1,
    parameter int DataWidth = 64,
    parameter int Bits = 8
) (
    input  logic clk_i, rst_i,
    input  logic [31:0] width_i, first_i, last_i, source_pitch_i, out_pitch_i, skipped_i,
    output logic source_read_valid_o, source_ready_o, out_read_valid_o, out_ready_o, out_write_valid_o, out_valid_o,
    input  logic source_read_ready_i, source_valid_i, source_last_i, out_read_ready_i, out_valid_i, out_last_i,
    input  logic out_write_ready_i, out_ready_i, out_written_i,
    output logic [31:0] source_read_offset_o, source_read_count_o, source_read_rows_o, source_read_stride_o,
    output logic [31:0] out_read_offset_o, out_read_count_o, out_read_rows_o, out_read_stride_o,
    output logic [31:0] out_write_offset_o, out_write_count_o, out_write_rows_o, out_write_stride_o,
    input  logic [Lanes*Bits-1:0] source_i, out_i,
    output logic [Lanes*Bits-1:0] out_o,
    output logic done_o
);
  logic [31:0] rows, rows_q;
  logic is_second_q, must_read_q, must_write_q, is_padded_q, ends_row;

  if (Lanes * Bits > DataWidth) $error("a word must fit the bus");

  assign rows = last_i - first_i + 1;
  assign {source_read_count_o, source_read_rows_o, source_read_stride_o} = {width_i, rows, source_pitch_i};
  assign source_read_offset_o = first_i * source_pitch_i + skipped_i;
  // The second pass goes from the last row up, by a negative stride.
  assign out_write_offset_o = (is_second_q ? last_i : first_i) * out_pitch_i;
  assign out_write_stride_o = is_second_q ? -out_pitch_i : out_pitch_i;
  assign {out_write_count_o, out_write_rows_o} = {width_i, rows};
  assign {out_read_offset_o, out_read_stride_o} = {out_write_offset_o, out_write_stride_o};
  assign {out_read_count_o, out_read_rows_o} = {width_i, rows};

  assign source_read_valid_o = must_read_q && !is_second_q;
  assign out_read_valid_o = must_read_q && is_second_q;
  assign out_write_valid_o = must_write_q;
  assign out_valid_o = is_second_q ? out_valid_i : source_valid_i;
  assign out_o = !is_second_q ? source_i : is_padded_q ? ~out_i : out_i;
  assign {source_ready_o, out_ready_o} = {2{out_ready_i}};
  assign ends_row = out_valid_o && out_ready_i && (is_second_q ? out_last_i : source_last_i);
  assign done_o = is_second_q && rows_q == rows;

  always_ff @(posedge clk_i) begin
    if (is_second_q ? out_read_ready_i : source_read_ready_i) must_read_q <= 1'b0;
    if (out_write_ready_i) must_write_q <= 1'b0;
    if (ends_row) rows_q <= rows_q + 1;
    if (ends_row && !is_second_q && width_i % Lanes != 0 && source_i >> width_i % Lanes * Bits != '0) is_padded_q <= 1'b0;
    if (!is_second_q && rows_q == rows && out_written_i) begin
      {is_second_q, must_read_q, must_write_q} <= '1;
      rows_q <= '0;
    end
    if (rst_i) begin
      {must_read_q, must_write_q, is_padded_q} <= '1;
      {is_second_q, rows_q} <= '0;
    end
  end
endmodule
