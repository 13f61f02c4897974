// The properties of almaif_ring, for any contents of memory and any pattern of grants and delays:
//   - it passes its slots to the executor in order, each only after reading a valid header there;
//   - after the executor has finished, it frees the slot, advances the read index, writes the executor's
//     completion word and raises the interrupt, in that order;
//   - its only other writes are to the record's timestamps.
//
// The offsets here come from the AlmaIF manual, and not from almaif_pkg, so that they check that too.
module ring_proof #(
    parameter int Slots = 3
) (
    input logic        clk_i,
    input logic        rst_i,
    input logic        pause_i,
    input logic [63:0] cycles_i,
    input logic        finish_i,
    input logic [ 1:0] completion_i,
    input logic        grant_i,
    input logic        answers_i,
    input logic [31:0] data_i
);
  localparam int Bits = 13;
  localparam int QueueStart = 4096;
  typedef enum logic [2:0] {Empty, Valid, Finished, Freed, Counted, Completed} phase_e;

  logic [Bits-1:0] packet_o, address_o, slot_q, record_q;
  logic [31:0] data_o;
  logic [1:0] completion_q;
  logic [3:0] count_q, idle_q;
  logic is_busy_o, interrupt_o, packet_valid_o, request_o, write_o;
  logic reads, writes, awaits_header_q, awaits_pointer_q, data_valid_i, has_record_q, is_timestamp;
  logic is_reset_q = 1'b0;
  phase_e phase_q;

  almaif_ring #(.Slots(Slots), .Bits(Bits), .QueueStart(QueueStart)) dut (.*);

  assign reads = request_o && grant_i && !write_o;
  assign writes = request_o && grant_i && write_o;
  assign data_valid_i = answers_i && (awaits_header_q || awaits_pointer_q);
  assign is_timestamp = has_record_q && address_o - record_q >= Bits'(8) && address_o - record_q < Bits'(24);

  always_ff @(posedge clk_i) begin
    awaits_header_q <= (reads && address_o[5:0] == 0) || (awaits_header_q && !answers_i);
    awaits_pointer_q <= (reads && address_o[5:0] == 56) || (awaits_pointer_q && !answers_i);
    if (awaits_header_q && answers_i && data_i[15:0] != 16'd1 && !pause_i) phase_q <= Valid;
    if (awaits_pointer_q && answers_i) begin
      has_record_q <= data_i != '0;
      record_q <= data_i[Bits-1:0];
    end
    if (packet_valid_o && finish_i) begin
      phase_q <= Finished;
      completion_q <= completion_i;
    end
    if (writes && !is_timestamp) begin
      phase_q <= phase_q == Finished ? Freed : phase_q == Freed ? Counted : Completed;
      if (phase_q == Finished) count_q <= count_q + 1'b1;
    end
    if (interrupt_o) begin
      phase_q <= Empty;
      slot_q  <= slot_q == Bits'(QueueStart + 64 * Slots) ? Bits'(QueueStart + 64) : slot_q + Bits'(64);
    end
    idle_q <= phase_q == Empty || packet_valid_o ? '0 : idle_q + 4'(grant_i && answers_i);
    if (rst_i) begin
      is_reset_q <= 1'b1;
      {awaits_header_q, awaits_pointer_q, has_record_q, count_q, idle_q} <= '0;
      phase_q <= Empty;
      slot_q <= Bits'(QueueStart + 64);
    end
  end

  always_comb begin
    if (is_reset_q && !rst_i) begin
      // Records are aligned, and in data memory.
      if (awaits_pointer_q) assume (data_i[4:0] == '0 && !data_i[Bits-1]);
      if (packet_valid_o) assert (phase_q == Valid && packet_o == slot_q && !request_o && is_busy_o);
      if (reads && !interrupt_o) assert (address_o == slot_q + (phase_q == Valid ? Bits'(56) : '0));
      if (writes && !is_timestamp) begin
        case (phase_q)
          Finished: assert (address_o == slot_q && data_o == 32'd1);
          Freed: assert (address_o == Bits'(QueueStart + 48) && data_o[3:0] == count_q);
          default: assert (phase_q == Counted && has_record_q && address_o == record_q
              && data_o == 32'(completion_q));
        endcase
      end
      if (writes && is_timestamp) assert (phase_q == Valid || phase_q == Finished);
      if (interrupt_o) assert (phase_q == (has_record_q ? Completed : Counted));
      // The ring makes progress as long as its accesses are granted and answered.
      assert (idle_q < 4'd8);
    end
  end
endmodule
