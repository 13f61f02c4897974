// Cuts a slice of a matrix product into chunks. A chunk is one tile of C, and up to Depth values of k. The
// chunks of a tile come together, in the order of k.
//
// Ports:
//   first_i, last_i                   The slice's rows of C.
//   valid_o, ready_i                  The handshake for one chunk.
//   a_offset_o, b_offset_o            The chunk's first element in A and in B.
//   c_offset_o                        The tile's first element in C.
//   rows_o, columns_o, depth_o        The chunk's size.
//   is_first_o, is_last_o             The chunk starts or ends its tile.
//   done_o                            The last chunk has been taken.
//
// Timing: the next chunk is valid three cycles after a handshake.
module gemm_chunks #(
    parameter int TileRows = 32,
    parameter int TileColumns = 16,
    parameter int Depth = 1
) (
    input  logic        clk_i,
    input  logic        rst_i,
    input  logic [31:0] first_i,
    input  logic [31:0] last_i,
    input  logic [31:0] n_i,
    input  logic [31:0] k_i,
    output logic        valid_o,
    input  logic        ready_i,
    output logic [31:0] a_offset_o,
    output logic [31:0] b_offset_o,
    output logic [31:0] c_offset_o,
    output logic [ 8:0] rows_o,
    output logic [ 8:0] columns_o,
    output logic [ 4:0] depth_o,
    output logic        is_first_o,
    output logic        is_last_o,
    output logic        done_o
);
  typedef enum logic [2:0] {Start, Compare, Measure, Offer, NextTile, NextRows, Done} state_e;

  state_e state_q;
  // Where the slice starts in A and in C, and the step in each from one row of tiles to the next.
  logic [31:0] a_start, c_start, a_step, c_step;
  logic [3:0] has_product;
  // Where the current row of tiles starts in A and in C, and the current tile's first column.
  logic [31:0] a_rows_q, c_rows_q, column_q;
  // What is left in each direction, counting the current chunk.
  logic [31:0] rows_left_q, columns_left_q, depth_left_q;
  logic ends_rows_q, ends_columns_q;

  serial_multiplier a_starts (.clk_i, .rst_i, .a_i(first_i), .b_i(k_i), .product_o(a_start), .done_o(has_product[0]));
  serial_multiplier c_starts (.clk_i, .rst_i, .a_i(first_i), .b_i(n_i), .product_o(c_start), .done_o(has_product[1]));
  serial_multiplier a_steps (.clk_i, .rst_i, .a_i(TileRows), .b_i(k_i), .product_o(a_step), .done_o(has_product[2]));
  serial_multiplier c_steps (.clk_i, .rst_i, .a_i(TileRows), .b_i(n_i), .product_o(c_step), .done_o(has_product[3]));

  assign valid_o = state_q == Offer;
  assign done_o = state_q == Done;

  always_ff @(posedge clk_i) begin
    case (state_q)
      Start: begin
        a_rows_q <= a_start;
        c_rows_q <= c_start;
        rows_left_q <= last_i - first_i + 32'd1;
        column_q <= '0;
        columns_left_q <= n_i;
        if (has_product == '1) state_q <= NextTile;
      end
      NextTile: begin
        a_offset_o <= a_rows_q;
        b_offset_o <= column_q;
        c_offset_o <= c_rows_q + column_q;
        depth_left_q <= k_i;
        is_first_o <= 1'b1;
        state_q <= Compare;
      end
      Compare: begin
        ends_rows_q <= rows_left_q <= TileRows;
        ends_columns_q <= columns_left_q <= TileColumns;
        is_last_o <= depth_left_q <= Depth;
        state_q <= Measure;
      end
      Measure: begin
        rows_o <= ends_rows_q ? rows_left_q[8:0] : 9'(TileRows);
        columns_o <= ends_columns_q ? columns_left_q[8:0] : 9'(TileColumns);
        depth_o <= is_last_o ? depth_left_q[4:0] : 5'(Depth);
        state_q <= Offer;
      end
      Offer:
      if (ready_i) begin
        a_offset_o <= a_offset_o + Depth;
        b_offset_o <= b_offset_o + (n_i << $clog2(Depth));
        depth_left_q <= depth_left_q - Depth;
        is_first_o <= 1'b0;
        if (is_last_o) begin
          column_q <= column_q + TileColumns;
          columns_left_q <= columns_left_q - TileColumns;
        end
        state_q <= !is_last_o ? Compare : !ends_columns_q ? NextTile : !ends_rows_q ? NextRows : Done;
      end
      NextRows: begin
        a_rows_q <= a_rows_q + a_step;
        c_rows_q <= c_rows_q + c_step;
        rows_left_q <= rows_left_q - TileRows;
        column_q <= '0;
        columns_left_q <= n_i;
        state_q <= NextTile;
      end
      default: ;
    endcase
    if (rst_i) state_q <= Start;
  end
endmodule
