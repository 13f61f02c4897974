// A FIFO at the end of a pipeline that cannot stall. An entry is reserved when its work enters the pipeline.
//
// Ports:
//   has_room_o             An entry may be reserved in this cycle, or in one of the next two.
//   reserve_i              Reserves one entry.
//   in_valid_i, in_data_i  Fills the oldest reserved entry.
//   is_empty_o             Every entry that was reserved before this cycle has left.
//
// Timing: every output comes straight from a register, except is_empty_o. Depth is a power of two.
module credit_fifo #(
    parameter int Width = 8,
    parameter int Depth = 32
) (
    input  logic             clk_i,
    input  logic             rst_i,
    output logic             has_room_o,
    input  logic             reserve_i,
    input  logic             in_valid_i,
    input  logic [Width-1:0] in_data_i,
    output logic             out_valid_o,
    input  logic             out_ready_i,
    output logic [Width-1:0] out_data_o,
    output logic             is_empty_o
);
  localparam int Bits = $clog2(Depth) + 1;

  logic [Bits-1:0] reserved_q;
  logic [Width-1:0] data;
  logic valid, ready, unused_ready, has_left_q;

  almaif_fifo #(.Width(Width), .Depth(Depth)) fifo (
      .clk_i, .rst_i, .in_valid_i, .in_ready_o(unused_ready), .in_data_i,
      .out_valid_o(valid), .out_ready_i(ready), .out_data_o(data)
  );
  almaif_skid #(.Width(Width)) skid (
      .clk_i, .rst_i, .in_valid_i(valid), .in_ready_o(ready), .in_data_i(data),
      .out_valid_o, .out_ready_i, .out_data_o
  );

  assign is_empty_o = reserved_q == '0;

  always_ff @(posedge clk_i) begin
    has_left_q <= out_valid_o && out_ready_i && !rst_i;
    if (reserve_i != has_left_q) reserved_q <= reserved_q + (has_left_q ? '1 : Bits'(1));
    has_room_o <= reserved_q < Bits'(Depth - 4);
    if (rst_i) reserved_q <= '0;
  end
endmodule
