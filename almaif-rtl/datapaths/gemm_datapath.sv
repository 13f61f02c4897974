// pocl.sgemm.local.f32: C = A * B, for row-major matrices of any size.
//
// An array of Rows x Lanes multiply-adds holds one tile of C, of 32 * Rows rows and 16 * Lanes columns. For
// each k in turn, it makes one round over the slots that the tile uses, so every element is summed in the
// order of k. The operands for the next Lanes values of k load meanwhile. A finished tile is written out
// before the next one starts.
//
// Timing: Rows * Lanes multiply-adds a cycle, and one cycle for every Lanes elements of C.
module gemm_datapath #(
    parameter int Lanes = 1,
    /* verilator lint_off UNUSEDPARAM */
    parameter int DataWidth = 64
    /* verilator lint_on UNUSEDPARAM */
) (
    input  logic                clk_i,
    input  logic                rst_i,
    input  logic [        31:0] first_i,
    input  logic [        31:0] last_i,
    input  logic [        31:0] N_i,
    input  logic [        31:0] K_i,
    output logic                A_read_valid_o,
    input  logic                A_read_ready_i,
    output logic [        31:0] A_read_offset_o,
    output logic [        31:0] A_read_count_o,
    output logic [        31:0] A_read_rows_o,
    output logic [        31:0] A_read_stride_o,
    input  logic                A_valid_i,
    output logic                A_ready_o,
    input  logic [Lanes*32-1:0] A_i,
    output logic                B_read_valid_o,
    input  logic                B_read_ready_i,
    output logic [        31:0] B_read_offset_o,
    output logic [        31:0] B_read_count_o,
    output logic [        31:0] B_read_rows_o,
    output logic [        31:0] B_read_stride_o,
    input  logic                B_valid_i,
    output logic                B_ready_o,
    input  logic [Lanes*32-1:0] B_i,
    input  logic                B_last_i,
    output logic                C_write_valid_o,
    input  logic                C_write_ready_i,
    output logic [        31:0] C_write_offset_o,
    output logic [        31:0] C_write_count_o,
    output logic [        31:0] C_write_rows_o,
    output logic [        31:0] C_write_stride_o,
    output logic                C_valid_o,
    input  logic                C_ready_i,
    output logic [Lanes*32-1:0] C_o,
    output logic                done_o
);
  // Ten rows for 16 lanes. Eight would miss 110 multiply-adds a cycle at sizes just above a multiple of 16.
  localparam int Rows = (5 * Lanes + 7) / 8;
  // The cycles after which a slot can be used again, and so the least that a round takes.
  localparam int RoundCycles = almaif_float_pkg::FmaStages + 4;

  typedef enum logic [2:0] {Idle, Multiply, Pause, Settle, Drain} state_e;

  // The chunk that is loading.
  logic [31:0] c_offset;
  logic [8:0] rows, columns;
  logic [4:0] depth, last_row_group;
  logic [3:0] last_column_group;
  logic has_chunk, is_first, is_last, has_no_more, load_q, is_loading_q, is_loaded, take_q;
  // The chunk that is in the array, and the place that has been reached in it.
  state_e state_q;
  logic [4:0] last_row_group_q, row_group_q;
  logic [3:0] last_column_group_q, column_group_q, last_k_q, k_q;
  logic [Rows-1:0] row_q;
  // One bit is shifted in for each cycle of a round, so the top one is set in the last of RoundCycles.
  logic [RoundCycles-2:0] elapsed_q;
  logic half_q, is_first_q, is_last_q, ends_row, ends_slots, ends_round, is_last_row;
  logic [Rows*32-1:0] a;
  logic [Lanes*32-1:0] b, sums;
  logic has_room, drains, has_sums, is_empty;

  gemm_chunks #(.TileRows(32 * Rows), .TileColumns(16 * Lanes), .Depth(Lanes)) chunks (
      .clk_i, .rst_i, .first_i, .last_i, .n_i(N_i), .k_i(K_i), .valid_o(has_chunk), .ready_i(take_q),
      .a_offset_o(A_read_offset_o), .b_offset_o(B_read_offset_o), .c_offset_o(c_offset), .rows_o(rows),
      .columns_o(columns), .depth_o(depth), .is_first_o(is_first), .is_last_o(is_last), .done_o(has_no_more)
  );
  gemm_operands #(.Lanes(Lanes), .Rows(Rows)) operands (
      .clk_i, .rst_i, .load_i(load_q), .load_half_i(!half_q), .rows_i(rows), .depth_i(depth),
      .a_valid_i(A_valid_i), .a_i(A_i), .b_valid_i(B_valid_i), .b_i(B_i), .b_last_i(B_last_i),
      .is_loaded_o(is_loaded), .last_row_group_o(last_row_group), .last_column_group_o(last_column_group),
      .half_i(half_q), .k_i(k_q), .row_group_i(row_group_q), .column_group_i(column_group_q), .a_o(a), .b_o(b)
  );
  gemm_array #(.Lanes(Lanes), .Rows(Rows)) array (
      .clk_i, .rst_i, .slot_i({row_group_q, column_group_q}), .accumulate_i(state_q == Multiply),
      .is_first_i(is_first_q), .a_i(a), .b_i(b), .row_i(row_q), .sums_o(sums)
  );
  loop_counter #(.Bits(9)) drained_rows (
      .clk_i, .start_i(state_q == Settle), .count_i(C_write_rows_o[8:0]), .step_i(drains && ends_row),
      .is_last_o(is_last_row)
  );
  valid_delay #(.Stages(4)) drain_delay (.clk_i, .rst_i, .valid_i(drains), .valid_o(has_sums));
  credit_fifo #(.Width(Lanes * 32), .Depth(16)) results (
      .clk_i, .rst_i, .has_room_o(has_room), .reserve_i(drains), .in_valid_i(has_sums), .in_data_i(sums),
      .out_valid_o(C_valid_o), .out_ready_i(C_ready_i), .out_data_o(C_o), .is_empty_o(is_empty)
  );

  assign {A_read_count_o, A_read_rows_o, A_read_stride_o} = {32'(depth), 32'(rows), K_i};
  assign {B_read_count_o, B_read_rows_o, B_read_stride_o} = {32'(columns), 32'(depth), N_i};
  assign C_write_stride_o = N_i;
  // A chunk is requested only when there is room for it.
  assign {A_ready_o, B_ready_o} = '1;

  always_ff @(posedge clk_i) begin
    load_q <= has_chunk && !is_loading_q;
    if (has_chunk) is_loading_q <= !take_q;
    A_read_valid_o <= load_q || (A_read_valid_o && !A_read_ready_i);
    B_read_valid_o <= load_q || (B_read_valid_o && !B_read_ready_i);
    take_q <= state_q == Idle && is_loading_q && !load_q && is_loaded && !C_write_valid_o && !take_q;
    done_o <= has_no_more && state_q == Idle && is_empty;
    if (rst_i) {load_q, is_loading_q, A_read_valid_o, B_read_valid_o, take_q, done_o} <= '0;
  end

  assign ends_row = column_group_q == last_column_group_q;
  assign ends_slots = state_q == Multiply && ends_row && row_group_q == last_row_group_q;
  assign ends_round = (ends_slots || state_q == Pause) && elapsed_q[RoundCycles-2];
  assign drains = state_q == Drain && has_room;

  always_ff @(posedge clk_i) begin
    elapsed_q <= ends_round || state_q == Idle ? '0 : {elapsed_q[RoundCycles-3:0], 1'b1};
    if (C_write_ready_i) C_write_valid_o <= 1'b0;
    if (state_q == Multiply || drains) column_group_q <= ends_row ? '0 : column_group_q + 1'b1;
    case (state_q)
      Idle: begin
        {row_group_q, column_group_q, k_q} <= '0;
        row_q <= Rows'(1);
        if (take_q) begin
          {last_row_group_q, last_column_group_q} <= {last_row_group, last_column_group};
          last_k_q <= 4'(depth - 1'b1);
          {is_first_q, is_last_q} <= {is_first, is_last};
          {C_write_offset_o, C_write_count_o, C_write_rows_o} <= {c_offset, 32'(columns), 32'(rows)};
          C_write_valid_o <= is_last;
          half_q <= !half_q;
          state_q <= Multiply;
        end
      end
      Multiply, Pause: begin
        if (state_q == Multiply && ends_row) row_group_q <= ends_slots ? '0 : row_group_q + 1'b1;
        if (ends_round) begin
          k_q <= k_q + 1'b1;
          is_first_q <= 1'b0;
          state_q <= k_q != last_k_q ? Multiply : is_last_q ? Settle : Idle;
        end else if (ends_slots) begin
          state_q <= Pause;
        end
      end
      Settle: if (elapsed_q[RoundCycles-2]) state_q <= Drain;
      default:
      if (drains && ends_row) begin
        row_q <= row_q << 1 | Rows'(row_q[Rows-1]);
        row_group_q <= row_group_q + 5'(row_q[Rows-1]);
        if (is_last_row) state_q <= Idle;
      end
    endcase
    if (rst_i) begin
      state_q <= Idle;
      {C_write_valid_o, half_q} <= '0;
    end
  end
endmodule
