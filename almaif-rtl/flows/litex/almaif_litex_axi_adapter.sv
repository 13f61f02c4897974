// Cuts the region's 64-bit AXI bursts (s_*) into requests for the 32-bit words of almaif_litex_memory. Reads and
// writes are separate clients there, so neither can block the other.
//
// It ignores the address bits beyond the memory, which the guard has checked.
//
// Timing: a beat takes two cycles.
`include "almaif_axi.svh"

module almaif_litex_axi_adapter #(
    parameter int WordBits = 21
) (
    input  logic                clk_i,
    input  logic                rst_i,
    `ALMAIF_SUBORDINATE(s, 64),
    output logic                read_request_valid_o,
    input  logic                read_request_ready_i,
    output logic                read_request_is_last_o,
    output logic [WordBits-1:0] read_request_address_o,
    input  logic                read_valid_i,
    output logic                read_ready_o,
    input  logic [        31:0] read_data_i,
    output logic                write_valid_o,
    input  logic                write_ready_i,
    output logic                write_is_last_o,
    output logic [WordBits-1:0] write_address_o,
    output logic [        31:0] write_data_o,
    output logic [         3:0] write_strobe_o
);
  logic unused_bits;
  assign unused_bits = ^{s_araddr, s_awaddr, s_awlen};
  assign {s_rresp, s_bresp} = '0;

  // The requests of a read burst that follow the current one.
  logic [8:0] requests_left_q;
  // The length of the burst that is being answered, and its beats so far.
  logic [7:0] length, beats_q;
  logic [31:0] low_word_q;
  logic has_low_word_q, has_room_for_length, can_take_burst, has_length;

  assign read_request_is_last_o = requests_left_q == '0;
  assign can_take_burst = !read_request_valid_o || (read_request_ready_i && read_request_is_last_o);
  assign s_arready = can_take_burst && has_room_for_length;
  assign s_rvalid = has_low_word_q && read_valid_i && has_length;
  assign s_rdata = {read_data_i, low_word_q};
  assign s_rlast = beats_q == length;
  assign read_ready_o = !has_low_word_q || (s_rready && has_length);

  almaif_fifo #(.Width(8), .Depth(16)) lengths (
      .clk_i, .rst_i, .in_valid_i(s_arvalid && can_take_burst), .in_ready_o(has_room_for_length),
      .in_data_i(s_arlen), .out_valid_o(has_length), .out_ready_i(s_rvalid && s_rready && s_rlast),
      .out_data_o(length)
  );

  always_ff @(posedge clk_i) begin
    if (can_take_burst) begin
      read_request_valid_o <= s_arvalid && has_room_for_length;
      read_request_address_o <= {s_araddr[WordBits+1:3], 1'b0};
      requests_left_q <= {s_arlen, 1'b1};
    end else if (read_request_ready_i) begin
      read_request_address_o <= read_request_address_o + 1'b1;
      requests_left_q <= requests_left_q - 1'b1;
    end
    if (!has_low_word_q) low_word_q <= read_data_i;
    if (read_valid_i && read_ready_o) has_low_word_q <= !has_low_word_q;
    if (s_rvalid && s_rready) beats_q <= s_rlast ? '0 : beats_q + 1'b1;
    if (rst_i) {read_request_valid_o, has_low_word_q, beats_q} <= '0;
  end

  logic is_writing_q, is_high_word;

  assign is_high_word = write_address_o[0];
  assign s_awready = !is_writing_q && !s_bvalid;
  assign s_wready = is_writing_q && is_high_word && write_ready_i;
  assign write_valid_o = is_writing_q && s_wvalid;
  assign write_is_last_o = is_high_word && s_wlast;
  assign write_data_o = is_high_word ? s_wdata[63:32] : s_wdata[31:0];
  assign write_strobe_o = is_high_word ? s_wstrb[7:4] : s_wstrb[3:0];

  always_ff @(posedge clk_i) begin
    if (s_bready) s_bvalid <= 1'b0;
    if (s_awready) begin
      is_writing_q <= s_awvalid;
      write_address_o <= {s_awaddr[WordBits+1:3], 1'b0};
    end else if (write_valid_o && write_ready_i) begin
      write_address_o <= write_address_o + 1'b1;
      if (write_is_last_o) {is_writing_q, s_bvalid} <= 2'b01;
    end
    if (rst_i) {is_writing_q, s_bvalid} <= '0;
  end
endmodule
