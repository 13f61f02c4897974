// Gives each pixel of a picture its 3x3 neighbourhood, for any width up to MaxWidth. A neighbour that lies
// outside the picture is replaced by the nearest pixel inside it.
//
// A kernel's manifest must ask for one row in `before` and one in `after` for each window that its pixels
// pass through.
//
// Ports:
//   width_i, height_i  The picture's size.
//   column_i, row_i    The position of the first pixel. These four come from the datapath's own ports.
//   pixels_i           A group of Lanes pixels of Bits bits each, with in_valid_i and in_ready_o.
//   windows_o          Nine pixels for each lane, row by row from the upper left, with out_valid_o and
//                      out_ready_i. Lane 0's upper left neighbour is in the lowest bits.
//   is_outermost_o     One bit for each lane whose pixel lies on the picture's border.
//
// Timing: it takes width_i / Lanes + 5 groups before its first output. After that, each input group
// produces one output group in the same cycle.
module almaif_window #(
    parameter int Lanes = 4,
    parameter int Bits = 8,
    parameter int MaxWidth = 64
) (
    input  logic                    clk_i,
    input  logic                    rst_i,
    input  logic [            31:0] width_i,
    input  logic [            31:0] height_i,
    input  logic [            31:0] column_i,
    input  logic [            31:0] row_i,
    input  logic                    in_valid_i,
    output logic                    in_ready_o,
    input  logic [  Lanes*Bits-1:0] pixels_i,
    output logic                    out_valid_o,
    input  logic                    out_ready_i,
    output logic [Lanes*9*Bits-1:0] windows_o,
    output logic [       Lanes-1:0] is_outermost_o
);
  localparam int Width = Lanes * Bits;
  localparam int CountBits = $clog2(MaxWidth / Lanes + 6);
  localparam int LaneBits = $clog2(Lanes + 1);

  // The picture arrives as one long stream, so the middle and upper rows are the lower row delayed by one
  // and two widths. Each row's taps are a group, shifted one pixel ahead to include the right-hand
  // neighbour, and the last two pixels of the group before it.
  logic [Width-1:0] lower, middle, upper, lower_q, lower_aligned_q, middle_aligned_q;
  logic [Width+2*Bits-1:0] lower_taps_q, middle_taps_q, upper_taps_q;
  logic [31:0] row, rows_below_q, unused_column;
  logic [Lanes:0] early_starts, early_starts_q, starts_q;
  logic step, cursor_valid, cursor_ready, cursor_step, is_first_row_q;

  // The lower right neighbour is width / Lanes + 1 groups ahead, and then passes through four registers. The
  // cursor starts two groups before the output, since its results pass through two registers.
  almaif_lookahead #(.Bits(CountBits)) until_cursor (
      .groups_i(CountBits'(width_i / Lanes + 3)), .step_o(step), .out_valid_o(cursor_valid),
      .out_ready_i(cursor_ready), .*
  );
  almaif_lookahead #(.Bits(2)) until_output (
      .groups_i(2'd2), .step_o(cursor_step), .in_valid_i(cursor_valid), .in_ready_o(cursor_ready), .*
  );
  almaif_item_delay #(.Lanes(Lanes), .Bits(Bits), .Most(Lanes - 1)) to_lower (
      .clk_i, .rst_i, .items_i(~width_i % Lanes), .step_i(step), .data_i(pixels_i), .data_o(lower)
  );
  almaif_item_delay #(.Lanes(Lanes), .Bits(Bits), .Most(MaxWidth)) to_middle (
      .clk_i, .rst_i, .items_i(width_i), .step_i(step), .data_i(lower), .data_o(middle)
  );
  almaif_item_delay #(.Lanes(Lanes), .Bits(Bits), .Most(MaxWidth)) to_upper (
      .clk_i, .rst_i, .items_i(width_i), .step_i(step), .data_i(middle), .data_o(upper)
  );
  almaif_cursor #(.Lanes(Lanes)) cursor (
      .step_i(cursor_step), .column_o(unused_column), .row_o(row), .starts_o(early_starts), .*
  );

  always_ff @(posedge clk_i) begin
    if (step) begin
      lower_q <= lower;
      lower_aligned_q <= lower_q;
      middle_aligned_q <= middle;
      lower_taps_q <= {lower_aligned_q, lower_taps_q[Width+:2*Bits]};
      middle_taps_q <= {middle_aligned_q, middle_taps_q[Width+:2*Bits]};
      upper_taps_q <= {upper, upper_taps_q[Width+:2*Bits]};
      rows_below_q <= height_i + ~row;
      is_first_row_q <= row == '0;
      {starts_q, early_starts_q} <= {early_starts_q, early_starts};
    end
  end

  // Replaces the left or right tap of a row by its centre, at the edges of the picture.
  function automatic logic [3*Bits-1:0] clamp(input logic [3*Bits-1:0] taps, input logic is_left,
                                              input logic is_right);
    clamp = taps;
    if (is_left) clamp[0+:Bits] = taps[Bits+:Bits];
    if (is_right) clamp[2*Bits+:Bits] = taps[Bits+:Bits];
  endfunction

  for (genvar lane = 0; lane < Lanes; lane++) begin : g_lane
    logic [LaneBits-1:0] rows_down;
    logic [3*Bits-1:0] centre;
    logic is_top_q, is_bottom_q;

    // Counting downwards gives each lane a tree of its own. Lanes that shared their sums would form one long chain.
    always_comb begin
      rows_down = '0;
      for (int i = lane; i > 0; i--) rows_down = rows_down + LaneBits'(early_starts_q[i]);
    end
    always_ff @(posedge clk_i) begin
      if (step) begin
        is_top_q <= is_first_row_q && early_starts_q[lane:0] >> 1 == '0;
        is_bottom_q <= rows_below_q == 32'(rows_down);
      end
    end
    assign centre = middle_taps_q[lane*Bits+:3*Bits];
    assign windows_o[lane*9*Bits+:9*Bits] = {
      clamp(is_bottom_q ? centre : lower_taps_q[lane*Bits+:3*Bits], starts_q[lane], starts_q[lane+1]),
      clamp(centre, starts_q[lane], starts_q[lane+1]),
      clamp(is_top_q ? centre : upper_taps_q[lane*Bits+:3*Bits], starts_q[lane], starts_q[lane+1])
    };
    assign is_outermost_o[lane] = is_top_q || is_bottom_q || starts_q[lane] || starts_q[lane+1];
  end
endmodule
