// The side of an accelerator that faces the host: its memory map, its ring of packets, and the sharing of local
// memory between the host, the ring and the module that executes the packets.
//
// Parameters:
//   LocalSize      The size of local memory in bytes, a power of two.
//   MemoryLatency  The cycles from memory_address_o to memory_data_i.
//   IsOnChip, Identity  See almaif_control.
//
// Ports:
//   is_reset_o      The host holds the accelerator in reset.
//   packet_valid_o  The executor must run the packet at the address packet_o, and then raise finish_i with
//                   the completion word.
//   request_i to data_o  The executor's port of local memory, which it has while packet_valid_o is high. An
//                   access waits for grant_o. A read's data comes MemoryLatency + 1 cycles later, with
//                   data_valid_o.
//   memory_*        Local memory. An access without strobes is a read.
//   The others are those of almaif_control and almaif_ring.
`include "almaif_axi.svh"

module almaif_command_queue #(
    parameter int LocalSize = 16384,
    parameter int MemoryLatency = 2,
    parameter logic IsOnChip = 1'b0,
    parameter logic [127:0] Identity = '0,
    parameter int Bits = $clog2(LocalSize)
) (
    input  logic                                clk_i,
    input  logic                                rst_i,
    input  logic [almaif_pkg::AddressWidth-1:0] base_i,
    `ALMAIF_LITE_PORTS(control, input, output, 1, almaif_pkg::WindowBits),
    output logic                                interrupt_o,
    output logic                                busy_o,
    output logic                                is_reset_o,
    input  logic                                bus_idle_i,
    input  logic                                progress_i,
    output logic                                packet_valid_o,
    output logic [                    Bits-1:0] packet_o,
    input  logic                                finish_i,
    input  logic [                         1:0] completion_i,
    input  logic                                request_i,
    output logic                                grant_o,
    input  logic                                write_i,
    input  logic [                    Bits-1:2] address_i,
    input  logic [                        31:0] data_i,
    output logic                                data_valid_o,
    output logic [                        31:0] data_o,
    output logic                                memory_request_o,
    output logic [                    Bits-1:2] memory_address_o,
    output logic [                         3:0] memory_strobe_o,
    output logic [                        31:0] memory_data_o,
    input  logic [                        31:0] memory_data_i
);
  localparam int Slots = 31;
  localparam int QueueSize = (Slots + 1) * almaif_pkg::PacketSize;

  // Local memory is addressed by words.
  // verilator lint_off UNUSEDSIGNAL
  logic [almaif_pkg::WindowBits-1:0] host_address;
  logic [Bits-1:0] ring_address;
  // verilator lint_on UNUSEDSIGNAL
  logic [63:0] cycles;
  logic [31:0] host_data, ring_data;
  logic [3:0] host_strobe;
  // A set bit moves through this while a read for the ring or the executor is in the memory's pipeline.
  logic [MemoryLatency:0] reads_q;
  logic is_paused, host_request, ring_request, ring_write, requests, writes;

  almaif_control #(
      .LocalSize(LocalSize), .QueueSize(QueueSize), .Latency(MemoryLatency + 1), .IsOnChip(IsOnChip),
      .Identity(Identity)
  ) control (
      .is_paused_o(is_paused), .cycles_o(cycles), .is_busy_i(busy_o), .local_request_o(host_request),
      .address_o(host_address), .strobe_o(host_strobe), .data_o(host_data), .local_data_i(memory_data_i), .*
  );
  almaif_ring #(.Slots(Slots), .Bits(Bits), .QueueStart(LocalSize - QueueSize)) ring (
      .clk_i, .rst_i(is_reset_o), .pause_i(is_paused), .cycles_i(cycles), .is_busy_o(busy_o), .interrupt_o,
      .packet_valid_o, .packet_o, .finish_i, .completion_i, .request_o(ring_request), .grant_i(grant_o),
      .write_o(ring_write), .address_o(ring_address), .data_o(ring_data), .data_valid_i(data_valid_o),
      .data_i(memory_data_i)
  );

  assign grant_o = !host_request;
  assign requests = !is_reset_o && (packet_valid_o ? request_i : ring_request);
  assign writes = packet_valid_o ? write_i : ring_write;
  assign data_valid_o = reads_q[MemoryLatency];
  assign data_o = memory_data_i;

  always_ff @(posedge clk_i) begin
    memory_request_o <= host_request || requests;
    memory_address_o <= host_request ? host_address[Bits-1:2] : packet_valid_o ? address_i : ring_address[Bits-1:2];
    memory_strobe_o <= host_request ? host_strobe : {4{requests && writes}};
    memory_data_o <= host_request ? host_data : packet_valid_o ? data_i : ring_data;
    reads_q <= {reads_q[MemoryLatency-1:0], grant_o && requests && !writes};
  end
endmodule
