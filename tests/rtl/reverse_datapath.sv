// Reverses a sequence by random access alone: a read and a write for each item of its slice.
module reverse_datapath #(
    parameter int Lanes = 1
) (
    input  logic             clk_i,
    input  logic             rst_i,
    output logic             in_ready_o,
    output logic             out_valid_o,
    input  logic             out_ready_i,
    input  logic [Lanes-1:0] own_i,
    input  logic [     31:0] start_i,
    input  logic [     31:0] items_i,
    input  logic [     63:0] values_i,
    input  logic [     63:0] out_i,
    output logic             access_valid_o,
    input  logic             access_ready_i,
    output logic [     63:0] access_address_o,
    output logic [      3:0] access_strobe_o,
    output logic [     31:0] access_data_o,
    input  logic             reply_valid_i,
    input  logic [     31:0] reply_data_i
);
  typedef enum logic [2:0] {Read, AwaitRead, Write, AwaitWrite, Give} state_e;

  state_e state_q;
  logic [31:0] item_q, mirror;

  assign mirror = items_i - item_q - 1;
  assign in_ready_o = 1'b1;
  assign out_valid_o = state_q == Give;
  assign access_valid_o = (state_q == Read || state_q == Write) && own_i[0];
  assign access_address_o = state_q == Read ? values_i + 4 * 64'(mirror) : out_i + 4 * 64'(item_q);
  assign access_strobe_o = {4{state_q == Write}};
  assign access_data_o = reply_data_i;

  always_ff @(posedge clk_i) begin
    case (state_q)
      Read: if (access_ready_i) state_q <= own_i[0] ? AwaitRead : Give;
      AwaitRead: if (reply_valid_i) state_q <= Write;
      Write: if (access_ready_i) state_q <= AwaitWrite;
      AwaitWrite: if (reply_valid_i) state_q <= Give;
      default:
      if (out_ready_i) begin
        item_q  <= item_q + 1;
        state_q <= Read;
      end
    endcase
    if (rst_i) begin
      item_q  <= start_i;
      state_q <= Read;
    end
  end
endmodule
