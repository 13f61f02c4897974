// Rotates Count elements towards element 0, and gives the first Kept of them. Count is a power of two.
// The largest distances come first, so that later levels need only the elements that can still be kept,
// and each level takes two bits of the amount, which fills a 6-input LUT.
module almaif_rotate #(
    parameter int Width = 32,
    parameter int Count = 16,
    parameter int Kept  = Count
) (
    // verilator lint_off UNUSEDSIGNAL
    input  logic [            5:0] amount_i,
    // verilator lint_on UNUSEDSIGNAL
    input  logic [Count*Width-1:0] data_i,
    output logic [ Kept*Width-1:0] data_o
);
  localparam int Bits = Count * Width;

  logic [Bits-1:0] by_16, by_4;
  // verilator lint_off UNUSEDSIGNAL
  logic [Bits-1:0] by_1;
  // verilator lint_on UNUSEDSIGNAL

  function automatic logic [Bits-1:0] level(input logic [Bits-1:0] data, input logic [1:0] choice,
                                            input int distance);
    if (distance >= Count || choice == 2'd0 || (choice == 2'd2 && 2 * distance >= Count)) level = data;
    else if (choice == 2'd1 || 2 * distance >= Count)
      level = data >> distance * Width | data << Bits - distance * Width;
    else if (choice == 2'd2) level = data >> 2 * distance * Width | data << Bits - 2 * distance * Width;
    else level = data >> 3 * distance * Width | data << Bits - 3 * distance * Width;
  endfunction

  assign by_16  = level(data_i, amount_i[5:4], 16);
  assign by_4   = level(by_16, amount_i[3:2], 4);
  assign by_1   = level(by_4, amount_i[1:0], 1);
  assign data_o = by_1[Kept*Width-1:0];
endmodule
