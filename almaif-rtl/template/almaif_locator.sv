// Finds the column and the row of an item in a picture, by long division.
//
// Timing: item_i and width_i must be stable from the cycle before run_i rises. done_o rises 32 cycles later,
// and stays high until run_i falls.
module almaif_locator (
    input  logic        clk_i,
    input  logic        run_i,
    input  logic [31:0] item_i,
    input  logic [31:0] width_i,
    output logic [31:0] column_o,
    output logic [31:0] row_o,
    output logic        done_o
);
  logic [5:0] steps_q;
  logic [32:0] difference;

  assign done_o = steps_q[5];
  assign difference = {column_o, row_o[31]} - {1'b0, width_i};

  // The item's bits leave row_o at the top, while those of the quotient enter it at the bottom.
  always_ff @(posedge clk_i) begin
    if (!run_i) begin
      steps_q  <= '0;
      column_o <= '0;
      row_o <= item_i;
    end else if (!done_o) begin
      steps_q <= steps_q + 1'b1;
      column_o <= difference[32] ? {column_o[30:0], row_o[31]} : difference[31:0];
      row_o <= {row_o[30:0], !difference[32]};
    end
  end
endmodule
