// Holds the parts of A and B for two chunks of a matrix product, one of which loads while the other is used.
//
// A chunk's rows are dealt out to the array's Rows rows in turn, and each round of those is a row group. Each
// word of a row of B is a column group.
//
// Ports:
//   load_i, rows_i, depth_i    Starts to load a chunk into the half load_half_i. All but load_i stay until
//                              is_loaded_o.
//   a_valid_i, a_i             One word for each row of the chunk, with its values of k.
//   b_valid_i, b_i, b_last_i   The words of the chunk's row of B for each k.
//   is_loaded_o                All have arrived. It falls in the cycle after load_i.
//   last_*_group_o             The last groups of the chunk that was loaded.
//   half_i, k_i, *_group_i     What to read. Three cycles later, a_o has an element for each of the array's
//                              rows, and b_o one for each of its columns.
module gemm_operands #(
    parameter int Lanes = 1,
    parameter int Rows  = 1
) (
    input  logic                clk_i,
    input  logic                rst_i,
    input  logic                load_i,
    input  logic                load_half_i,
    input  logic [         8:0] rows_i,
    input  logic [         4:0] depth_i,
    input  logic                a_valid_i,
    input  logic [Lanes*32-1:0] a_i,
    input  logic                b_valid_i,
    input  logic [Lanes*32-1:0] b_i,
    input  logic                b_last_i,
    output logic                is_loaded_o,
    output logic [         4:0] last_row_group_o,
    output logic [         3:0] last_column_group_o,
    input  logic                half_i,
    input  logic [         3:0] k_i,
    input  logic [         4:0] row_group_i,
    input  logic [         3:0] column_group_i,
    output logic [ Rows*32-1:0] a_o,
    output logic [Lanes*32-1:0] b_o
);
  localparam int DepthBits = Lanes > 1 ? $clog2(Lanes) : 1;

  // Where the next word of A goes, with one bit set for the array's row, and where the next word of B goes.
  logic [Rows-1:0] row_q;
  logic [4:0] row_group_q;
  logic [DepthBits-1:0] k_q;
  logic [3:0] column_group_q;
  logic is_last_a_row, is_last_b_row, has_a_q, has_b_q;
  logic [3:0] read_k;
  logic [Lanes*32-1:0] b_word;

  loop_counter #(.Bits(9)) a_rows (
      .clk_i, .start_i(load_i), .count_i(rows_i), .step_i(a_valid_i), .is_last_o(is_last_a_row)
  );
  loop_counter #(.Bits(5)) b_rows (
      .clk_i, .start_i(load_i), .count_i(depth_i), .step_i(b_valid_i && b_last_i), .is_last_o(is_last_b_row)
  );

  assign is_loaded_o = has_a_q && has_b_q;

  always_ff @(posedge clk_i) begin
    if (a_valid_i) begin
      row_q <= row_q << 1 | Rows'(row_q[Rows-1]);
      row_group_q <= row_group_q + 5'(row_q[Rows-1]);
      last_row_group_o <= row_group_q;
      has_a_q <= is_last_a_row;
    end
    if (b_valid_i) begin
      column_group_q <= b_last_i ? '0 : column_group_q + 1'b1;
      k_q <= k_q + DepthBits'(b_last_i);
      last_column_group_o <= column_group_q;
      has_b_q <= b_last_i && is_last_b_row;
    end
    if (load_i || rst_i) begin
      row_q <= Rows'(1);
      {row_group_q, k_q, column_group_q, has_a_q, has_b_q} <= '0;
    end
  end

  almaif_delay #(.Width(4), .Stages(2)) ks (.clk_i, .step_i(1'b1), .data_i(k_i), .data_o(read_k));

  for (genvar row = 0; row < Rows; row++) begin : a_rams
    logic [Lanes*32-1:0] word;

    block_ram #(.Width(Lanes * 32), .Bits(6)) ram (
        .clk_i, .write_i(a_valid_i && row_q[row]), .write_address_i({load_half_i, row_group_q}), .data_i(a_i),
        .read_address_i({half_i, row_group_i}), .data_o(word)
    );
    always_ff @(posedge clk_i) a_o[row*32+:32] <= 32'(word >> {read_k & 4'(Lanes - 1), 5'b0});
  end

  block_ram #(.Width(Lanes * 32), .Bits(DepthBits + 5)) b_ram (
      .clk_i, .write_i(b_valid_i), .write_address_i({load_half_i, k_q, column_group_q}), .data_i(b_i),
      .read_address_i({half_i, k_i[DepthBits-1:0], column_group_i}), .data_o(b_word)
  );
  always_ff @(posedge clk_i) b_o <= b_word;
endmodule
