// Converts AXI4 to Avalon-MM, one beat at a time.
//
// Avalon has no write responses, so each write burst is followed by a read of its last address. When that
// read returns, the burst is in memory. Avalon's read data cannot be stalled either, so a read is issued
// only when there is room for its data.
`include "almaif_axi.svh"

module almaif_avalon_bridge #(
    parameter int DataWidth = 512,
    parameter int Bits = 31
) (
    input  logic                   clk_i,
    input  logic                   rst_i,
    `ALMAIF_SUBORDINATE(s, DataWidth),
    output logic [       Bits-1:0] address_o,
    output logic                   read_o,
    output logic                   write_o,
    output logic [  DataWidth-1:0] writedata_o,
    output logic [DataWidth/8-1:0] byteenable_o,
    input  logic                   waitrequest_i,
    input  logic [  DataWidth-1:0] readdata_i,
    input  logic                   readdatavalid_i
);
  localparam int Bytes = DataWidth / 8;
  localparam int Outstanding = 256;

  typedef enum logic [1:0] {Idle, Data, Confirm} write_e;

  write_e write_q;
  logic is_reading_q, has_room, may_ask, writes, confirms, reads, is_valid, is_write;
  logic has_tag, has_data, is_confirmation, is_taken, unused_room, unused;
  logic [Bits-1:0] write_address_q, read_address_q;
  logic [7:0] reads_left_q;

  assign unused = ^{s_awlen, s_awaddr[almaif_pkg::AddressWidth-1:Bits], s_araddr[almaif_pkg::AddressWidth-1:Bits]};
  assign writes = may_ask && write_q == Data && s_wvalid;
  assign confirms = may_ask && has_room && write_q == Confirm;
  assign reads = may_ask && has_room && is_reading_q && !writes && !confirms;
  assign {s_awready, s_wready, s_arready} = {write_q == Idle, writes, !is_reading_q};

  almaif_skid #(.Width(1 + Bits + Bytes + DataWidth)) requests (
      .clk_i, .rst_i, .in_valid_i(writes || confirms || reads), .in_ready_o(may_ask),
      .in_data_i({writes, reads ? read_address_q : write_address_q, writes ? s_wstrb : {Bytes{1'b1}}, s_wdata}),
      .out_valid_o(is_valid), .out_ready_i(!waitrequest_i),
      .out_data_o({is_write, address_o, byteenable_o, writedata_o})
  );
  assign {read_o, write_o} = {is_valid && !is_write, is_valid && is_write};

  almaif_fifo #(.Width(2), .Depth(Outstanding)) tags (
      .clk_i, .rst_i, .in_valid_i(confirms || reads), .in_ready_o(has_room),
      .in_data_i({confirms, reads_left_q == '0}),
      .out_valid_o(has_tag), .out_ready_i(is_taken), .out_data_o({is_confirmation, s_rlast})
  );
  almaif_fifo #(.Width(DataWidth), .Depth(2 * Outstanding)) replies (
      .clk_i, .rst_i, .in_valid_i(readdatavalid_i), .in_ready_o(unused_room), .in_data_i(readdata_i),
      .out_valid_o(has_data), .out_ready_i(is_taken), .out_data_o(s_rdata)
  );
  assign s_rvalid = has_tag && has_data && !is_confirmation;
  assign s_bvalid = has_tag && has_data && is_confirmation;
  assign is_taken = (s_rvalid && s_rready) || (s_bvalid && s_bready);
  assign {s_rresp, s_bresp} = '0;

  always_ff @(posedge clk_i) begin
    if (s_awvalid && s_awready) write_q <= Data;
    if (s_awready) write_address_q <= s_awaddr[Bits-1:0];
    if (writes && s_wlast) write_q <= Confirm;
    if (writes && !s_wlast) write_address_q <= write_address_q + Bits'(Bytes);
    if (confirms || rst_i) write_q <= Idle;

    if (s_arvalid && s_arready) {is_reading_q, read_address_q, reads_left_q} <= {1'b1, s_araddr[Bits-1:0], s_arlen};
    if (reads) {read_address_q, reads_left_q} <= {read_address_q + Bits'(Bytes), reads_left_q - 1'b1};
    if ((reads && reads_left_q == '0) || rst_i) is_reading_q <= 1'b0;
  end
endmodule
