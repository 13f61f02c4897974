// Runs a barrier packet: waits until the word at each of the packet's five signal addresses is not zero. An
// address of 0 is not used. A signal may be in local memory, or in the board's memory.
//
// Ports:
//   run_i              High while the packet at the word address packet_i runs.
//   done_o, failed_o   The packet has ended. It fails if the bus cannot carry a signal's address.
//   request_o to data_i  Local memory; see almaif_command_queue.
//   word_*, reply_*    Reads of the board's memory; see almaif_word_port.
module almaif_signal_waiter #(
    parameter int Bits = 14,
    parameter logic IsOnChip = 1'b0
) (
    input  logic                                clk_i,
    input  logic                                run_i,
    input  logic [almaif_pkg::AddressWidth-1:0] base_i,
    input  logic [                    Bits-1:2] packet_i,
    output logic                                done_o,
    output logic                                failed_o,
    output logic                                request_o,
    input  logic                                grant_i,
    output logic [                    Bits-1:2] address_o,
    input  logic                                data_valid_i,
    input  logic [                        31:0] data_i,
    output logic                                word_valid_o,
    input  logic                                word_ready_i,
    output logic [almaif_pkg::AddressWidth-1:0] word_address_o,
    input  logic                                reply_valid_i,
    input  logic [                        31:0] reply_data_i
);
  typedef enum logic [3:0] {
    ReadAddress, AwaitAddress, Classify, Choose, ReadNear, ReadFar, AwaitSignal, Check, Next, Done, Failed
  } state_e;
  localparam int AddressWidth = almaif_pkg::AddressWidth;
  localparam int WindowBits = almaif_pkg::WindowBits;

  state_e state_q;
  logic [63:0] signal_q;
  // The packet's word that is read next.
  logic [3:0] word_q;
  logic is_unused_q, is_near_q, is_reachable_q, is_set_q;

  assign done_o = state_q == Done || state_q == Failed;
  assign failed_o = state_q == Failed;
  assign request_o = run_i && (state_q == ReadAddress || state_q == ReadNear);
  assign address_o = state_q == ReadNear ? signal_q[Bits-1:2] : packet_i | (Bits - 2)'(word_q);
  assign word_valid_o = run_i && state_q == ReadFar;
  assign word_address_o = signal_q[AddressWidth-1:0];

  always_ff @(posedge clk_i) begin
    is_unused_q <= signal_q == '0;
    is_near_q <= IsOnChip || signal_q >> WindowBits == 64'(base_i) >> WindowBits;
    is_reachable_q <= signal_q[63:AddressWidth] == '0 && signal_q[1:0] == '0;
    is_set_q <= is_near_q ? data_i != '0 : reply_data_i != '0;
    case (state_q)
      ReadAddress: if (grant_i) state_q <= AwaitAddress;
      AwaitAddress:
      if (data_valid_i) begin
        signal_q <= {data_i, signal_q[63:32]};
        word_q <= word_q + 1'b1;
        state_q <= word_q[0] ? Classify : ReadAddress;
      end
      Classify: state_q <= Choose;
      Choose: state_q <= is_unused_q ? Next : is_near_q ? ReadNear : is_reachable_q ? ReadFar : Failed;
      ReadNear: if (grant_i) state_q <= AwaitSignal;
      ReadFar: if (word_ready_i) state_q <= AwaitSignal;
      AwaitSignal: if (data_valid_i || reply_valid_i) state_q <= Check;
      Check: state_q <= is_set_q ? Next : Choose;
      Next: state_q <= word_q == 4'(almaif_pkg::PacketSignalsEnd / 4) ? Done : ReadAddress;
      default: ;
    endcase
    if (!run_i) begin
      state_q <= ReadAddress;
      word_q <= 4'(almaif_pkg::PacketSignals / 4);
    end
  end
endmodule
