// Gives a DMA engine the range of memory that holds a stream's items first_i to last_i, and counts the stream's
// words as they pass.
//
// Parameters:
//   ItemBytes  The size of an item.
//   Lanes, WordBytes  A group of Lanes items moves as one or more aligned words of this size.
//
// Ports:
//   start_i          While it is low, the module returns to its first state. When it rises, the range is offered.
//   valid_o to last_o  The engine's request.
//   step_i           Advances to the next word.
//   position_o       The number of the current word within its beat. ends_beat_o says that it is the last.
//
// Timing: base_i, first_i and last_i must be stable from two cycles before start_i rises.
module almaif_stream_range #(
    parameter int DataWidth = 64,
    parameter int Lanes = 2,
    parameter int ItemBytes = 4,
    parameter int WordBytes = 8
) (
    input  logic                                clk_i,
    input  logic                                start_i,
    input  logic [almaif_pkg::AddressWidth-1:0] base_i,
    input  logic [                        31:0] first_i,
    input  logic [                        31:0] last_i,
    output logic                                valid_o,
    input  logic                                ready_i,
    output logic [almaif_pkg::AddressWidth-1:0] first_o,
    output logic [almaif_pkg::AddressWidth-1:0] last_o,
    input  logic                                step_i,
    output logic [                         5:0] position_o,
    output logic                                ends_beat_o
);
  localparam int AddressWidth = almaif_pkg::AddressWidth;
  localparam logic [5:0] LastPosition = 6'(DataWidth / 8 / WordBytes - 1);

  logic [AddressWidth-1:0] first_byte, last_byte;
  logic [5:0] position;
  logic is_started_q;

  almaif_scale #(.Bits(AddressWidth), .Factor(ItemBytes)) first (.clk_i, .value_i(first_i), .result_o(first_byte));
  // Any byte of the last item will do, if it is in the same word as that item's last byte.
  almaif_scale #(.Bits(AddressWidth), .Factor(ItemBytes), .Addend(ItemBytes - WordBytes / Lanes)) last (
      .clk_i, .value_i(last_i), .result_o(last_byte)
  );

  assign position = (is_started_q ? position_o + 1'b1 : first_o[5:0] >> $clog2(WordBytes)) & LastPosition;

  always_ff @(posedge clk_i) begin
    first_o <= base_i + first_byte;
    last_o <= base_i + last_byte;
    is_started_q <= start_i;
    valid_o <= start_i && (!is_started_q || (valid_o && !ready_i));
    if (step_i || !is_started_q) begin
      position_o  <= position;
      ends_beat_o <= position == LastPosition;
    end
  end
endmodule
