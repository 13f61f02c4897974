// Runs the packets of an accelerator with compiled kernels. crates/compiler/src/abi.rs has the formats.
//
//   1. It copies the packet and the argument block from local memory into registers, and checks them.
//   2. For a slice, it divides the index of the first work-group into x, y and z.
//   3. It runs the kernel until that finishes, writes out of bounds, gets a bus error or times out.
//   4. It waits for the kernel's caches to write back, writes the report, and finishes the packet.
//
// Any packet other than a dispatch fails.
`include "almaif_kernel.svh"

module almaif_dispatcher #(
    parameter int Kernels = 1,
    parameter logic [Kernels*64-1:0] KernelIds = '0,
    // The size of the largest argument block, and the width of a byte address in local memory.
    parameter int Words = 16,
    parameter int Bits = 15
) (
    input  logic               clk_i,
    input  logic               rst_i,
    // almaif_ring.
    input  logic               packet_valid_i,
    // verilator lint_off UNUSEDSIGNAL
    input  logic [   Bits-1:0] packet_i,
    // verilator lint_on UNUSEDSIGNAL
    output logic               finish_o,
    output logic [        1:0] completion_o,
    // Local memory. A read's data comes three cycles after its grant.
    input  logic               grant_i,
    output logic               write_o,
    output logic [   Bits-1:2] address_o,
    output logic [       31:0] data_o,
    input  logic [       31:0] data_i,
    // The kernel is not stuck, though it may be in an endless loop.
    output logic               progress_o,
    output logic [Kernels-1:0] run_o,
    `ALMAIF_LAUNCH_PORTS(output, Words),
    `ALMAIF_STATUS_PORTS(input, Kernels)
);
  typedef enum logic [3:0] {
    Idle, ReadPacket, ReadArguments, Check, DivideByX, DivideByY, Start, Run, Drain, WriteReport, Finish
  } state_e;
  localparam int PacketWords = 14;
  localparam int CountBits = $clog2(Words + 33);
  // Bits of the packet's header, and the version of the argument block.
  localparam int DispatchBit = 2;
  localparam int SlicedBit = 14;
  localparam int Version = 1;
  localparam logic [1:0] Nothing = 2'd0, BadRead = 2'd1, BadWrite = 2'd2, TimedOut = 2'd3;

  state_e state_q;
  // verilator lint_off UNUSEDSIGNAL
  logic [PacketWords*32-1:0] packet_q;
  // verilator lint_on UNUSEDSIGNAL
  logic [CountBits-1:0] count_q, arriving_q;
  logic [Kernels-1:0] named, kernel_q;
  logic [31:0] quotient_q, remainder_q, first_x_q;
  logic [32:0] difference;
  logic [47:0] cycle_limit, waited_q;
  logic [63:0] offset, offset_q;
  logic [15:0] object, object_q;
  logic [1:0] report_q;
  logic is_dispatch, is_valid, packet_arrives_q, argument_arrives_q, has_failed_q, has_error_q, times_out_q;

  assign is_dispatch = packet_q[7:0] == 8'(2 ** DispatchBit);
  assign launch_is_sliced = packet_q[SlicedBit];
  assign launch_dimensions = packet_q[31:16];
  assign launch_local_size = {packet_q[64+:9], packet_q[48+:9], packet_q[32+:9]};
  assign launch_grid = packet_q[3*32+:96];
  assign launch_slice_groups = packet_q[13*32+:32];
  assign launch_group_counts = launch_arguments[5*32+:96];
  assign launch_first_group = {quotient_q, remainder_q, first_x_q};
  assign cycle_limit = launch_arguments[8*32+:48];

  for (genvar kernel = 0; kernel < Kernels; kernel++) begin : g_kernel
    assign named[kernel] = packet_q[8*32+:64] == KernelIds[kernel*64+:64];
  end
  assign is_valid = named != '0 && launch_arguments[4*32+:32] == Version
      && !(launch_is_sliced && launch_slice_groups == '0);

  always_comb begin
    object = status_bad_object[15:0];
    offset = status_bad_offset[63:0];
    for (int kernel = 1; kernel < Kernels; kernel++) begin
      if (kernel_q[kernel]) begin
        object = status_bad_object[kernel*16+:16];
        offset = status_bad_offset[kernel*64+:64];
      end
    end
  end

  assign difference = {remainder_q, quotient_q[31]}
      - {1'b0, state_q == DivideByX ? launch_group_counts[31:0] : launch_group_counts[63:32]};

  assign address_o = (state_q == ReadPacket ? packet_i[Bits-1:2] : packet_q[10*32+2+:Bits-2])
      + (Bits - 2)'(count_q);
  assign write_o = state_q == WriteReport;
  always_comb begin
    case (count_q[1:0])
      // After an error the kernel may have gone astray on bad data, so it is not to blame.
      2'd0: data_o = {30'b0, has_error_q ? Nothing : report_q};
      2'd1: data_o = 32'(object_q);
      2'd2: data_o = offset_q[31:0];
      default: data_o = offset_q[63:32];
    endcase
  end
  assign finish_o = state_q == Finish;
  assign completion_o = has_failed_q || has_error_q ? 2'd2 : 2'd1;

  almaif_delay #(.Width(CountBits + 2), .Stages(3)) arrivals (
      .clk_i, .step_i(1'b1), .data_i({count_q, state_q == ReadPacket && grant_i, state_q == ReadArguments && grant_i}),
      .data_o({arriving_q, packet_arrives_q, argument_arrives_q})
  );
  for (genvar word = 0; word < PacketWords; word++) begin : g_packet
    always_ff @(posedge clk_i) begin
      if (packet_arrives_q && arriving_q == CountBits'(word)) packet_q[word*32+:32] <= data_i;
    end
  end
  for (genvar word = 0; word < Words; word++) begin : g_arguments
    always_ff @(posedge clk_i) begin
      if (argument_arrives_q && arriving_q == CountBits'(word)) launch_arguments[word*32+:32] <= data_i;
    end
  end

  always_ff @(posedge clk_i) begin
    progress_o <= status_moves != '0;
    run_o <= state_q == Run && !rst_i ? kernel_q : '0;
    times_out_q <= state_q == Run && waited_q == cycle_limit;
    // The count starts at 1, so a limit of 0 is not reached for 2^48 cycles.
    waited_q <= state_q != Run || status_retires != '0 ? 48'd1 : waited_q + 1'b1;
    case (state_q)
      Idle: begin
        count_q <= '0;
        has_failed_q <= 1'b0;
        has_error_q <= 1'b0;
        report_q <= Nothing;
        if (packet_valid_i) state_q <= ReadPacket;
      end
      ReadPacket:
      if (grant_i) begin
        count_q <= count_q + 1'b1;
        if (count_q == CountBits'(PacketWords - 1)) begin
          count_q <= '0;
          has_failed_q <= !is_dispatch;
          state_q <= is_dispatch ? ReadArguments : Finish;
        end
      end
      // It reads three words too many, so that the last has arrived when it goes on.
      ReadArguments:
      if (grant_i) begin
        count_q <= count_q + 1'b1;
        if (count_q == CountBits'(Words + 2)) state_q <= Check;
      end
      Check: begin
        count_q <= '0;
        kernel_q <= named;
        first_x_q <= '0;
        remainder_q <= '0;
        quotient_q <= launch_is_sliced ? packet_q[12*32+:32] : '0;
        has_failed_q <= !is_valid;
        state_q <= !is_valid ? Drain : launch_is_sliced ? DivideByX : Start;
      end
      DivideByX, DivideByY: begin
        if (count_q != CountBits'(32)) begin
          count_q <= count_q + 1'b1;
          remainder_q <= difference[32] ? {remainder_q[30:0], quotient_q[31]} : difference[31:0];
          quotient_q <= {quotient_q[30:0], !difference[32]};
        end else if (state_q == DivideByX) begin
          count_q <= '0;
          first_x_q <= remainder_q;
          remainder_q <= '0;
          state_q <= DivideByY;
        end else begin
          state_q <= Start;
        end
      end
      Start: begin
        has_failed_q <= quotient_q >= launch_group_counts[95:64];
        state_q <= quotient_q >= launch_group_counts[95:64] ? Drain : Run;
      end
      Run: begin
        if ((status_bad_read != '0 && report_q == Nothing) || status_bad_write != '0) begin
          report_q <= status_bad_write != '0 ? BadWrite : BadRead;
          object_q <= object;
          offset_q <= offset;
        end
        if (times_out_q) report_q <= TimedOut;
        if (times_out_q || status_bad_write != '0) has_failed_q <= 1'b1;
        if (times_out_q || status_bad_write != '0 || has_error_q || status_is_finished != '0) state_q <= Drain;
      end
      Drain: begin
        count_q <= '0;
        if (status_is_quiet == '1) state_q <= WriteReport;
      end
      WriteReport:
      if (grant_i) begin
        count_q <= count_q + 1'b1;
        if (count_q[1:0] == 2'd3) state_q <= Finish;
      end
      default: state_q <= Idle;
    endcase
    if (state_q == Run || state_q == Drain) begin
      if (status_error != '0) has_error_q <= 1'b1;
    end
    if (rst_i) state_q <= Idle;
  end
endmodule
