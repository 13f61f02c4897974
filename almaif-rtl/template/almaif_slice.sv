// Works out which items a slice must read, and where they lie in the groups of Lanes items that the datapath
// gets.
//
// Parameters:
//   IsElementWise  Item n is in the lane n + shift_i, modulo Lanes. That lets a launch with a global offset use
//                  aligned groups. Otherwise item n is in the lane n, and reading starts at a whole group.
//   Before*, After*  The halo: how many rows and items around the slice must be read too. A row counts as
//                  launch_width + 1 items.
//
// Ports:
//   launch_*              See almaif_launcher.
//   start_o, read_last_o  The first and the last item to read.
//   *_offset_o            The slice's first and last item, and the last item to read, counted from lane 0 of the
//                         first group.
//
// Timing: the outputs follow the slice within four cycles, and the launch's size within five.
module almaif_slice #(
    parameter int Lanes = 1,
    parameter logic IsElementWise = 1'b0,
    parameter int BeforeRows = 0,
    parameter int BeforeItems = 0,
    parameter int AfterRows = 0,
    parameter int AfterItems = 0
) (
    input  logic        clk_i,
    // Which of these it needs depends on the parameters.
    // verilator lint_off UNUSEDSIGNAL
    input  logic [31:0] launch_width,
    input  logic [31:0] launch_items,
    input  logic [ 5:0] shift_i,
    // verilator lint_on UNUSEDSIGNAL
    input  logic [31:0] launch_first,
    input  logic [31:0] launch_last,
    output logic [31:0] start_o,
    output logic [31:0] read_last_o,
    output logic [32:0] first_offset_o,
    output logic [32:0] last_offset_o,
    output logic [32:0] read_last_offset_o
);
  localparam logic [31:0] LaneMask = Lanes - 1;

  // The number of the item in lane 0 of the first group. It may be negative.
  logic [32:0] origin;

  if (IsElementWise) begin : g_shifted
    assign start_o = launch_first;
    always_ff @(posedge clk_i) begin
      first_offset_o <= {27'b0, (launch_first[5:0] + shift_i) & LaneMask[5:0]};
      origin <= 33'(launch_first) - first_offset_o;
    end
  end else if (BeforeRows + BeforeItems == 0) begin : g_aligned
    assign start_o = launch_first & ~LaneMask;
    assign origin = 33'(start_o);
    assign first_offset_o = {1'b0, launch_first & LaneMask};
  end else begin : g_before
    logic [31:0] halo;
    logic [32:0] start_q;

    almaif_scale #(.Factor(BeforeRows), .Addend(BeforeRows + BeforeItems)) rows (
        .clk_i, .value_i(launch_width), .result_o(halo)
    );
    assign origin = 33'(start_o);
    always_ff @(posedge clk_i) begin
      start_q <= 33'(launch_first) - 33'(halo);
      start_o <= start_q[32] ? '0 : start_q[31:0] & ~LaneMask;
      first_offset_o <= 33'(launch_first) - origin;
    end
  end

  always_ff @(posedge clk_i) last_offset_o <= 33'(launch_last) - origin;

  if (AfterRows + AfterItems == 0) begin : g_no_after
    assign read_last_o = launch_last;
    assign read_last_offset_o = last_offset_o;
  end else begin : g_after
    logic [31:0] halo, last_item_q;
    logic [32:0] read_last_q;
    logic is_past_end_q;

    almaif_scale #(.Factor(AfterRows), .Addend(AfterRows + AfterItems)) rows (
        .clk_i, .value_i(launch_width), .result_o(halo)
    );
    always_ff @(posedge clk_i) begin
      last_item_q <= launch_items - 1'b1;
      read_last_q <= 33'(launch_last) + 33'(halo);
      is_past_end_q <= read_last_q >= 33'(launch_items);
      read_last_o <= is_past_end_q ? last_item_q : read_last_q[31:0];
      read_last_offset_o <= 33'(read_last_o) - origin;
    end
  end
endmodule
