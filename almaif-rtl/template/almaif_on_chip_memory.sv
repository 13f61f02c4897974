// Local memory for an accelerator that keeps its buffers on the chip. It is one RAM of 2^Bits bytes, as
// wide as the bus, with two ports.
//
// Ports:
//   request_i to data_o  A 32-bit port for the host, the ring and the processor. An access without strobes
//                        is a read. This port has priority and never stalls.
//   s_*                  An AXI4 port for the DMA engines, which must accept every response at once. A
//                        burst that starts past the end of the memory is answered with DECERR.
//
// Timing: data_o is valid in the cycle after a request. The AXI port reads one beat and writes one beat in
// each cycle without request_i, and serves one burst at a time in each direction.
`include "almaif_axi.svh"

module almaif_on_chip_memory #(
    parameter int DataWidth = 64,
    parameter int Bits = 16
) (
    input  logic            clk_i,
    input  logic            rst_i,
    input  logic            request_i,
    input  logic [Bits-1:2] address_i,
    input  logic [     3:0] strobe_i,
    input  logic [    31:0] data_i,
    output logic [    31:0] data_o,
    `ALMAIF_SUBORDINATE(s, DataWidth)
);
  localparam int ByteBits = $clog2(DataWidth / 8);
  localparam int BeatBits = Bits - ByteBits;

  logic [BeatBits-1:0] read_beat_q, write_beat_q;
  logic [ByteBits-3:0] word_q;
  logic [7:0] read_remaining_q;
  logic [1:0] read_response_q;
  logic is_reading_q, is_writing_q, read_step, write_step, unused;

  almaif_ram #(.Width(DataWidth), .Bits(BeatBits)) ram (
      .clk_i,
      .strobe_i(request_i ? (DataWidth / 8)'(strobe_i) << {address_i[ByteBits-1:2], 2'b00}
                          : write_step && s_bresp == '0 ? s_wstrb : '0),
      .write_address_i(request_i ? address_i[Bits-1:ByteBits] : write_beat_q),
      .data_i(request_i ? {(DataWidth / 32) {data_i}} : s_wdata),
      .read_address_i(request_i ? address_i[Bits-1:ByteBits] : read_beat_q),
      .data_o(s_rdata)
  );

  assign unused = ^{s_rready, s_bready, s_awlen, s_araddr[ByteBits-1:0], s_awaddr[ByteBits-1:0]};
  assign data_o = s_rdata[word_q*32+:32];
  assign s_arready = !is_reading_q;
  assign s_awready = !is_writing_q;
  assign s_wready = is_writing_q && !request_i;
  assign read_step = is_reading_q && !request_i;
  assign write_step = s_wvalid && s_wready;

  always_ff @(posedge clk_i) begin
    word_q <= address_i[ByteBits-1:2];
    s_rvalid <= read_step;
    s_rlast <= read_remaining_q == '0;
    s_rresp <= read_response_q;
    if (s_arready) begin
      is_reading_q <= s_arvalid;
      read_beat_q <= s_araddr[Bits-1:ByteBits];
      read_remaining_q <= s_arlen;
      read_response_q <= {2{s_araddr >> Bits != '0}};
    end else if (read_step) begin
      is_reading_q <= read_remaining_q != '0;
      read_beat_q <= read_beat_q + 1'b1;
      read_remaining_q <= read_remaining_q - 1'b1;
    end
    s_bvalid <= write_step && s_wlast;
    if (s_awready) begin
      is_writing_q <= s_awvalid;
      write_beat_q <= s_awaddr[Bits-1:ByteBits];
      s_bresp <= {2{s_awaddr >> Bits != '0}};
    end else if (write_step) begin
      is_writing_q <= !s_wlast;
      write_beat_q <= write_beat_q + 1'b1;
    end
    if (rst_i) {is_reading_q, is_writing_q, s_rvalid, s_bvalid} <= '0;
  end
endmodule
