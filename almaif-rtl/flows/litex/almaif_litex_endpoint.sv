// The board's end of the link to the driver. It turns UDP datagrams into accesses to the region's registers
// and to memory. src/boards/litex/wire.rs describes the datagrams.
//
// A request that changes anything is carried out only if it has the current session and exactly the next
// sequence number. So it takes effect once and in order, however often and however late it arrives. Every
// well-formed request from the board's own subnet gets a reply, and all others are ignored.
//
// Ports:
//   rx_*, tx_*   The datagrams' payloads, as streams of words. The sender and the length in bytes are valid
//                with a datagram's first three words.
//   control_*    The region's window.
//   request_*    Requests for single words of memory, and read_* their data; see almaif_litex_memory.
//
// Timing: it serves one request at a time, and moves a word of memory in each cycle.
`include "almaif_axi.svh"

module almaif_litex_endpoint #(
    // The board's IPv4 address, in a subnet of 256 addresses.
    parameter logic [31:0] Address = '0,
    // The memory has 2^WordBits words.
    parameter int WordBits = 21
) (
    input  logic                clk_i,
    input  logic                rst_i,
    input  logic                rx_valid_i,
    output logic                rx_ready_o,
    input  logic [        31:0] rx_data_i,
    input  logic                rx_last_i,
    input  logic [        31:0] rx_address_i,
    input  logic [        15:0] rx_port_i,
    input  logic [        15:0] rx_length_i,
    output logic                tx_valid_o,
    input  logic                tx_ready_i,
    output logic [        31:0] tx_data_o,
    output logic                tx_last_o,
    output logic [        31:0] tx_address_o,
    output logic [        15:0] tx_port_o,
    output logic [        15:0] tx_length_o,
    `ALMAIF_LITE_PORTS(control, output, input, 1, almaif_pkg::WindowBits),
    output logic                request_valid_o,
    input  logic                request_ready_i,
    output logic                request_is_write_o,
    output logic                request_is_last_o,
    output logic [WordBits-1:0] request_address_o,
    output logic [        31:0] request_data_o,
    output logic [         3:0] request_strobe_o,
    input  logic                read_valid_i,
    output logic                read_ready_o,
    input  logic [        31:0] read_data_i
);
  // The letters "AL" and the protocol's version.
  localparam logic [23:0] Magic = 24'h01_4C_41;
  // A reply must not be shorter than this. LiteEth pads a frame of 57 to 59 bytes, but then fails to pad the next.
  localparam int HeaderWords = 5;
  localparam int MaxWords = 360;
  localparam logic [7:0] Open = 1, ReadRegisters = 2, WriteRegisters = 3, ReadMemory = 4, WriteMemory = 5;
  typedef enum logic [2:0] {Header, Decide, Write, Skip, ReplyHeader, ReplyData} state_e;

  state_e state_q;
  logic [31:0] session_q, expected_q;

  // The request that is being served.
  logic [7:0] operation_q, host_q;
  logic [31:0] number_q, address_q;
  logic [15:0] length_q;
  logic [3:0] first_strobe_q, last_strobe_q;
  logic is_acceptable_q, is_in_session_q, is_next_q, has_ended_q, has_reply_q;
  // The position in a header; the accesses that are yet to start; and the words of data that are yet to be sent.
  logic [2:0] index_q;
  logic [8:0] accesses_q, reply_words_q;
  logic is_reading_q, is_writing_register_q;

  logic in_valid, in_ready, in_last, out_valid, out_ready, out_last;
  logic [31:0] in_data, out_data;
  logic is_write, is_read, is_for_memory, is_well_formed, is_last_access, has_accessed;

  almaif_skid #(.Width(33)) rx (
      .clk_i, .rst_i, .in_valid_i(rx_valid_i), .in_ready_o(rx_ready_o), .in_data_i({rx_last_i, rx_data_i}),
      .out_valid_o(in_valid), .out_ready_i(in_ready), .out_data_o({in_last, in_data})
  );
  almaif_skid #(.Width(33)) tx (
      .clk_i, .rst_i, .in_valid_i(out_valid), .in_ready_o(out_ready), .in_data_i({out_last, out_data}),
      .out_valid_o(tx_valid_o), .out_ready_i(tx_ready_i), .out_data_o({tx_last_o, tx_data_o})
  );
  assign tx_address_o = {Address[31:8], host_q};

  assign is_write = operation_q == WriteRegisters || operation_q == WriteMemory;
  assign is_read = operation_q == ReadRegisters || operation_q == ReadMemory;
  assign is_for_memory = operation_q[2];
  assign is_well_formed = is_acceptable_q && has_ended_q == !is_write
      && (operation_q == Open ? accesses_q == '0 : (is_read || is_write) && accesses_q != '0)
      && length_q == 16'(4 * HeaderWords) + (is_write ? 16'({accesses_q, 2'b0}) : 16'b0);
  assign is_last_access = accesses_q == 9'd1;

  assign request_valid_o = is_for_memory && (state_q == Write ? in_valid : is_reading_q);
  assign request_is_write_o = operation_q[0];
  assign request_is_last_o = is_last_access;
  assign request_address_o = address_q[WordBits+1:2];
  assign request_data_o = in_data;
  assign request_strobe_o = first_strobe_q & (is_last_access ? last_strobe_q : '1);
  assign read_ready_o = state_q == ReplyData && out_ready;

  // A word stays at the head of the input until the region has acknowledged its write.
  assign control_awaddr = {address_q[almaif_pkg::WindowBits-1:2], 2'b0};
  assign control_wdata = in_data;
  assign control_wstrb = '1;
  assign control_bready = 1'b1;
  assign control_arvalid = is_reading_q && !is_for_memory;
  assign control_araddr = control_awaddr;
  assign control_rready = read_ready_o;

  // The bridge in front of the region always answers OKAY.
  logic [3:0] unused_responses;
  assign unused_responses = {control_bresp, control_rresp};

  assign has_accessed = (request_valid_o && request_ready_i) || control_bvalid
      || (control_arvalid && control_arready);
  assign in_ready = state_q == Header || state_q == Skip || (state_q == Write && has_accessed);

  always_comb begin
    if (state_q == ReplyData) begin
      out_valid = is_for_memory ? read_valid_i : control_rvalid;
      out_data  = is_for_memory ? read_data_i : control_rdata;
      out_last  = reply_words_q == 9'd1;
    end else begin
      out_valid = state_q == ReplyHeader;
      out_last  = index_q == 3'(HeaderWords - 1) && reply_words_q == '0;
      case (index_q)
        3'd0: out_data = {operation_q, Magic};
        3'd1: out_data = session_q;
        3'd2: out_data = number_q;
        3'd3: out_data = expected_q;
        default: out_data = 32'(reply_words_q);
      endcase
    end
  end

  always_ff @(posedge clk_i) begin
    if (has_accessed) begin
      address_q[WordBits+1:2] <= request_address_o + 1'b1;
      accesses_q <= accesses_q - 1'b1;
      first_strobe_q <= '1;
      if (is_last_access) is_reading_q <= 1'b0;
    end
    if (control_awready) control_awvalid <= 1'b0;
    if (control_wready) control_wvalid <= 1'b0;
    if (control_bvalid) is_writing_register_q <= 1'b0;

    case (state_q)
      Header: if (in_valid) begin
        case (index_q)
          3'd0: begin
            operation_q <= in_data[31:24];
            {host_q, tx_port_o, length_q} <= {rx_address_i[7:0], rx_port_i, rx_length_i};
            // A reply to the subnet's last address would be a broadcast.
            is_acceptable_q <= in_data[23:0] == Magic && rx_address_i[31:8] == Address[31:8]
                && rx_address_i[7:0] != '1;
          end
          3'd1: is_in_session_q <= in_data == session_q;
          3'd2: {number_q, is_next_q} <= {in_data, in_data == expected_q};
          3'd3: address_q <= in_data;
          default: begin
            {last_strobe_q, first_strobe_q, accesses_q} <= {in_data[23:16], in_data[8:0]};
            if (in_data[15:0] > 16'(MaxWords)) is_acceptable_q <= 1'b0;
            has_ended_q <= in_last;
            state_q <= Decide;
          end
        endcase
        index_q <= in_last || index_q == 3'(HeaderWords - 1) ? '0 : index_q + 1'b1;
      end
      Decide: begin
        has_reply_q <= is_well_formed;
        reply_words_q <= '0;
        tx_length_o <= 16'(4 * HeaderWords);
        if (!has_ended_q) state_q <= Skip;
        else state_q <= is_well_formed ? ReplyHeader : Header;
        if (is_well_formed && is_in_session_q) begin
          if (is_read) begin
            is_reading_q <= 1'b1;
            reply_words_q <= accesses_q;
            tx_length_o <= 16'(4 * HeaderWords) + 16'({accesses_q, 2'b0});
          end else if (is_next_q && is_write) begin
            state_q <= Write;
          end else if (is_next_q) begin
            session_q  <= address_q;
            expected_q <= expected_q + 1'b1;
          end
        end
      end
      Write: begin
        if (in_valid && !is_for_memory && !is_writing_register_q) begin
          {control_awvalid, control_wvalid, is_writing_register_q} <= '1;
        end
        // LiteEth ends a datagram at its stated length, so one can only be shorter than that, as the first of
        // several IP fragments is. It gets no reply, and does not use up its number.
        if (has_accessed && is_last_access) begin
          expected_q <= expected_q + 1'b1;
          state_q <= ReplyHeader;
        end else if (has_accessed && in_last) begin
          state_q <= Header;
        end
      end
      Skip: if (in_valid && in_last) state_q <= has_reply_q ? ReplyHeader : Header;
      ReplyHeader: if (out_ready) begin
        index_q <= index_q + 1'b1;
        if (index_q == 3'(HeaderWords - 1)) begin
          index_q <= '0;
          state_q <= out_last ? Header : ReplyData;
        end
      end
      default: if (out_valid && out_ready) begin
        reply_words_q <= reply_words_q - 1'b1;
        if (out_last) state_q <= Header;
      end
    endcase
    if (rst_i) begin
      state_q <= Header;
      {session_q, expected_q, index_q} <= '0;
      {is_reading_q, is_writing_register_q, control_awvalid, control_wvalid} <= '0;
    end
  end
endmodule
