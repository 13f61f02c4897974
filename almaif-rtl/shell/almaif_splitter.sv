// Takes bursts apart into beats, which go to the channels in turn, and says from which channel each
// response is due.
module almaif_splitter #(
    parameter int DataWidth = 64,
    parameter int Channels = 2,
    parameter int Bits = $clog2(Channels)
) (
    input  logic                                clk_i,
    input  logic                                rst_i,
    input  logic                                burst_valid_i,
    output logic                                burst_ready_o,
    input  logic [almaif_pkg::AddressWidth-1:0] burst_address_i,
    input  logic [                         7:0] burst_length_i,
    output logic                                beat_valid_o,
    input  logic                                beat_sent_i,
    output logic [                    Bits-1:0] beat_channel_o,
    // Within its channel.
    output logic [almaif_pkg::AddressWidth-1:0] beat_address_o,
    output logic                                due_valid_o,
    input  logic                                due_came_i,
    output logic [                    Bits-1:0] due_channel_o,
    output logic                                due_is_last_o
);
  localparam int ByteBits = $clog2(DataWidth / 8);
  localparam int BeatBits = almaif_pkg::AddressWidth - ByteBits;

  logic [BeatBits-1:0] beat_q, first_beat;
  logic [7:0] left_q, came_q, due_length;
  logic [Bits-1:0] due_first;
  logic has_room, begins;

  almaif_fifo #(.Width(Bits + 8), .Depth(32)) bursts (
      .clk_i, .rst_i, .in_valid_i(begins), .in_ready_o(has_room),
      .in_data_i({first_beat[Bits-1:0], burst_length_i}),
      .out_valid_o(due_valid_o), .out_ready_i(due_came_i && due_is_last_o),
      .out_data_o({due_first, due_length})
  );

  assign first_beat = BeatBits'(burst_address_i >> ByteBits);
  assign burst_ready_o = has_room && (!beat_valid_o || (beat_sent_i && left_q == '0));
  assign begins = burst_valid_i && burst_ready_o;
  assign beat_channel_o = beat_q[Bits-1:0];
  assign beat_address_o = {beat_q >> Bits, ByteBits'(0)};
  assign due_channel_o = due_first + came_q[Bits-1:0];
  assign due_is_last_o = came_q == due_length;

  always_ff @(posedge clk_i) begin
    if (begins) begin
      {beat_valid_o, beat_q, left_q} <= {1'b1, first_beat, burst_length_i};
    end else if (beat_sent_i) begin
      beat_valid_o <= left_q != '0;
      beat_q <= beat_q + 1'b1;
      left_q <= left_q - 1'b1;
    end
    if (due_came_i) came_q <= due_is_last_o ? '0 : came_q + 1'b1;
    if (rst_i) {beat_valid_o, came_q} <= '0;
  end
endmodule
