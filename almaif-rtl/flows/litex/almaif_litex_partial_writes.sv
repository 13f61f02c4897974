// Gives byte strobes to an SDRAM that has no byte masks. To write part of a word, it reads the word, merges the
// new bytes in and writes it back. Nothing can come between those steps, since all requests pass through here.
//
// Ports:
//   request_*      A read or a write of one word. No read may be in flight when a write arrives.
//   read_*         The data of the reads, which cannot be stalled.
//   native_*       LiteDRAM's native port. It takes a write's data some cycles after the command, in the cycle of
//                  native_write_ready_i, and cannot wait for it.
//
// Timing: one request a cycle, except that a partial write takes a read's latency.
module almaif_litex_partial_writes #(
    parameter int WordBits = 21
) (
    input  logic                clk_i,
    input  logic                rst_i,
    input  logic                request_valid_i,
    output logic                request_ready_o,
    input  logic                request_is_write_i,
    input  logic [WordBits-1:0] request_address_i,
    input  logic [        31:0] request_data_i,
    input  logic [         3:0] request_strobe_i,
    output logic                read_valid_o,
    output logic [        31:0] read_data_o,
    output logic                native_valid_o,
    input  logic                native_ready_i,
    output logic                native_is_write_o,
    output logic [WordBits-1:0] native_address_o,
    input  logic                native_write_ready_i,
    output logic [        31:0] native_write_data_o,
    input  logic                native_read_valid_i,
    input  logic [        31:0] native_read_data_i
);
  typedef enum logic [1:0] {Issue, AwaitOldWord, WriteBack} state_e;

  state_e state_q;
  logic is_empty_write, needs_old_word, has_room, is_issued, unused_valid;
  logic [31:0] merged;

  assign is_empty_write = request_is_write_i && request_strobe_i == '0;
  assign needs_old_word = request_is_write_i && request_strobe_i != '1 && state_q == Issue;
  assign native_valid_o = request_valid_i && !is_empty_write && state_q != AwaitOldWord && has_room;
  assign native_is_write_o = request_is_write_i && !needs_old_word;
  assign native_address_o = request_address_i;
  assign is_issued = native_valid_o && native_ready_i;
  assign request_ready_o = is_empty_write || (is_issued && !needs_old_word);

  for (genvar i = 0; i < 4; i++) begin : g_byte
    assign merged[i*8+:8] = request_strobe_i[i] ? request_data_i[i*8+:8] : read_data_o[i*8+:8];
  end

  // A word needs two cycles to pass through this queue, and LiteDRAM asks for it after three at the earliest.
  almaif_fifo #(.Width(32), .Depth(16)) write_data (
      .clk_i, .rst_i, .in_valid_i(is_issued && native_is_write_o), .in_ready_o(has_room), .in_data_i(merged),
      .out_valid_o(unused_valid), .out_ready_i(native_write_ready_i), .out_data_o(native_write_data_o)
  );

  always_ff @(posedge clk_i) begin
    read_valid_o <= native_read_valid_i && state_q != AwaitOldWord;
    if (native_read_valid_i) read_data_o <= native_read_data_i;
    case (state_q)
      Issue: if (is_issued && needs_old_word) state_q <= AwaitOldWord;
      AwaitOldWord: if (native_read_valid_i) state_q <= WriteBack;
      default: if (is_issued) state_q <= Issue;
    endcase
    if (rst_i) begin
      state_q <= Issue;
      read_valid_o <= 1'b0;
    end
  end
endmodule
