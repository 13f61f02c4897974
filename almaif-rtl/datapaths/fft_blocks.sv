// Cuts a slice of an FFT's batch into blocks of up to 4096 points. These are the kinds of block:
//
//   Whole       One or more whole transforms.
//   FirstPass   Part of a larger transform, whose input is seen as 256 rows. The block is 16 columns of those,
//               and goes through the first 8 stages. Its results lie together in the output.
//   SecondPass  The output is then seen as rows of 256 points. The block is 16 columns of those, goes through
//               the remaining stages, and returns to the same place.
//   Nothing     Lets the blocks before it be computed and stored. One comes between the passes, and two at the end.
//
// Ports:
//   valid_o, ready_i           The handshake for one block.
//   offset_o, result_offset_o  Its first float where it is read, and where it is written.
//   size_o                     Its floats.
//   column_o                   The first column of a second pass.
//   done_o                     The last block has been taken.
module fft_blocks (
    input  logic        clk_i,
    input  logic        rst_i,
    input  logic [31:0] first_i,
    input  logic [31:0] last_i,
    input  logic [31:0] points_i,
    output logic        valid_o,
    input  logic        ready_i,
    output logic [ 1:0] kind_o,
    output logic [31:0] offset_o,
    output logic [31:0] result_offset_o,
    output logic [13:0] size_o,
    output logic [ 7:0] column_o,
    output logic        done_o
);
  typedef enum logic [2:0] {Start, Begin, Wholes, First, Between, Second, Flush, LastFlush} state_e;

  state_e state_q;
  logic [31:0] transforms_q, start, total;
  logic [1:0] has_product;
  // The first float of the current block or large transform, and the floats from there on.
  logic [31:0] base_q, left_q;
  logic [8:0] column_q, rows;
  logic is_large_q, has_work_q, is_short_q, ends_first_q, ends_second_q, compares_q, measures_q, was_taken_q;

  serial_multiplier starts (
      .clk_i, .rst_i, .a_i(first_i), .b_i(points_i << 1), .product_o(start), .done_o(has_product[0])
  );
  serial_multiplier totals (
      .clk_i, .rst_i, .a_i(transforms_q), .b_i(points_i << 1), .product_o(total), .done_o(has_product[1])
  );

  assign rows = points_i[16:8];
  assign column_o = column_q[7:0];

  always_ff @(posedge clk_i) begin
    transforms_q <= last_i - first_i + 32'd1;
    is_large_q <= points_i[16:13] != '0;
    has_work_q <= left_q != '0;
    is_short_q <= left_q[31:13] == '0;
    ends_first_q <= column_q + 9'd16 == rows;
    ends_second_q <= column_q == 9'd240;

    if (measures_q) begin
      offset_o <= base_q + 32'({column_q, 1'b0});
      result_offset_o <= base_q + (state_q == First ? 32'({column_q, 9'b0}) : 32'({column_q, 1'b0}));
      case (state_q)
        Wholes: {kind_o, size_o} <= {fft_pkg::Whole, is_short_q ? 14'(left_q[12:0]) : 14'd8192};
        First: {kind_o, size_o} <= {fft_pkg::FirstPass, 14'd8192};
        Second: {kind_o, size_o} <= {fft_pkg::SecondPass, rows, 5'b0};
        default: {kind_o, size_o} <= {fft_pkg::Nothing, 14'd0};
      endcase
    end

    was_taken_q <= valid_o && ready_i;
    compares_q <= (was_taken_q && state_q != LastFlush) || (state_q == Start && has_product == '1);
    // Begin lasts until has_work_q is up to date, and then chooses the next state.
    measures_q <= compares_q || (measures_q && state_q == Begin);
    valid_o <= (measures_q && state_q != Begin) || (valid_o && !ready_i);
    case (state_q)
      Start: begin
        {base_q, left_q, column_q} <= {start, total, 9'd0};
        if (has_product == '1) state_q <= Begin;
      end
      Begin: if (measures_q) state_q <= !has_work_q ? Flush : is_large_q ? First : Wholes;
      Wholes:
      if (was_taken_q) begin
        base_q <= base_q + 32'd8192;
        left_q <= is_short_q ? '0 : left_q - 32'd8192;
        state_q <= Begin;
      end
      First:
      if (was_taken_q) begin
        column_q <= ends_first_q ? '0 : column_q + 9'd16;
        if (ends_first_q) state_q <= Between;
      end
      Between: if (was_taken_q) state_q <= Second;
      Second:
      if (was_taken_q) begin
        column_q <= ends_second_q ? '0 : column_q + 9'd16;
        if (ends_second_q) begin
          base_q <= base_q + (points_i << 1);
          left_q <= left_q - (points_i << 1);
          state_q <= Begin;
        end
      end
      Flush: if (was_taken_q) state_q <= LastFlush;
      default: if (was_taken_q) done_o <= 1'b1;
    endcase
    if (rst_i) begin
      state_q <= Start;
      {valid_o, was_taken_q, compares_q, measures_q, done_o} <= '0;
    end
  end
endmodule
