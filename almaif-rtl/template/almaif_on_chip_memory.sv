// Local memory for an accelerator that keeps its buffers on the chip. It is one RAM of 2^Bits bytes, as
// wide as the bus, with two ports.
//
// Ports:
//   request_i to data_o  A 32-bit port for almaif_command_queue. An access without strobes is a read. This
//                        port has priority and never stalls.
//   s_*                  An AXI4 port for the DMA engines, which must accept every response at once. A
//                        burst that starts past the end of the memory is answered with DECERR.
//
// Timing: data_o is valid four cycles after a request. The AXI port reads one beat and writes one beat in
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

  // The bursts in progress.
  logic [BeatBits-1:0] read_beat_q, write_beat_q;
  logic [7:0] read_remaining_q;
  logic [1:0] read_response_q;
  logic is_reading_q, is_writing_q, is_last_read_q, read_step, write_step, unused;
  // The RAM's inputs, and what accompanies a read through the RAM.
  logic [DataWidth-1:0] ram_data_q;
  logic [DataWidth/8-1:0] ram_strobe_q;
  logic [BeatBits-1:0] ram_read_address_q, ram_write_address_q;
  logic [ByteBits-3:0] word;
  logic [1:0] read_valid_q;

  almaif_ram #(.Width(DataWidth), .Bits(BeatBits), .Latency(2)) ram (
      .clk_i, .strobe_i(ram_strobe_q), .write_address_i(ram_write_address_q), .data_i(ram_data_q),
      .read_address_i(ram_read_address_q), .data_o(s_rdata)
  );
  almaif_delay #(.Width(ByteBits + 1), .Stages(3)) read_delay (
      .clk_i, .step_i(1'b1), .data_i({address_i[ByteBits-1:2], is_last_read_q, read_response_q}),
      .data_o({word, s_rlast, s_rresp})
  );

  assign unused = ^{s_rready, s_bready, s_awlen, s_araddr[ByteBits-1:0], s_awaddr[ByteBits-1:0]};
  assign s_arready = !is_reading_q;
  assign s_awready = !is_writing_q;
  assign s_wready = is_writing_q && !request_i;
  assign read_step = is_reading_q && !request_i;
  assign write_step = s_wvalid && s_wready;

  always_ff @(posedge clk_i) begin
    ram_strobe_q <= request_i ? (DataWidth / 8)'(strobe_i) << {address_i[ByteBits-1:2], 2'b00}
        : write_step && s_bresp == '0 ? s_wstrb : '0;
    ram_write_address_q <= request_i ? address_i[Bits-1:ByteBits] : write_beat_q;
    ram_read_address_q <= request_i ? address_i[Bits-1:ByteBits] : read_beat_q;
    ram_data_q <= request_i ? {(DataWidth / 32) {data_i}} : s_wdata;
    data_o <= s_rdata[word*32+:32];

    {s_rvalid, read_valid_q} <= {read_valid_q, read_step};
    if (s_arready) begin
      is_reading_q <= s_arvalid;
      read_beat_q <= s_araddr[Bits-1:ByteBits];
      read_remaining_q <= s_arlen;
      is_last_read_q <= s_arlen == '0;
      read_response_q <= {2{s_araddr >> Bits != '0}};
    end else if (read_step) begin
      is_reading_q <= !is_last_read_q;
      read_beat_q <= read_beat_q + 1'b1;
      read_remaining_q <= read_remaining_q - 1'b1;
      is_last_read_q <= read_remaining_q == 8'd1;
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
    if (rst_i) {is_reading_q, is_writing_q, read_valid_q, s_rvalid, s_bvalid} <= '0;
  end
endmodule
