// Splits bursts into single beats for almaif_interleaver, and keeps track of the channel from which each
// beat's response must come.
//
// Ports:
//   burst_*     A burst, with a valid/ready handshake. As in AXI, its length is its beats less one.
//   beat_*      The next beat: its channel, and its address within that channel. beat_sent_i moves on.
//   response_*  The channel of the next response, and whether that response is the last of its burst.
//               response_received_i moves on.
//
// Timing: a burst's first beat is valid in the cycle after the burst is accepted, and there is no gap
// between bursts. A FIFO of 32 entries holds the bursts whose responses are outstanding.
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
    output logic [almaif_pkg::AddressWidth-1:0] beat_address_o,
    output logic                                response_expected_o,
    input  logic                                response_received_i,
    output logic [                    Bits-1:0] response_channel_o,
    output logic                                response_last_o
);
  localparam int ByteBits = $clog2(DataWidth / 8);
  localparam int BeatBits = almaif_pkg::AddressWidth - ByteBits;

  logic [BeatBits-1:0] beat_q, first_beat;
  logic [7:0] remaining_q, received_q, response_length;
  logic [Bits-1:0] first_response_channel;
  logic fifo_ready, burst_accepted;

  almaif_fifo #(.Width(Bits + 8), .Depth(32)) bursts (
      .clk_i, .rst_i, .in_valid_i(burst_accepted), .in_ready_o(fifo_ready),
      .in_data_i({first_beat[Bits-1:0], burst_length_i}),
      .out_valid_o(response_expected_o), .out_ready_i(response_received_i && response_last_o),
      .out_data_o({first_response_channel, response_length})
  );

  assign first_beat = BeatBits'(burst_address_i >> ByteBits);
  assign burst_ready_o = fifo_ready && (!beat_valid_o || (beat_sent_i && remaining_q == '0));
  assign burst_accepted = burst_valid_i && burst_ready_o;
  assign beat_channel_o = beat_q[Bits-1:0];
  assign beat_address_o = {beat_q >> Bits, ByteBits'(0)};
  assign response_channel_o = first_response_channel + received_q[Bits-1:0];
  assign response_last_o = received_q == response_length;

  always_ff @(posedge clk_i) begin
    if (burst_accepted) begin
      beat_valid_o <= 1'b1;
      beat_q <= first_beat;
      remaining_q <= burst_length_i;
    end else if (beat_sent_i) begin
      beat_valid_o <= remaining_q != '0;
      beat_q <= beat_q + 1'b1;
      remaining_q <= remaining_q - 1'b1;
    end
    if (response_received_i) received_q <= response_last_o ? '0 : received_q + 1'b1;
    if (rst_i) {beat_valid_o, received_q} <= '0;
  end
endmodule
