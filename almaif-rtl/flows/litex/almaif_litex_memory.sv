// Shares one native port of LiteDRAM among three clients, each of which asks for single 32-bit words.
//
// All requests reach memory in the order in which they were accepted. A write is therefore visible to every
// client as soon as it has been accepted, and needs no response.
//
// Ports, with one entry for each client:
//   request_*          A read or a write. A client's reads must have returned before it writes.
//   request_is_last_i  The request ends a burst. A client keeps the port until then, or until it pauses, because
//                      every change of row or direction costs the SDRAM several cycles.
//   read_*             The data of the reads, in order. Only the clients in the mask Readers have these.
//   native_*           See almaif_litex_partial_writes.
//
// Timing: one request a cycle. A change of client waits for the reads in flight.
module almaif_litex_memory #(
    parameter int WordBits = 21,
    parameter logic [2:0] Readers = '1
) (
    input  logic                  clk_i,
    input  logic                  rst_i,
    input  logic [           2:0] request_valid_i,
    output logic [           2:0] request_ready_o,
    input  logic [           2:0] request_is_write_i,
    input  logic [           2:0] request_is_last_i,
    input  logic [3*WordBits-1:0] request_address_i,
    input  logic [      3*32-1:0] request_data_i,
    input  logic [       3*4-1:0] request_strobe_i,
    output logic [           2:0] read_valid_o,
    input  logic [           2:0] read_ready_i,
    output logic [      3*32-1:0] read_data_o,
    output logic                  native_valid_o,
    input  logic                  native_ready_i,
    output logic                  native_is_write_o,
    output logic [  WordBits-1:0] native_address_o,
    input  logic                  native_write_ready_i,
    output logic [          31:0] native_write_data_o,
    input  logic                  native_read_valid_i,
    input  logic [          31:0] native_read_data_i
);
  // LiteDRAM's read data cannot be stalled, so a client may have only as many reads in flight as its queue holds.
  localparam int QueueBits = 5;
  localparam int RequestWidth = 1 + WordBits + 32 + 4;

  // The client that has the port, as one bit, and the one after it.
  logic [2:0] owner_q, next, has_room, can_request;
  logic [QueueBits:0] reads_in_flight_q;
  logic is_handing_over_q, is_valid, is_ready, is_accepted, is_data_valid;
  logic [RequestWidth-1:0] chosen;
  logic [31:0] data;

  assign can_request = request_valid_i & has_room;
  assign next = {owner_q[1:0], owner_q[2]};
  assign is_valid = !is_handing_over_q && (can_request & owner_q) != '0;
  assign is_accepted = is_valid && is_ready;
  assign request_ready_o = !is_handing_over_q && is_ready ? owner_q & has_room : '0;

  always_comb begin
    chosen = '0;
    for (int i = 0; i < 3; i++) begin
      chosen = chosen | {RequestWidth{owner_q[i]}} & {request_is_write_i[i],
          request_address_i[i*WordBits+:WordBits], request_data_i[i*32+:32], request_strobe_i[i*4+:4]};
    end
  end

  always_ff @(posedge clk_i) begin
    reads_in_flight_q <= reads_in_flight_q + (QueueBits + 1)'(is_accepted && !chosen[RequestWidth-1])
        - (QueueBits + 1)'(is_data_valid);
    if (!is_handing_over_q) begin
      is_handing_over_q <= (can_request & ~owner_q) != '0
          && (!is_valid || (is_accepted && (request_is_last_i & owner_q) != '0));
    end else if (reads_in_flight_q == '0) begin
      owner_q <= (can_request & next) != '0 ? next : {next[1:0], next[2]};
      is_handing_over_q <= 1'b0;
    end
    if (rst_i) begin
      owner_q <= 3'b1;
      {reads_in_flight_q, is_handing_over_q} <= '0;
    end
  end

  for (genvar i = 0; i < 3; i++) begin : g_client
    if (Readers[i]) begin : g_reader
      // The reads whose data the client has not taken.
      logic [QueueBits:0] unread_q;
      logic unused_ready;
      assign has_room[i] = !unread_q[QueueBits];
      always_ff @(posedge clk_i) begin
        unread_q <= unread_q + (QueueBits + 1)'(request_valid_i[i] && request_ready_o[i] && !request_is_write_i[i])
            - (QueueBits + 1)'(read_valid_o[i] && read_ready_i[i]);
        if (rst_i) unread_q <= '0;
      end
      almaif_fifo #(.Width(32), .Depth(1 << QueueBits)) queue (
          .clk_i, .rst_i, .in_valid_i(is_data_valid && owner_q[i]), .in_ready_o(unused_ready), .in_data_i(data),
          .out_valid_o(read_valid_o[i]), .out_ready_i(read_ready_i[i]), .out_data_o(read_data_o[i*32+:32])
      );
    end else begin : g_writer
      logic unused_ready;
      assign unused_ready = read_ready_i[i];
      assign has_room[i] = 1'b1;
      assign {read_valid_o[i], read_data_o[i*32+:32]} = '0;
    end
  end

  logic held_valid, held_ready, held_is_write;
  logic [WordBits-1:0] held_address;
  logic [31:0] held_data;
  logic [3:0] held_strobe;

  almaif_skid #(.Width(RequestWidth)) stage (
      .clk_i, .rst_i, .in_valid_i(is_valid), .in_ready_o(is_ready), .in_data_i(chosen), .out_valid_o(held_valid),
      .out_ready_i(held_ready), .out_data_o({held_is_write, held_address, held_data, held_strobe})
  );
  almaif_litex_partial_writes #(.WordBits(WordBits)) partial_writes (
      .request_valid_i(held_valid), .request_ready_o(held_ready), .request_is_write_i(held_is_write),
      .request_address_i(held_address), .request_data_i(held_data), .request_strobe_i(held_strobe),
      .read_valid_o(is_data_valid), .read_data_o(data), .*
  );
endmodule
