// Takes packets from the ring in order, offers each to the processor, and reports its outcome. The
// completion word is written last, so that whoever sees it finds the timestamps and a free slot.
module almaif_ring #(
    parameter int Slots = 31,
    // Of a byte address in local memory, and where the queue is there.
    parameter int Bits = 14,
    parameter int QueueStart = 0
) (
    input  logic            clk_i,
    input  logic            rst_i,
    input  logic            pause_i,
    input  logic [    63:0] cycles_i,
    output logic            is_busy_o,
    output logic            interrupt_o,
    // The processor, which has local memory to itself while a packet is on offer.
    output logic            packet_valid_o,
    output logic [Bits-1:0] packet_o,
    input  logic            finish_i,
    input  logic [     1:0] completion_i,
    // Local memory. A read's data comes in the cycle after its grant.
    output logic            request_o,
    input  logic            grant_i,
    output logic            write_o,
    output logic [Bits-1:0] address_o,
    output logic [    31:0] data_o,
    input  logic [    31:0] data_i
);
  typedef enum logic [3:0] {
    ReadHeader, CheckHeader, ReadRecord, LatchRecord, StartLow, StartHigh,
    Execute, FinishLow, FinishHigh, FreeSlot, WriteReadIndex, WriteCompletion
  } state_e;
  localparam int SlotBits = $clog2(Slots + 1);

  state_e state_q;
  logic [SlotBits-1:0] slot_q;
  logic [31:0] read_index_q;
  logic [63:0] timestamp_q;
  logic [Bits-1:0] record_q, field;
  logic [1:0] completion_q;
  logic has_record_q, is_in_record, access_done;

  // The first packet follows the queue's header.
  assign packet_o = Bits'(QueueStart) + (Bits'(slot_q) + Bits'(1)) * Bits'(almaif_pkg::PacketSize);
  assign packet_valid_o = state_q == Execute;
  assign is_busy_o = state_q != ReadHeader && state_q != CheckHeader;

  always_comb begin
    {write_o, is_in_record, field, data_o} = {2'b11, Bits'(0), timestamp_q[31:0]};
    case (state_q)
      StartLow: field = Bits'(almaif_pkg::RecordStart);
      StartHigh: {field, data_o} = {Bits'(almaif_pkg::RecordStart + 4), timestamp_q[63:32]};
      FinishLow: field = Bits'(almaif_pkg::RecordFinish);
      FinishHigh: {field, data_o} = {Bits'(almaif_pkg::RecordFinish + 4), timestamp_q[63:32]};
      WriteCompletion: data_o = 32'(completion_q);
      FreeSlot: {is_in_record, data_o} = {1'b0, 32'(almaif_pkg::HeaderInvalid)};
      WriteReadIndex: {is_in_record, data_o} = {1'b0, read_index_q};
      ReadRecord: {write_o, is_in_record, field} = {2'b00, Bits'(almaif_pkg::PacketRecord)};
      default: {write_o, is_in_record} = '0;
    endcase
  end
  assign address_o = state_q == WriteReadIndex ? Bits'(QueueStart + almaif_pkg::QueueReadIndex)
      : (is_in_record ? record_q : packet_o) + field;
  assign request_o = !rst_i
      && (is_in_record ? has_record_q : write_o || state_q == ReadHeader || state_q == ReadRecord);
  assign access_done = grant_i || !request_o;

  always_ff @(posedge clk_i) begin
    interrupt_o <= 1'b0;
    case (state_q)
      ReadHeader: if (access_done) state_q <= CheckHeader;
      CheckHeader: begin
        timestamp_q <= cycles_i;
        if (pause_i || data_i[15:0] == 16'(almaif_pkg::HeaderInvalid)) state_q <= ReadHeader;
        else state_q <= ReadRecord;
      end
      ReadRecord: if (access_done) state_q <= LatchRecord;
      LatchRecord: begin
        {has_record_q, record_q} <= {data_i != '0, data_i[Bits-1:0]};
        read_index_q <= read_index_q + 1'b1;
        state_q <= StartLow;
      end
      StartLow: if (access_done) state_q <= StartHigh;
      StartHigh: if (access_done) state_q <= Execute;
      Execute: begin
        {timestamp_q, completion_q} <= {cycles_i, completion_i};
        if (finish_i) state_q <= FinishLow;
      end
      FinishLow: if (access_done) state_q <= FinishHigh;
      FinishHigh: if (access_done) state_q <= FreeSlot;
      FreeSlot: if (access_done) state_q <= WriteReadIndex;
      WriteReadIndex: if (access_done) state_q <= WriteCompletion;
      default:
      if (access_done) begin
        slot_q <= slot_q == SlotBits'(Slots - 1) ? '0 : slot_q + 1'b1;
        interrupt_o <= 1'b1;
        state_q <= ReadHeader;
      end
    endcase
    if (rst_i) begin
      state_q <= ReadHeader;
      {slot_q, read_index_q, interrupt_o} <= '0;
    end
  end
endmodule
