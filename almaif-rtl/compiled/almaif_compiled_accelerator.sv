// An AlmaIF accelerator for compiled kernels, without the kernels. It has the template's memory map and
// ring, and almaif_dispatcher in place of almaif_launcher.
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

  logic [31:0] dispatcher_data, write_data, read_data, data;
  logic [Bits-1:0] packet;
  logic [Bits-1:2] dispatcher_address, address;
  logic [3:0] strobe;
  logic [1:0] completion;
  logic is_reset, grant, dispatcher_write, packet_valid, finish, progress, unused_request, unused_valid;

  almaif_command_queue #(.LocalSize(LocalSize), .Identity(Identity)) queue (
      .is_reset_o(is_reset), .bus_idle_i(status_is_quiet == '1), .progress_i(progress),
      .packet_valid_o(packet_valid), .packet_o(packet), .finish_i(finish), .completion_i(completion),
      .request_i(1'b1), .grant_o(grant), .write_i(dispatcher_write), .address_i(dispatcher_address),
      .data_i(dispatcher_data), .data_valid_o(unused_valid), .data_o(data), .memory_request_o(unused_request),
      .memory_address_o(address), .memory_strobe_o(strobe), .memory_data_o(write_data), .memory_data_i(read_data), .*
  );
  almaif_dispatcher #(.Kernels(Kernels), .KernelIds(KernelIds), .Words(Words), .Bits(Bits)) dispatcher (
      .rst_i(is_reset), .packet_valid_i(packet_valid), .packet_i(packet), .finish_o(finish),
      .completion_o(completion), .grant_i(grant), .write_o(dispatcher_write), .address_o(dispatcher_address),
      .data_o(dispatcher_data), .data_i(data), .progress_o(progress), .*
  );
  almaif_ram #(.Width(32), .Bits(Bits - 2), .Latency(2)) memory (
      .clk_i, .strobe_i(strobe), .write_address_i(address), .data_i(write_data), .read_address_i(address),
      .data_o(read_data)
  );
endmodule
