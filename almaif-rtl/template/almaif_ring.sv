// The consumer of the AlmaIF command queue, which is a ring of packets in local memory.
//
// It polls the next slot until that has a valid header, writes the start time to the packet's record, and
// passes the packet to its executor. When the executor has finished, it writes the finish time, frees the
// slot, advances the read index and writes the completion word. The completion word comes last, so a host
// that sees it also finds the timestamps and a free slot. A packet may have no record, and then gets
// neither timestamps nor a completion word.
//
// Parameters:
//   Slots       The number of packets in the ring.
//   Bits        The width of a byte address in local memory.
//   QueueStart  The address of the queue's header, which the slots follow. It is a multiple of 64.
//
// Ports:
//   pause_i         No further packet is started while it is high.
//   packet_valid_o  The executor must run the packet at the address packet_o. The ring leaves local
//                   memory to the executor meanwhile.
//   finish_i        The executor has finished, and completion_i is the completion word.
//   request_o to data_i  The port of local memory. An access waits for grant_i, and a read's data comes
//                   later, with data_valid_i.
//   interrupt_o     High for one cycle after each packet.
//
// Timing: while its accesses are granted at once, each state takes one cycle, unless it waits for data or for
// the executor.
module almaif_ring #(
    parameter int Slots = 31,
    parameter int Bits = 14,
    parameter int QueueStart = 0
) (
    input  logic            clk_i,
    input  logic            rst_i,
    input  logic            pause_i,
    input  logic [    63:0] cycles_i,
    output logic            is_busy_o,
    output logic            interrupt_o,
    // The executor.
    output logic            packet_valid_o,
    output logic [Bits-1:0] packet_o,
    input  logic            finish_i,
    input  logic [     1:0] completion_i,
    // Local memory.
    output logic            request_o,
    input  logic            grant_i,
    output logic            write_o,
    output logic [Bits-1:0] address_o,
    output logic [    31:0] data_o,
    input  logic            data_valid_i,
    input  logic [    31:0] data_i
);
  typedef enum logic [3:0] {
    ReadHeader, CheckHeader, ReadRecord, LatchRecord, StartLow, StartHigh,
    Execute, FinishLow, FinishHigh, FreeSlot, WriteReadIndex, WriteCompletion
  } state_e;
  // The slots' addresses, counted in packets. The first follows the queue's header.
  localparam int SlotBits = Bits - 6;
  localparam int FirstSlot = QueueStart / almaif_pkg::PacketSize + 1;

  state_e state_q;
  logic [SlotBits-1:0] slot_q;
  logic [31:0] read_index_q;
  logic [63:0] timestamp_q;
  logic [Bits-1:0] record_q, field;
  logic [1:0] completion_q;
  logic has_record_q, is_in_record, access_done;

  assign packet_o = {slot_q, 6'b0};
  assign packet_valid_o = state_q == Execute;
  assign is_busy_o = state_q != ReadHeader && state_q != CheckHeader;

  // Each state's access: its direction, whether it goes to the record or the packet, its offset there,
  // and the data to write.
  always_comb begin
    write_o = 1'b1;
    is_in_record = 1'b1;
    field = '0;
    data_o = timestamp_q[31:0];
    case (state_q)
      ReadRecord: begin
        write_o = 1'b0;
        is_in_record = 1'b0;
        field = Bits'(almaif_pkg::PacketRecord);
      end
      StartLow: field = Bits'(almaif_pkg::RecordStart);
      StartHigh: begin
        field  = Bits'(almaif_pkg::RecordStart + 4);
        data_o = timestamp_q[63:32];
      end
      FinishLow: field = Bits'(almaif_pkg::RecordFinish);
      FinishHigh: begin
        field  = Bits'(almaif_pkg::RecordFinish + 4);
        data_o = timestamp_q[63:32];
      end
      FreeSlot: begin
        is_in_record = 1'b0;
        data_o = 32'(almaif_pkg::HeaderInvalid);
      end
      WriteReadIndex: begin
        is_in_record = 1'b0;
        data_o = read_index_q;
      end
      WriteCompletion: data_o = 32'(completion_q);
      default: begin
        write_o = 1'b0;
        is_in_record = 1'b0;
      end
    endcase
  end
  assign address_o = state_q == WriteReadIndex ? Bits'(QueueStart + almaif_pkg::QueueReadIndex)
      : is_in_record ? record_q + field : packet_o | field;
  assign request_o = !rst_i
      && (is_in_record ? has_record_q : write_o || state_q == ReadHeader || state_q == ReadRecord);
  assign access_done = grant_i || !request_o;

  always_ff @(posedge clk_i) begin
    interrupt_o <= 1'b0;
    case (state_q)
      ReadHeader: if (access_done) state_q <= CheckHeader;
      CheckHeader: begin
        timestamp_q <= cycles_i;
        if (data_valid_i) begin
          state_q <= pause_i || data_i[15:0] == 16'(almaif_pkg::HeaderInvalid) ? ReadHeader : ReadRecord;
        end
      end
      ReadRecord: if (access_done) state_q <= LatchRecord;
      LatchRecord: begin
        has_record_q <= data_i != '0;
        record_q <= data_i[Bits-1:0];
        if (data_valid_i) begin
          read_index_q <= read_index_q + 1'b1;
          state_q <= StartLow;
        end
      end
      StartLow: if (access_done) state_q <= StartHigh;
      StartHigh: if (access_done) state_q <= Execute;
      Execute: begin
        timestamp_q  <= cycles_i;
        completion_q <= completion_i;
        if (finish_i) state_q <= FinishLow;
      end
      FinishLow: if (access_done) state_q <= FinishHigh;
      FinishHigh: if (access_done) state_q <= FreeSlot;
      FreeSlot: if (access_done) state_q <= WriteReadIndex;
      WriteReadIndex: if (access_done) state_q <= WriteCompletion;
      default:  // WriteCompletion
      if (access_done) begin
        slot_q <= slot_q == SlotBits'(FirstSlot + Slots - 1) ? SlotBits'(FirstSlot) : slot_q + 1'b1;
        interrupt_o <= 1'b1;
        state_q <= ReadHeader;
      end
    endcase
    if (rst_i) begin
      state_q <= ReadHeader;
      slot_q <= SlotBits'(FirstSlot);
      {read_index_q, interrupt_o} <= '0;
    end
  end
endmodule
