// Whatever memory holds and whenever it grants: the ring offers its slots in order, each only after
// reading a valid header there. It frees the slot and counts the packet only after the processor has
// finished, then writes the processor's completion word, and then interrupts. It writes nowhere else
// but the record's timestamps. The offsets here are the AlmaIF manual's.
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
  logic reads, writes, has_header_q, has_pointer_q, has_record_q, is_timestamp;
  logic is_reset_q = 1'b0;
  phase_e phase_q;

  almaif_ring #(.Slots(Slots), .Bits(Bits), .QueueStart(QueueStart)) dut (.*);

  assign reads = request_o && grant_i && !write_o;
  assign writes = request_o && grant_i && write_o;
  assign is_timestamp = has_record_q && address_o - record_q >= Bits'(8) && address_o - record_q < Bits'(24);

  always_ff @(posedge clk_i) begin
    has_header_q <= reads && address_o[5:0] == 0;
    has_pointer_q <= reads && address_o[5:0] == 56;
    if (has_header_q && data_i[15:0] != 16'd1 && !pause_i) phase_q <= Valid;
    if (has_pointer_q) {has_record_q, record_q} <= {data_i != '0, data_i[Bits-1:0]};
    if (packet_valid_o && finish_i) {phase_q, completion_q} <= {Finished, completion_i};
    if (writes && !is_timestamp) begin
      phase_q <= phase_q == Finished ? Freed : phase_q == Freed ? Counted : Completed;
      if (phase_q == Finished) count_q <= count_q + 1'b1;
    end
    if (interrupt_o) begin
      phase_q <= Empty;
      slot_q  <= slot_q == Bits'(QueueStart + 64 * Slots) ? Bits'(QueueStart + 64) : slot_q + Bits'(64);
    end
    idle_q <= phase_q == Empty || packet_valid_o ? '0 : idle_q + 4'(grant_i);
    if (rst_i) begin
      {is_reset_q, has_header_q, has_pointer_q, has_record_q, count_q, idle_q} <= 12'h800;
      phase_q <= Empty;
      slot_q <= Bits'(QueueStart + 64);
    end
  end

  always_comb begin
    if (is_reset_q && !rst_i) begin
      // Records are aligned, and in data memory.
      if (has_pointer_q) assume (data_i[4:0] == '0 && !data_i[Bits-1]);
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
      // Given its grants, it never stands still.
      assert (idle_q < 4'd8);
    end
  end
endmodule
