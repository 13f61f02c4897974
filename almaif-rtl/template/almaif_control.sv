// The AlmaIF memory map, behind the AXI4-Lite port through which the host controls an accelerator:
//
//   0x00000  the registers
//   0x08000  local memory: the data memory, and after it the command queue. If it is larger than
//            32 KiB, it starts at an offset equal to its size
//
// There is no configuration memory, since the accelerator needs no firmware.
//
// Ports:
//   base_i                   The address of the window as accelerators see it, aligned to its size.
//   is_reset_o, is_paused_o  The state that the host's commands have set. It starts in reset.
//   cycles_o                 A free-running cycle counter.
//   bus_idle_i               No memory transaction is outstanding. It may be up to three cycles late.
//   is_busy_i                Shown in the status register.
//   progress_i               Increments the progress register, which the driver's watchdog reads.
//   local_request_o          An access to local memory, with address_o, strobe_o and data_o. An access without
//                            strobes is a read, whose data local_data_i has after Latency cycles.
//
// Timing: it serves one access at a time. A write to local memory is answered three cycles after it was
// accepted, and any other access Latency + 3 cycles after. In reset, it holds the response back until
// bus_idle_i, so the host may reuse the buffers once a reset is acknowledged.
`include "almaif_axi.svh"

module almaif_control #(
    parameter int LocalSize = 16384,
    parameter int QueueSize = 2048,
    parameter int Latency = 3,
    parameter logic IsOnChip = 1'b0,
    parameter logic [127:0] Identity = '0
) (
    input  logic                                clk_i,
    input  logic                                rst_i,
    input  logic [almaif_pkg::AddressWidth-1:0] base_i,
    `ALMAIF_LITE_PORTS(control, input, output, 1, almaif_pkg::WindowBits),
    output logic                                is_reset_o,
    output logic                                is_paused_o,
    output logic [                        63:0] cycles_o,
    input  logic                                bus_idle_i,
    input  logic                                is_busy_i,
    input  logic                                progress_i,
    output logic                                local_request_o,
    output logic [  almaif_pkg::WindowBits-1:0] address_o,
    output logic [                         3:0] strobe_o,
    output logic [                        31:0] data_o,
    input  logic [                        31:0] local_data_i
);
  typedef enum logic [2:0] {Idle, Decode, Access, Await, AwaitBus, Respond} state_e;
  localparam int Bits = almaif_pkg::WindowBits;
  localparam int LocalStart = LocalSize > almaif_pkg::LocalStart ? LocalSize : almaif_pkg::LocalStart;

  state_e state_q;
  logic is_write_q, is_local, is_local_q, is_register_q, is_command_q, write_accepted;
  // A set bit moves through this while an access is in local memory's pipeline.
  logic [Latency-1:0] delay_q;
  logic [63:0] address_base;
  logic [31:0] register_value, register_value_q;
  logic [15:0] progress_q;

  assign write_accepted = state_q == Idle && control_awvalid && control_wvalid;
  assign control_awready = write_accepted;
  assign control_wready = write_accepted;
  assign control_arready = state_q == Idle && !write_accepted;
  assign control_bvalid = state_q == Respond && is_write_q;
  assign control_rvalid = state_q == Respond && !is_write_q;
  assign {control_bresp, control_rresp} = '0;
  assign is_local = address_o / Bits'(LocalSize) == Bits'(LocalStart / LocalSize);

  // A bus master reports absolute addresses. Otherwise the addresses are offsets in the window.
  assign address_base = IsOnChip ? '0 : 64'(base_i) >> Bits << Bits;
  always_comb begin
    case ({22'b0, address_o[9:2], 2'b00})
      almaif_pkg::RegStatus: register_value = 32'({is_reset_o, is_paused_o, !is_busy_i});
      almaif_pkg::RegCycles: register_value = cycles_o[31:0];
      almaif_pkg::RegCycles + 4: register_value = cycles_o[63:32];
      almaif_pkg::RegVersion: register_value = almaif_pkg::Version;
      almaif_pkg::RegCores: register_value = 1;
      almaif_pkg::RegControlSize: register_value = almaif_pkg::ControlSize;
      almaif_pkg::RegQueueSize: register_value = QueueSize;
      almaif_pkg::RegQueueStart:
        register_value = address_base[31:0] | (LocalStart + LocalSize - QueueSize);
      almaif_pkg::RegDataSize: register_value = LocalSize - QueueSize;
      almaif_pkg::RegDataStart: register_value = address_base[31:0] | LocalStart;
      almaif_pkg::RegQueueStart + 4, almaif_pkg::RegDataStart + 4: register_value = address_base[63:32];
      almaif_pkg::RegFeatures: register_value = IsOnChip ? 0 : almaif_pkg::FeatureBusMaster;
      almaif_pkg::RegFeatures + 4: register_value = almaif_pkg::FeaturesHigh;
      almaif_pkg::RegPointerSize: register_value = 8;
      almaif_pkg::RegImage: register_value = Identity[31:0];
      almaif_pkg::RegImage + 4: register_value = Identity[63:32];
      almaif_pkg::RegImage + 8: register_value = Identity[95:64];
      almaif_pkg::RegImage + 12: register_value = Identity[127:96];
      almaif_pkg::RegProgress: register_value = 32'(progress_q);
      default: register_value = '0;
    endcase
  end

  always_ff @(posedge clk_i) begin
    cycles_o <= cycles_o + 1'b1;
    if (progress_i) progress_q <= progress_q + 1'b1;
    register_value_q <= register_value;
    is_local_q <= is_local;
    is_register_q <= address_o[Bits-1:10] == '0;
    is_command_q <= state_q == Decode && strobe_o[0] && address_o == Bits'(almaif_pkg::RegCommand);
    local_request_o <= state_q == Decode && is_local && (!is_write_q || strobe_o != '0);
    delay_q <= Latency'({delay_q, state_q == Access && !(is_write_q && is_local_q)});
    if (is_command_q) begin
      if (data_o[7:0] == 8'(almaif_pkg::CommandReset)) is_reset_o <= 1'b1;
      if (data_o[7:0] == 8'(almaif_pkg::CommandRun)) {is_reset_o, is_paused_o} <= '0;
      if (data_o[7:0] == 8'(almaif_pkg::CommandPause)) is_paused_o <= 1'b1;
    end
    if (delay_q[Latency-1]) control_rdata <= is_local_q ? local_data_i : is_register_q ? register_value_q : '0;
    case (state_q)
      Idle: begin
        is_write_q <= write_accepted;
        address_o <= write_accepted ? control_awaddr : control_araddr;
        strobe_o <= write_accepted ? control_wstrb : 4'b0;
        data_o <= control_wdata;
        if (write_accepted || control_arvalid) state_q <= Decode;
      end
      Decode: state_q <= Access;
      Access: state_q <= is_write_q && is_local_q ? Respond : Await;
      Await: if (delay_q[Latency-1]) state_q <= is_reset_o ? AwaitBus : Respond;
      AwaitBus: if (bus_idle_i) state_q <= Respond;
      default: if (is_write_q ? control_bready : control_rready) state_q <= Idle;
    endcase
    if (rst_i) begin
      state_q <= Idle;
      is_reset_o <= 1'b1;
      {is_paused_o, is_command_q, delay_q, progress_q, cycles_o} <= '0;
    end
  end
endmodule
