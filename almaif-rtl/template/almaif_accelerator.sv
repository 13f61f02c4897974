// An AlmaIF accelerator without its datapaths. `almacl build` generates the module almaif_region, which
// connects this one to an image's datapaths. docs/hardware.md describes how a launch runs.
//
//   host -> almaif_control -> local memory <- almaif_ring -> almaif_processor -> almaif_dma <-> datapaths
//                                                                                    |
//                                                                             the board's memory
//
// The firmware on the processor sets up each launch by writing to I/O ports, whose numbers are the Port
// constants of almaif_pkg. This module decodes those ports and holds the launch's registers.
//
// Parameters:
//   DataWidth to Sizes   See almaif_dma.
//   Parameters, Results  The number of 32-bit words that the firmware passes to the datapaths, and that
//                        it reads back from them.
//   IsOnChip             The buffers are in local memory too, and the memory port stays idle.
//   LocalSize            The size of local memory in bytes, a power of two.
//   Identity             The image id, which the driver reads back after a load.
//
// Ports, besides those of a region (see almaif_axi.svh):
//   running_o          One bit for each kernel. A datapath is held in reset while its bit is low.
//   parameters_o       Scalars and small inputs. They are stable while a kernel runs, and are cleared
//                      when its packet finishes.
//   results_i          The running datapath's small outputs, which are read after its last group.
//   in_*, out_*, inside_o, own_o  Each kernel's streams; see almaif_sequencer.
//   access_*, reply_*  The running datapath's random accesses; see almaif_word_port.
//
// Timing: one packet runs at a time. A reset command from the host stops the launch at once, but the bus
// transactions that have begun are finished.
`include "almaif_axi.svh"

module almaif_accelerator #(
    parameter int DataWidth = 64,
    parameter int Kernels = 1,
    parameter int Readers = 1,
    parameter int Writers = 1,
    parameter logic [Kernels*8-1:0] Lanes = 8'd2,
    parameter logic [Kernels*(Readers+Writers)*4-1:0] Sizes = 8'h11,
    parameter int Parameters = 1,
    parameter int Results = 1,
    parameter logic IsOnChip = 1'b0,
    parameter int LocalSize = 16384,
    parameter logic [127:0] Identity = '0
) (
    `ALMAIF_REGION_PORTS(DataWidth),
    output logic [                  Kernels-1:0] running_o,
    output logic [            Parameters*32-1:0] parameters_o,
    input  logic [               Results*32-1:0] results_i,
    output logic [                  Kernels-1:0] in_valid_o,
    input  logic [                  Kernels-1:0] in_ready_i,
    output logic [Kernels*Readers*DataWidth-1:0] in_data_o,
    output logic [               Kernels*64-1:0] inside_o,
    input  logic [                  Kernels-1:0] out_valid_i,
    output logic [                  Kernels-1:0] out_ready_o,
    input  logic [Kernels*Writers*DataWidth-1:0] out_data_i,
    output logic [               Kernels*64-1:0] own_o,
    input  logic                                 access_valid_i,
    output logic                                 access_ready_o,
    input  logic [ almaif_pkg::AddressWidth-1:0] access_address_i,
    input  logic [                          3:0] access_strobe_i,
    input  logic [                         31:0] access_data_i,
    output logic                                 reply_valid_o,
    output logic [                         31:0] reply_data_o
);
  localparam int AddressWidth = almaif_pkg::AddressWidth;
  localparam int Streams = Readers + Writers;
  localparam int Bits = $clog2(LocalSize);
  localparam int CodeBits = $clog2(almaif_pkg::FirmwareSize / 4);
  localparam int Slots = 31;
  localparam int QueueSize = (Slots + 1) * almaif_pkg::PacketSize;

  // The host's commands, and its accesses to the two memories.
  logic is_reset, is_paused, dma_idle, dma_done, code_write, host_request;
  logic [63:0] cycles;
  logic [almaif_pkg::WindowBits-1:0] host_address;
  logic [3:0] host_strobe;
  logic [31:0] host_data, local_data;
  // The ring and the processor.
  logic packet_valid, ring_request, ring_write, load_request, port_read, port_write, port_ready, finish;
  logic [Bits-1:0] packet, ring_address;
  logic [CodeBits-1:0] program_counter;
  logic [31:0] ring_data, processor_address, port, port_read_data, port_write_data;
  // The registers of the launch, which the firmware writes.
  logic run_q, bus_error_q, is_running, bus_error, datapath_access, word_ready, progress_q;
  logic [Kernels-1:0] kernel_q;
  logic [Streams*AddressWidth-1:0] bases_q;
  logic [AddressWidth-1:0] word_address_q;
  logic [31:0] start_q, first_q, last_q, read_last_q, word_q;
  // The 32-bit port of local memory, which the host, the ring and the processor share.
  logic local_request, unused;
  logic [Bits-1:2] local_address;
  logic [3:0] local_strobe;
  logic [31:0] local_write_data;
  `ALMAIF_READ_WIRES(bus, 1, 1, 1, DataWidth)
  `ALMAIF_WRITE_WIRES(bus, 1, 1, 1, DataWidth)

  almaif_control #(
      .LocalSize(LocalSize), .QueueSize(QueueSize), .IsOnChip(IsOnChip), .Identity(Identity)
  ) control (
      .is_reset_o(is_reset), .is_paused_o(is_paused), .cycles_o(cycles), .bus_idle_i(dma_idle),
      .is_busy_i(busy_o), .progress_i(progress_q), .program_counter_i(32'(program_counter)),
      .code_write_o(code_write), .local_request_o(host_request), .address_o(host_address),
      .strobe_o(host_strobe), .data_o(host_data), .local_data_i(local_data), .*
  );
  almaif_ring #(.Slots(Slots), .Bits(Bits), .QueueStart(LocalSize - QueueSize)) ring (
      .clk_i, .rst_i(is_reset), .pause_i(is_paused), .cycles_i(cycles), .is_busy_o(busy_o), .interrupt_o,
      .packet_valid_o(packet_valid), .packet_o(packet), .finish_i(finish),
      .completion_i(port_write_data[1:0]), .request_o(ring_request), .grant_i(!host_request),
      .write_o(ring_write), .address_o(ring_address), .data_o(ring_data), .data_i(local_data)
  );
  almaif_processor processor (
      .clk_i, .rst_i(is_reset), .code_write_i(code_write), .code_address_i(host_address[CodeBits+1:2]),
      .code_i(host_data), .program_counter_o(program_counter), .address_o(processor_address),
      .load_o(load_request), .load_grant_i(!host_request), .load_data_i(local_data),
      .port_read_o(port_read), .port_write_o(port_write), .port_ready_i(port_ready),
      .port_read_data_i(port_read_data), .port_write_data_o(port_write_data)
  );
  // The datapath and the firmware share the word port, and the datapath has priority.
  almaif_dma #(
      .DataWidth(DataWidth), .Kernels(Kernels), .Readers(Readers), .Writers(Writers), .Lanes(Lanes),
      .Sizes(Sizes)
  ) dma (
      .kernel_i(kernel_q), .run_i(is_running), .bases_i(bases_q), .start_i(start_q), .first_i(first_q),
      .last_i(last_q), .read_last_i(read_last_q), .done_o(dma_done), .idle_o(dma_idle),
      .error_o(bus_error),
      .word_valid_i(datapath_access || (port_write && port == almaif_pkg::PortAccess && !is_reset)),
      .word_ready_o(word_ready), .word_address_i(datapath_access ? access_address_i : word_address_q),
      .word_strobe_i(datapath_access ? access_strobe_i : port_write_data[3:0]),
      .word_data_i(datapath_access ? access_data_i : word_q),
      `ALMAIF_READ(m, bus), `ALMAIF_WRITE(m, bus), .*
  );

  assign unused = ^{processor_address, host_address, ring_address[1:0], local_request};
  assign is_running = run_q && !is_reset;
  assign running_o = is_running ? kernel_q : '0;
  assign datapath_access = access_valid_i && is_running && !dma_done;
  assign access_ready_o = word_ready && !dma_done;
  assign port = 32'(processor_address[almaif_pkg::PortBits-1:0]);
  assign finish = port_write && port == almaif_pkg::PortFinish;

  // What the firmware reads from each port. The processor stalls while port_ready is low.
  always_comb begin
    port_ready = 1'b1;
    port_read_data = '0;
    for (int i = 0; i < Results; i++) begin
      if (port_read && port == almaif_pkg::PortWords + i) port_read_data = results_i[i*32+:32];
    end
    case (port)
      almaif_pkg::PortPacket: begin
        port_ready = packet_valid;
        port_read_data = 32'(packet);
      end
      almaif_pkg::PortOutcome: begin
        port_ready = dma_idle && (dma_done || !run_q);
        port_read_data = 32'(bus_error_q);
      end
      almaif_pkg::PortAccess, almaif_pkg::PortWord: begin
        port_ready = word_ready;
        port_read_data = reply_data_o;
      end
      almaif_pkg::PortWindowLow: port_read_data = base_i[31:0];
      almaif_pkg::PortWindowHigh: port_read_data = 32'(base_i[AddressWidth-1:32]);
      default: ;
    endcase
  end

  always_ff @(posedge clk_i) begin
    // The driver's watchdog counts a group in or out of the datapath, or a random access, as progress.
    progress_q <= (running_o & (in_valid_o & in_ready_i | out_valid_i & out_ready_o)) != '0 || reply_valid_o;
    if (bus_error) bus_error_q <= 1'b1;
    if (port_write) begin
      case (port)
        almaif_pkg::PortKernel: kernel_q <= port_write_data[Kernels-1:0];
        almaif_pkg::PortRun: run_q <= 1'b1;
        almaif_pkg::PortStart: start_q <= port_write_data;
        almaif_pkg::PortFirst: first_q <= port_write_data;
        almaif_pkg::PortLast: last_q <= port_write_data;
        almaif_pkg::PortReadLast: read_last_q <= port_write_data;
        almaif_pkg::PortWord: word_q <= port_write_data;
        almaif_pkg::PortAddress: word_address_q[31:0] <= port_write_data;
        almaif_pkg::PortAddress + 1: word_address_q[AddressWidth-1:32] <= port_write_data[AddressWidth-33:0];
        default: ;
      endcase
      for (int i = 0; i < Streams; i++) begin
        if (port == almaif_pkg::PortBases + 2 * i) bases_q[i*AddressWidth+:32] <= port_write_data;
        if (port == almaif_pkg::PortBases + 2 * i + 1)
          bases_q[i*AddressWidth+32+:AddressWidth-32] <= port_write_data[AddressWidth-33:0];
      end
      for (int i = 0; i < Parameters; i++) begin
        if (port == almaif_pkg::PortWords + i) parameters_o[i*32+:32] <= port_write_data;
      end
    end
    if (finish || is_reset) begin
      run_q <= 1'b0;
      bus_error_q <= 1'b0;
      parameters_o <= '0;
    end
  end

  // The host has priority. Otherwise the processor has the port while a packet executes, and the ring
  // has it between packets.
  assign local_request = host_request || ring_request || load_request;
  assign local_address = host_request ? host_address[Bits-1:2] : packet_valid ? processor_address[Bits-1:2]
      : ring_address[Bits-1:2];
  assign local_strobe = host_request ? host_strobe : {4{ring_request && ring_write}};
  assign local_write_data = host_request ? host_data : ring_data;

  if (IsOnChip) begin : g_on_chip
    logic unused_memory;

    almaif_on_chip_memory #(.DataWidth(DataWidth), .Bits(Bits)) memory (
        .clk_i, .rst_i, .request_i(local_request), .address_i(local_address), .strobe_i(local_strobe),
        .data_i(local_write_data), .data_o(local_data), `ALMAIF_READ(s, bus), `ALMAIF_WRITE(s, bus)
    );
    assign {memory_arvalid, memory_araddr, memory_arlen, memory_rready, memory_bready} = '0;
    assign {memory_awvalid, memory_awaddr, memory_awlen, memory_wvalid, memory_wdata, memory_wstrb,
        memory_wlast} = '0;
    assign unused_memory = ^{memory_arready, memory_rvalid, memory_rdata, memory_rresp, memory_rlast,
                             memory_awready, memory_wready, memory_bvalid, memory_bresp};
  end else begin : g_external
    almaif_ram #(.Width(32), .Bits(Bits - 2)) memory (
        .clk_i, .strobe_i(local_strobe), .write_address_i(local_address), .data_i(local_write_data),
        .read_address_i(local_address), .data_o(local_data)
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
