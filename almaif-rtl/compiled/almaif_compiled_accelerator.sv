// An AlmaIF accelerator for compiled kernels, without the kernels. It has the template's memory map and
// ring, and almaif_dispatcher in place of the processor, so it needs no firmware.
`include "almaif_axi.svh"
`include "almaif_kernel.svh"

module almaif_compiled_accelerator #(
    // These are as for almaif_dispatcher.
    parameter int Kernels = 1,
    parameter logic [Kernels*64-1:0] KernelIds = '0,
    parameter int Words = 16,
    parameter logic [127:0] Identity = '0
) (
    input  logic                                clk_i,
    input  logic                                rst_i,
    input  logic [almaif_pkg::AddressWidth-1:0] base_i,
    `ALMAIF_LITE_PORTS(control, input, output, 1, almaif_pkg::WindowBits),
    output logic                                interrupt_o,
    output logic                                busy_o,
    output logic [                 Kernels-1:0] run_o,
    `ALMAIF_LAUNCH_PORTS(output, Words),
    `ALMAIF_STATUS_PORTS(input, Kernels)
);
  localparam int LocalSize = 32768;
  localparam int Bits = $clog2(LocalSize);
  localparam int Slots = 31;
  localparam int QueueSize = (Slots + 1) * almaif_pkg::PacketSize;

  // Local memory is addressed by words, and has no room for firmware.
  // verilator lint_off UNUSEDSIGNAL
  logic [almaif_pkg::WindowBits-1:0] host_address;
  logic [Bits-1:0] ring_address;
  logic code_write;
  // verilator lint_on UNUSEDSIGNAL
  logic [63:0] cycles;
  logic [31:0] host_data, ring_data, dispatcher_data, write_data, local_data;
  logic [Bits-1:0] packet;
  logic [Bits-1:2] dispatcher_address, address;
  logic [3:0] host_strobe, strobe;
  logic [1:0] completion;
  logic is_reset, is_paused, host_request, ring_request, ring_write, dispatcher_write, packet_valid, finish;
  logic progress;

  almaif_control #(.LocalSize(LocalSize), .QueueSize(QueueSize), .Identity(Identity)) control (
      .is_reset_o(is_reset), .is_paused_o(is_paused), .cycles_o(cycles), .bus_idle_i(status_is_quiet == '1),
      .is_busy_i(busy_o), .progress_i(progress), .program_counter_i(32'b0), .code_write_o(code_write),
      .local_request_o(host_request), .address_o(host_address), .strobe_o(host_strobe), .data_o(host_data),
      .local_data_i(local_data), .*
  );
  almaif_ring #(.Slots(Slots), .Bits(Bits), .QueueStart(LocalSize - QueueSize)) ring (
      .clk_i, .rst_i(is_reset), .pause_i(is_paused), .cycles_i(cycles), .is_busy_o(busy_o), .interrupt_o,
      .packet_valid_o(packet_valid), .packet_o(packet), .finish_i(finish), .completion_i(completion),
      .request_o(ring_request), .grant_i(!host_request), .write_o(ring_write), .address_o(ring_address),
      .data_o(ring_data), .data_i(local_data)
  );
  almaif_dispatcher #(.Kernels(Kernels), .KernelIds(KernelIds), .Words(Words), .Bits(Bits)) dispatcher (
      .rst_i(is_reset), .packet_valid_i(packet_valid), .packet_i(packet), .finish_o(finish),
      .completion_o(completion), .grant_i(!host_request), .write_o(dispatcher_write),
      .address_o(dispatcher_address), .data_o(dispatcher_data), .data_i(local_data), .progress_o(progress), .*
  );
  almaif_ram #(.Width(32), .Bits(Bits - 2)) memory (
      .clk_i, .strobe_i(strobe), .write_address_i(address), .data_i(write_data), .read_address_i(address),
      .data_o(local_data)
  );

  // The host has priority. The ring leaves local memory to the dispatcher while a packet is on offer.
  always_comb begin
    if (host_request) begin
      address = host_address[Bits-1:2];
      strobe = host_strobe;
      write_data = host_data;
    end else if (packet_valid) begin
      address = dispatcher_address;
      strobe = {4{dispatcher_write && !is_reset}};
      write_data = dispatcher_data;
    end else begin
      address = ring_address[Bits-1:2];
      strobe = {4{ring_request && ring_write}};
      write_data = ring_data;
    end
  end
endmodule
