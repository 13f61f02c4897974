// almacl.fft.cf32: radix-2 Fourier transforms of a batch, by Stockham's method.
//
// The work is cut into blocks of up to 4096 points; see fft_blocks. It goes in phases. In each, the
// butterflies take one block through its stages, back and forth between two buffers. Meanwhile the third
// buffer is emptied of the block before, and filled with the block after.
//
// Timing: Lanes butterflies a cycle. A transform of more than 4096 points passes through memory twice.
module fft_datapath #(
    parameter int Lanes = 1,
    /* verilator lint_off UNUSEDPARAM */
    parameter int DataWidth = 64
    /* verilator lint_on UNUSEDPARAM */
) (
    input  logic               clk_i,
    input  logic               rst_i,
    input  logic [       31:0] first_i,
    input  logic [       31:0] last_i,
    input  logic [       31:0] width_i,
    input  logic [       31:0] inverse_i,
    input  logic [       31:0] stages_i,
    output logic               input_read_valid_o,
    input  logic               input_read_ready_i,
    output logic [       31:0] input_read_offset_o,
    output logic [       31:0] input_read_count_o,
    output logic [       31:0] input_read_rows_o,
    output logic [       31:0] input_read_stride_o,
    input  logic               input_valid_i,
    output logic               input_ready_o,
    input  logic [Lanes*32-1:0] input_i,
    output logic               output_read_valid_o,
    input  logic               output_read_ready_i,
    output logic [       31:0] output_read_offset_o,
    output logic [       31:0] output_read_count_o,
    output logic [       31:0] output_read_rows_o,
    output logic [       31:0] output_read_stride_o,
    input  logic               output_valid_i,
    output logic               output_ready_o,
    input  logic [Lanes*32-1:0] output_i,
    output logic               output_write_valid_o,
    input  logic               output_write_ready_i,
    output logic [       31:0] output_write_offset_o,
    output logic [       31:0] output_write_count_o,
    output logic [       31:0] output_write_rows_o,
    output logic [       31:0] output_write_stride_o,
    output logic               output_valid_o,
    input  logic               output_ready_i,
    output logic [Lanes*32-1:0] output_o,
    input  logic               output_written_i,
    output logic               done_o
);
  localparam int Word = Lanes * 64;
  // A block has up to 2^Bits pairs of words.
  localparam int Bits = $clog2(2048 / Lanes);

  // The block that is next, and those that are being loaded, computed and stored in this phase.
  logic [1:0] next_kind, load_kind_q, compute_kind_q, store_kind_q;
  logic [31:0] next_offset, next_result, load_result_q, compute_result_q;
  logic [13:0] next_size, load_size_q, compute_size_q, store_size_q;
  logic [7:0] next_column, load_column_q, compute_column_q;
  logic has_next, has_no_more, advances_q, starts_q, is_running_q, has_computed, has_moved, has_stored;
  // A second pass must not read before memory has the results of the first.
  logic awaits_memory_q;
  // The rows of a transform that is laid out in 256 columns.
  logic [31:0] rows;
  logic [1:0] moved_buffer_q, first_buffer_q, second_buffer_q;
  logic ends_in_second, unused_bits;

  logic load, read_from_second, write, write_to_second;
  logic [Bits:0] moved_address;
  logic [2*Bits-1:0] read_addresses, write_addresses;
  logic read_is_swapped, write_is_swapped;
  logic [Word-1:0] loaded, stored;
  logic [2*Word-1:0] operands, results;

  fft_blocks blocks (
      .clk_i, .rst_i, .first_i, .last_i, .points_i(width_i), .valid_o(has_next), .ready_i(advances_q),
      .kind_o(next_kind),
      .offset_o(next_offset), .result_offset_o(next_result), .size_o(next_size), .column_o(next_column),
      .done_o(has_no_more)
  );
  fft_stages #(.Lanes(Lanes), .Bits(Bits)) stages (
      .clk_i, .rst_i, .stages_i(stages_i[4:0]), .is_inverse_i(inverse_i[0]), .start_i(starts_q),
      .kind_i(compute_kind_q),
      .size_i(compute_size_q), .column_i(compute_column_q), .done_o(has_computed), .ends_in_second_o(ends_in_second),
      .read_from_second_o(read_from_second), .read_addresses_o(read_addresses), .read_is_swapped_o(read_is_swapped),
      .operands_i(operands), .write_o(write), .write_to_second_o(write_to_second), .write_addresses_o(write_addresses),
      .write_is_swapped_o(write_is_swapped), .results_o(results)
  );
  fft_buffers #(.Word(Word), .Bits(Bits)) buffers (
      .clk_i, .moved_buffer_i(moved_buffer_q), .load_i(load), .moved_address_i(moved_address), .loaded_i(loaded),
      .stored_o(stored), .read_buffer_i(read_from_second ? second_buffer_q : first_buffer_q),
      .read_addresses_i(read_addresses), .read_is_swapped_i(read_is_swapped), .operands_o(operands), .write_i(write),
      .write_buffer_i(write_to_second ? second_buffer_q : first_buffer_q), .write_addresses_i(write_addresses),
      .write_is_swapped_i(write_is_swapped), .results_i(results)
  );
  fft_mover #(.Lanes(Lanes), .Bits(Bits)) mover (
      .clk_i, .rst_i, .start_i(starts_q), .store_size_i(store_size_q[13-:Bits+3]),
      .load_size_i(load_size_q[13-:Bits+3]),
      .has_stored_o(has_stored), .done_o(has_moved), .in_valid_i(input_valid_i || output_valid_i),
      .in_ready_o(input_ready_o),
      .in_data_i(input_valid_i ? input_i : output_i), .out_valid_o(output_valid_o), .out_ready_i(output_ready_i),
      .out_data_o(output_o), .load_o(load),
      .address_o(moved_address), .loaded_o(loaded), .stored_i(stored)
  );

  assign rows = width_i >> 8;
  assign output_ready_o = input_ready_o;
  assign input_read_count_o = load_kind_q == fft_pkg::Whole ? 32'(load_size_q) : 32;
  assign input_read_rows_o = load_kind_q == fft_pkg::Whole ? 1 : 256;
  assign input_read_stride_o = rows << 1;
  assign output_read_offset_o = input_read_offset_o;
  assign {output_read_count_o, output_read_rows_o, output_read_stride_o} = {32'd32, rows, 32'd512};
  assign output_write_count_o = store_kind_q == fft_pkg::SecondPass ? 32 : 32'(store_size_q);
  assign output_write_rows_o = store_kind_q == fft_pkg::SecondPass ? rows : 1;
  assign output_write_stride_o = 512;
  assign unused_bits = ^{inverse_i, stages_i};

  always_ff @(posedge clk_i) begin
    advances_q <= has_next && !is_running_q && !advances_q;
    starts_q <= advances_q;
    if (has_computed && has_moved && !starts_q) is_running_q <= 1'b0;
    if (advances_q) begin
      is_running_q <= 1'b1;
      {load_kind_q, compute_kind_q, store_kind_q} <= {next_kind, load_kind_q, compute_kind_q};
      {load_size_q, compute_size_q, store_size_q} <= {next_size, load_size_q, compute_size_q};
      {load_result_q, compute_result_q, output_write_offset_o} <= {next_result, load_result_q, compute_result_q};
      {load_column_q, compute_column_q} <= {next_column, load_column_q};
      input_read_offset_o <= next_offset;
      first_buffer_q <= moved_buffer_q;
      {moved_buffer_q, second_buffer_q} <= ends_in_second
          ? {second_buffer_q, first_buffer_q} : {first_buffer_q, second_buffer_q};
    end

    if (input_read_ready_i) input_read_valid_o <= 1'b0;
    if (output_read_ready_i) output_read_valid_o <= 1'b0;
    if (output_write_ready_i) output_write_valid_o <= 1'b0;
    if (starts_q) begin
      input_read_valid_o <= load_kind_q == fft_pkg::Whole || load_kind_q == fft_pkg::FirstPass;
      awaits_memory_q <= load_kind_q == fft_pkg::SecondPass;
      output_write_valid_o <= store_kind_q != fft_pkg::Nothing;
    end else if (awaits_memory_q && has_stored && output_written_i) begin
      {awaits_memory_q, output_read_valid_o} <= 2'b01;
    end

    done_o <= has_no_more && !is_running_q;
    if (rst_i) begin
      {advances_q, starts_q, is_running_q, awaits_memory_q, done_o} <= '0;
      {input_read_valid_o, output_read_valid_o, output_write_valid_o} <= '0;
      {load_kind_q, compute_kind_q} <= {2{fft_pkg::Nothing}};
      {load_size_q, compute_size_q} <= '0;
      {moved_buffer_q, first_buffer_q, second_buffer_q} <= {2'd0, 2'd1, 2'd2};
    end
  end
endmodule
