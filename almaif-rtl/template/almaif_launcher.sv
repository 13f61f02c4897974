// Executes the packets of an accelerator with datapaths:
//
//   1. It copies the packet and its arguments from local memory into registers.
//   2. It finds the kernel by its id, counts the items, and checks that the slice lies within its launch.
//   3. It runs the kernel, or almaif_signal_waiter for a barrier, until that ends or the bus gives an error.
//   4. It stops the DMA engines, waits until the bus is idle, and finishes the packet.
//
// Parameters:
//   KernelIds  64 bits for each kernel.
//   Words      The most words of arguments that any kernel has.
//   Bits       The width of a byte address in local memory.
//
// Ports:
//   packet_valid_i to data_i  See almaif_command_queue.
//   kernel_o          One bit for each kernel, set for the one that the packet names.
//   run_o             kernel_o, while that kernel runs. is_running_o says that any does.
//   launch_*          The arguments, the launch's size, and the slice's first and last index. They are stable
//                     from the cycle before run_o rises, and the size from four cycles before.
//   kernel_indices    The length of the axis along which the named kernel's launches are split.
//   kernel_done, kernel_refused  The kernel has ended, or cannot run this launch.
//   waiter_*          See almaif_signal_waiter.
module almaif_launcher #(
    parameter int Kernels = 1,
    parameter logic [Kernels*64-1:0] KernelIds = '0,
    parameter int Words = 2,
    parameter int Bits = 14
) (
    input  logic                clk_i,
    input  logic                rst_i,
    input  logic                packet_valid_i,
    input  logic [    Bits-1:2] packet_i,
    output logic                finish_o,
    output logic [         1:0] completion_o,
    output logic                request_o,
    input  logic                grant_i,
    output logic [    Bits-1:2] address_o,
    input  logic                data_valid_i,
    input  logic [        31:0] data_i,
    input  logic                bus_idle_i,
    input  logic                bus_error_i,
    output logic [ Kernels-1:0] kernel_o,
    output logic [ Kernels-1:0] run_o,
    output logic                is_running_o,
    output logic [Words*32-1:0] launch_arguments,
    output logic [        31:0] launch_width,
    output logic [        31:0] launch_height,
    output logic [        31:0] launch_depth,
    output logic [        31:0] launch_items,
    output logic [        31:0] launch_first,
    output logic [        31:0] launch_last,
    input  logic [        31:0] kernel_indices,
    input  logic                kernel_done,
    input  logic                kernel_refused,
    output logic                waiter_run_o,
    input  logic                waiter_done_i,
    input  logic                waiter_failed_i
);
  typedef enum logic [3:0] {
    Idle, ReadPacket, Decode, ReadArguments, CountItems, AddCount, Compare, Check, Run, Barrier, Stop, Finish
  } state_e;
  localparam int PacketWords = almaif_pkg::PacketRecord / 4;

  state_e state_q;
  // Both the packet and the arguments are shifted in from the top.
  // verilator lint_off UNUSEDSIGNAL
  logic [PacketWords*32-1:0] packet_q;
  // verilator lint_on UNUSEDSIGNAL
  logic [4:0] to_request_q, to_arrive_q;
  logic [31:0] slice_first, slice_count, indices_q;
  logic [32:0] end_q;
  logic is_reading_packet_q, is_reading_arguments_q, is_last_word, is_dispatch, is_barrier, is_sliced;
  logic counts_items_q, items_counted, items_overflow, is_outside_q, is_empty_slice_q, is_empty_q, has_failed_q;

  almaif_product #(.Factors(3)) items (
      .clk_i, .run_i(counts_items_q), .factors_i({launch_depth, launch_height, launch_width}),
      .product_o(launch_items), .overflows_o(items_overflow), .done_o(items_counted)
  );

  assign is_dispatch = (packet_q[31:0] & almaif_pkg::HeaderDispatch) != '0;
  assign is_barrier = (packet_q[31:0] & almaif_pkg::HeaderBarrier) != '0;
  assign is_sliced = (packet_q[31:0] & almaif_pkg::HeaderSliced) != '0;
  assign {launch_depth, launch_height, launch_width} = packet_q[almaif_pkg::PacketGrid*8+:96];
  assign {slice_count, slice_first} = packet_q[almaif_pkg::PacketSlice*8+:64];
  assign is_last_word = data_valid_i && to_arrive_q == 5'd1;
  assign finish_o = state_q == Finish;
  assign completion_o = has_failed_q ? 2'(almaif_pkg::RecordFailure) : 2'(almaif_pkg::RecordSuccess);

  // These registers have no enables. The states from CountItems to Check give them the time to settle.
  always_ff @(posedge clk_i) begin
    for (int k = 0; k < Kernels; k++) kernel_o[k] <= packet_q[almaif_pkg::PacketKernel*8+:64] == KernelIds[k*64+:64];
    indices_q <= kernel_indices;
    end_q <= is_sliced ? 33'(slice_first) + 33'(slice_count) : 33'(indices_q);
    launch_first <= is_sliced ? slice_first : '0;
    launch_last <= end_q[31:0] - 1'b1;
    is_outside_q <= end_q > 33'(indices_q);
    is_empty_slice_q <= is_sliced && slice_count == '0;
    is_empty_q <= launch_items == '0 || indices_q == '0;
  end

  always_ff @(posedge clk_i) begin
    if (request_o && grant_i) begin
      address_o <= address_o + 1'b1;
      to_request_q <= to_request_q - 1'b1;
      request_o <= to_request_q != 5'd1;
    end
    if (data_valid_i) to_arrive_q <= to_arrive_q - 1'b1;
    if (data_valid_i && is_reading_packet_q) packet_q <= {data_i, packet_q[PacketWords*32-1:32]};
    if (data_valid_i && is_reading_arguments_q) launch_arguments <= (Words * 32)'({data_i, launch_arguments} >> 32);
    if (is_last_word) {is_reading_packet_q, is_reading_arguments_q} <= '0;
    if (bus_error_i) has_failed_q <= 1'b1;

    case (state_q)
      Idle: begin
        address_o <= packet_i;
        {to_request_q, to_arrive_q} <= {2{5'(PacketWords)}};
        {request_o, is_reading_packet_q} <= {2{packet_valid_i}};
        {counts_items_q, has_failed_q} <= '0;
        if (packet_valid_i) state_q <= ReadPacket;
      end
      ReadPacket: if (is_last_word) state_q <= Decode;
      Decode: begin
        address_o <= packet_q[almaif_pkg::PacketArguments*8+2+:Bits-2];
        {to_request_q, to_arrive_q} <= {2{5'(Words)}};
        {request_o, is_reading_arguments_q, counts_items_q} <= {3{is_dispatch}};
        waiter_run_o <= !is_dispatch && is_barrier;
        has_failed_q <= !is_dispatch && !is_barrier;
        state_q <= is_dispatch ? ReadArguments : is_barrier ? Barrier : Finish;
      end
      ReadArguments: if (is_last_word) state_q <= CountItems;
      CountItems: if (items_counted) state_q <= AddCount;
      AddCount: state_q <= Compare;
      Compare: state_q <= Check;
      Check:
      if (kernel_o == '0 || items_overflow || is_outside_q || is_empty_slice_q) begin
        has_failed_q <= 1'b1;
        state_q <= Finish;
      end else if (is_empty_q) begin
        state_q <= Finish;
      end else begin
        run_o <= kernel_o;
        is_running_o <= 1'b1;
        state_q <= Run;
      end
      Run:
      if (kernel_done || kernel_refused || has_failed_q) begin
        if (kernel_refused) has_failed_q <= 1'b1;
        {run_o, is_running_o} <= '0;
        state_q <= Stop;
      end
      Barrier:
      if (waiter_done_i || has_failed_q) begin
        if (waiter_failed_i) has_failed_q <= 1'b1;
        waiter_run_o <= 1'b0;
        state_q <= Stop;
      end
      Stop: if (bus_idle_i) state_q <= Finish;
      default: state_q <= Idle;
    endcase
    if (rst_i) begin
      state_q <= Idle;
      {request_o, is_reading_packet_q, is_reading_arguments_q, run_o, is_running_o, waiter_run_o} <= '0;
    end
  end
endmodule
