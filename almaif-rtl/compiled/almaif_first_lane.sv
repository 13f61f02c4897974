// Gives the value of the first lane in a mask, or that of the last lane if the mask is empty.
module almaif_first_lane #(
    parameter int Lanes = 4,
    parameter int Width = 32
) (
    // verilator lint_off UNUSEDSIGNAL
    input  logic [      Lanes-1:0] mask_i,
    // verilator lint_on UNUSEDSIGNAL
    input  logic [Lanes*Width-1:0] values_i,
    output logic [      Width-1:0] value_o
);
  always_comb begin
    value_o = values_i[(Lanes-1)*Width+:Width];
    for (int lane = Lanes - 2; lane >= 0; lane--) if (mask_i[lane]) value_o = values_i[lane*Width+:Width];
  end
endmodule
