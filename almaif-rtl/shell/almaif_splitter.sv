// Splits bursts at the ends of stripes for almaif_interleaver, and keeps track of the channel from which
// each piece's response must come.
//
// Ports:
//   stripe_i    A stripe has 2^stripe_i beats.
//   burst_*     A burst, with a valid/ready handshake. As in AXI, a length is the beats less one.
//   piece_*     The next piece: its channel, its address within that channel, and its length.
//               piece_sent_i moves on.
//   response_*  The channel of the next piece to be answered, and whether that piece is the last of its
//               burst. response_received_i moves on.
//
// Timing: a burst's first piece is valid in the cycle after the burst is accepted, and there is no gap
// between bursts. A FIFO of 32 entries holds the bursts whose responses are outstanding.
module almaif_splitter #(
    parameter int DataWidth = 64,
    parameter int Channels = 2,
    parameter int Bits = $clog2(Channels)
) (
    input  logic                                clk_i,
    input  logic                                rst_i,
    input  logic [                         3:0] stripe_i,
    input  logic                                burst_valid_i,
    output logic                                burst_ready_o,
    input  logic [almaif_pkg::AddressWidth-1:0] burst_address_i,
    input  logic [                         7:0] burst_length_i,
    output logic                                piece_valid_o,
    input  logic                                piece_sent_i,
    output logic [                    Bits-1:0] piece_channel_o,
    output logic [almaif_pkg::AddressWidth-1:0] piece_address_o,
    output logic [                         7:0] piece_length_o,
    output logic                                response_expected_o,
    input  logic                                response_received_i,
    output logic [                    Bits-1:0] response_channel_o,
    output logic                                response_last_o
);
  localparam int ByteBits = $clog2(DataWidth / 8);
  localparam int BeatBits = almaif_pkg::AddressWidth - ByteBits;

  // A beat's place within its stripe. The longest stripe, 4 KiB of a 64-bit bus, has 512 beats.
  typedef logic [8:0] offset_t;

  // The piece's stripe, and where in it the piece starts.
  logic [BeatBits-1:0] stripe_q, first_beat, first_stripe;
  offset_t start_q, stripe_end, first_offset;
  // Where the burst ends in its last stripe, and how many pieces follow this one.
  offset_t end_q, last_offset;
  logic [7:0] remaining_q, further_pieces, received_q, response_length;
  logic [Bits-1:0] first_response_channel;
  logic fifo_ready, burst_accepted;

  almaif_fifo #(.Width(Bits + 8), .Depth(32)) bursts (
      .clk_i, .rst_i, .in_valid_i(burst_accepted), .in_ready_o(fifo_ready),
      .in_data_i({first_stripe[Bits-1:0], further_pieces}),
      .out_valid_o(response_expected_o), .out_ready_i(response_received_i && response_last_o),
      .out_data_o({first_response_channel, response_length})
  );

  assign stripe_end = ~(9'h1FF << stripe_i);
  assign first_beat = BeatBits'(burst_address_i >> ByteBits);
  assign first_stripe = first_beat >> stripe_i;
  assign first_offset = first_beat[8:0] & stripe_end;
  // This sum cannot overflow, because a burst never crosses 4 KiB.
  assign last_offset = first_offset + 9'(burst_length_i);
  assign further_pieces = 8'(last_offset >> stripe_i);

  assign burst_ready_o = fifo_ready && (!piece_valid_o || (piece_sent_i && remaining_q == '0));
  assign burst_accepted = burst_valid_i && burst_ready_o;
  assign piece_channel_o = stripe_q[Bits-1:0];
  assign piece_address_o = {stripe_q >> Bits << stripe_i | BeatBits'(start_q), ByteBits'(0)};
  assign piece_length_o = 8'((remaining_q == '0 ? end_q : stripe_end) - start_q);
  assign response_channel_o = first_response_channel + received_q[Bits-1:0];
  assign response_last_o = received_q == response_length;

  always_ff @(posedge clk_i) begin
    if (burst_accepted) begin
      piece_valid_o <= 1'b1;
      stripe_q <= first_stripe;
      start_q <= first_offset;
      end_q <= last_offset & stripe_end;
      remaining_q <= further_pieces;
    end else if (piece_sent_i) begin
      piece_valid_o <= remaining_q != '0;
      stripe_q <= stripe_q + 1'b1;
      start_q <= '0;
      remaining_q <= remaining_q - 1'b1;
    end
    if (response_received_i) received_q <= response_last_o ? '0 : received_q + 1'b1;
    if (rst_i) {piece_valid_o, received_q} <= '0;
  end
endmodule
