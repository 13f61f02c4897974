// An AlmaIF accelerator without its kernels. `almacl build` generates a module almaif_kernel_N around each
// datapath, and the module almaif_region, which connects those to this one. docs/hardware.md describes how a
// launch runs.
//
//   host <-> almaif_command_queue <-> almaif_launcher -> kernels <-> almaif_dma <-> the board's memory
//
// Parameters:
//   DataWidth to Outstanding  See almaif_dma.
//   Kernels to Words          See almaif_launcher.
//   IsOnChip   The buffers are in local memory too, and the memory port stays idle.
//   LocalSize  The size of local memory in bytes, a power of two.
//   Identity   The image id, which the driver reads back after a load.
//
// Ports, besides those of a region (see almaif_axi.svh), of which those from a kernel must be those of the
// kernel that kernel_o names:
//   kernel_o, run_o, launch_*, kernel_*  See almaif_launcher.
//   kernel_progress    The kernel has moved some data, so it is not stuck.
//   read_*, write_*    See almaif_reader and almaif_writer.
//   access_*, reply_*  See almaif_word_port.
//
// Timing: one packet runs at a time. A reset command from the host stops the launch at once, but the bus
// transactions that have begun are finished.
`include "almaif_axi.svh"
`include "almaif_engine.svh"

module almaif_accelerator #(
    parameter int DataWidth = 64,
    parameter int Readers = 1,
    parameter int Writers = 1,
    parameter logic HasWordWrites = 1'b0,
    parameter int Outstanding = 32,
    parameter int Kernels = 1,
    parameter logic [Kernels*64-1:0] KernelIds = '0,
    parameter int Words = 2,
    parameter logic IsOnChip = 1'b0,
    parameter int LocalSize = 16384,
    parameter logic [127:0] Identity = '0
) (
    `ALMAIF_REGION_PORTS(DataWidth),
    output logic [                 Kernels-1:0] kernel_o,
    output logic [                 Kernels-1:0] run_o,
    output logic [                Words*32-1:0] launch_arguments,
    output logic [                        31:0] launch_width,
    output logic [                        31:0] launch_height,
    output logic [                        31:0] launch_depth,
    output logic [                        31:0] launch_items,
    output logic [                        31:0] launch_first,
    output logic [                        31:0] launch_last,
    output logic [                         1:0] launch_hold,
    input  logic [                        31:0] kernel_indices,
    input  logic                                kernel_done,
    input  logic                                kernel_refused,
    input  logic                                kernel_progress,
    `ALMAIF_READER_PORTS(input, output, Readers, DataWidth),
    `ALMAIF_WRITER_PORTS(input, output, Writers, DataWidth),
    input  logic                                access_valid,
    output logic                                access_ready,
    input  logic [almaif_pkg::AddressWidth-1:0] access_address,
    input  logic [                         3:0] access_strobe,
    input  logic [                        31:0] access_data,
    output logic                                reply_valid,
    output logic [                        31:0] reply_data
);
  localparam int Bits = $clog2(LocalSize);

  // verilator lint_off UNUSEDSIGNAL
  logic [Bits-1:0] packet;
  logic local_request;
  // verilator lint_on UNUSEDSIGNAL
  logic [almaif_pkg::AddressWidth-1:0] signal_address;
  logic [Bits-1:2] launcher_address, waiter_address, local_address;
  logic [31:0] data, local_write_data, local_read_data;
  logic [3:0] local_strobe;
  logic [1:0] completion;
  logic is_reset, is_running, packet_valid, finish, grant, data_valid, bus_idle, bus_error, progress_q;
  logic launcher_request, waiter_request, waiter_run, waiter_done, waiter_failed, reads_signal, uses_access;
  `ALMAIF_READ_WIRES(bus, 1, 1, 1, DataWidth)
  `ALMAIF_WRITE_WIRES(bus, 1, 1, 1, DataWidth)

  almaif_command_queue #(
      .LocalSize(LocalSize), .MemoryLatency(IsOnChip ? 4 : 2), .IsOnChip(IsOnChip), .Identity(Identity)
  ) queue (
      .is_reset_o(is_reset), .bus_idle_i(bus_idle), .progress_i(progress_q), .packet_valid_o(packet_valid),
      .packet_o(packet), .finish_i(finish), .completion_i(completion),
      .request_i(launcher_request || waiter_request), .grant_o(grant), .write_i(1'b0),
      .address_i(waiter_run ? waiter_address : launcher_address), .data_i(32'b0),
      .data_valid_o(data_valid), .data_o(data), .memory_request_o(local_request), .memory_address_o(local_address),
      .memory_strobe_o(local_strobe), .memory_data_o(local_write_data), .memory_data_i(local_read_data), .*
  );
  almaif_launcher #(.Kernels(Kernels), .KernelIds(KernelIds), .Words(Words), .Bits(Bits)) launcher (
      .rst_i(rst_i || is_reset), .packet_valid_i(packet_valid), .packet_i(packet[Bits-1:2]), .finish_o(finish),
      .completion_o(completion), .request_o(launcher_request), .grant_i(grant), .address_o(launcher_address),
      .data_valid_i(data_valid), .data_i(data), .bus_idle_i(bus_idle), .bus_error_i(bus_error),
      .is_running_o(is_running), .waiter_run_o(waiter_run), .waiter_done_i(waiter_done),
      .waiter_failed_i(waiter_failed), .*
  );
  almaif_signal_waiter #(.Bits(Bits), .IsOnChip(IsOnChip)) waiter (
      .clk_i, .run_i(waiter_run), .base_i, .packet_i(packet[Bits-1:2]), .done_o(waiter_done),
      .failed_o(waiter_failed), .request_o(waiter_request), .grant_i(grant), .address_o(waiter_address),
      .data_valid_i(data_valid), .data_i(data), .word_valid_o(reads_signal), .word_ready_i(access_ready),
      .word_address_o(signal_address), .reply_valid_i(reply_valid), .reply_data_i(reply_data)
  );
  almaif_dma #(
      .DataWidth(DataWidth), .Readers(Readers), .Writers(Writers), .HasWordWrites(HasWordWrites),
      .Outstanding(Outstanding)
  ) dma (
      .run_i(is_running), .idle_o(bus_idle), .error_o(bus_error),
      .word_valid_i(uses_access ? access_valid : reads_signal), .word_ready_o(access_ready),
      .word_address_i(uses_access ? access_address : signal_address), .word_strobe_i(uses_access ? access_strobe : '0),
      .word_data_i(access_data), .reply_valid_o(reply_valid), .reply_data_o(reply_data),
      `ALMAIF_READ(m, bus), `ALMAIF_WRITE(m, bus), .*
  );

  assign launch_hold = hold_i;
  assign uses_access = HasWordWrites && is_running;
  always_ff @(posedge clk_i) begin
    progress_q <= (is_running && kernel_progress) || (read_valid & read_ready) != '0 || bus_bvalid || reply_valid;
  end

  if (IsOnChip) begin : g_on_chip
    logic unused_memory;

    almaif_on_chip_memory #(.DataWidth(DataWidth), .Bits(Bits)) memory (
        .clk_i, .rst_i, .request_i(local_request), .address_i(local_address), .strobe_i(local_strobe),
        .data_i(local_write_data), .data_o(local_read_data), `ALMAIF_READ(s, bus), `ALMAIF_WRITE(s, bus)
    );
    assign {memory_arvalid, memory_araddr, memory_arlen, memory_rready, memory_bready} = '0;
    assign {memory_awvalid, memory_awaddr, memory_awlen, memory_wvalid, memory_wdata, memory_wstrb,
        memory_wlast} = '0;
    assign unused_memory = ^{memory_arready, memory_rvalid, memory_rdata, memory_rresp, memory_rlast,
                             memory_awready, memory_wready, memory_bvalid, memory_bresp};
  end else begin : g_external
    almaif_ram #(.Width(32), .Bits(Bits - 2), .Latency(2)) memory (
        .clk_i, .strobe_i(local_strobe), .write_address_i(local_address), .data_i(local_write_data),
        .read_address_i(local_address), .data_o(local_read_data)
    );
    // The DMA engines' bus is the region's memory port.
    assign {memory_arvalid, memory_araddr, memory_arlen, memory_rready} =
        {bus_arvalid, bus_araddr, bus_arlen, bus_rready};
    assign {memory_awvalid, memory_awaddr, memory_awlen, memory_bready} =
        {bus_awvalid, bus_awaddr, bus_awlen, bus_bready};
    assign {memory_wvalid, memory_wlast, memory_wstrb, memory_wdata} =
        {bus_wvalid, bus_wlast, bus_wstrb, bus_wdata};
    assign {bus_arready, bus_rvalid, bus_rlast, bus_rresp, bus_rdata} =
        {memory_arready, memory_rvalid, memory_rlast, memory_rresp, memory_rdata};
    assign {bus_awready, bus_wready, bus_bvalid, bus_bresp} =
        {memory_awready, memory_wready, memory_bvalid, memory_bresp};
  end
endmodule
