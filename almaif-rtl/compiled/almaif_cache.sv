// A write-back cache between some of a compiled kernel's access ports and board memory. A line is one
// beat of the bus.
//
//   1. almaif_cache_tags looks a request up, and asks for its line if that is missing.
//   2. The request waits in a queue, hit or miss, so that up to Depth misses are in flight.
//   3. At the head of the queue the old line is evicted, the new one is written when it has arrived, and
//      almaif_line_memory carries the request out.
//
// Nothing is prefetched, so only lines that the kernel accesses reach the bus. When run_i falls, the cache
// finishes its requests and writes all dirty lines back; is_quiet_o then says that memory has them.
`include "almaif_axi.svh"

module almaif_cache #(
    parameter int DataWidth = 512,
    parameter int Ports = 1,
    // The most lanes that one of the ports has.
    parameter int Lanes = 4,
    parameter int Sets = 128,
    parameter logic HasLoads = 1'b1,
    // These are as for almaif_line_memory.
    parameter int Granule = 4,
    parameter int DataBits = 512,
    parameter logic HasStores = 1'b1,
    parameter logic HasAtomics = 1'b0
) (
    input  logic                                            clk_i,
    input  logic                                            rst_i,
    input  logic                                            run_i,
    output logic                                            is_quiet_o,
    output logic                                            error_o,
    input  logic [                               Ports-1:0] request_valid_i,
    output logic [                               Ports-1:0] request_ready_o,
    input  logic [Ports*almaif_memory_pkg::RequestBits-1:0] requests_i,
    input  logic [                      Ports*DataBits-1:0] request_data_i,
    output logic                                            response_valid_o,
    output logic [          almaif_memory_pkg::TagBits-1:0] response_tag_o,
    output logic [                            DataBits-1:0] response_data_o,
    `ALMAIF_MANAGER(m, DataWidth)
);
  localparam int Depth = 256;
  localparam int RequestBits = almaif_memory_pkg::RequestBits;
  localparam int LineBytes = DataWidth / 8;
  localparam int LineAddressBits = almaif_pkg::AddressWidth - $clog2(LineBytes);
  localparam int Granules = LineBytes / Granule;
  localparam int SetBits = $clog2(Sets);
  localparam logic HasReads = HasLoads || HasAtomics;
  localparam logic HasWrites = HasStores || HasAtomics;
  // The queues leave out the upper fields of a request and of a command if the cache has no use for them, which
  // saves a block RAM in each. Those fields then read as zero.
  localparam int ShiftBits = $clog2(LineBytes);
  localparam int PortBits = Ports > 1 ? $clog2(Ports) : 1;
  localparam int LoadBits = PortBits + almaif_memory_pkg::SlotBits + Lanes + 1 + ShiftBits;
  localparam int WholeRequestBits = 5 + 2 + Granules + LoadBits;
  localparam int QueuedRequestBits = HasAtomics ? WholeRequestBits : HasStores ? 2 + Granules + LoadBits : LoadBits;
  localparam int WholeCommandBits = LineAddressBits + Granules + 2 + SetBits + 1;
  localparam int CommandBits = HasWrites ? WholeCommandBits : SetBits + 1;

  // A cache that only reads, or only writes, leaves some of these unused.
  // verilator lint_off UNUSEDSIGNAL
  // The request that the arbiter has chosen.
  almaif_memory_pkg::request_t chosen;
  almaif_memory_pkg::tag_t chosen_tag;
  logic [RequestBits-1:0] chosen_bits;
  logic [almaif_memory_pkg::MaxLineBytes-1:0] chosen_bytes;
  logic [Granules-1:0] chosen_strobe;
  logic [DataBits-1:0] chosen_data;
  logic is_chosen, lookup_has_room, queue_has_room, is_accepted;
  // The lookup, and the command that it gives.
  logic [LineAddressBits-1:0] lookup_line, old_line, new_line;
  logic [Granules-1:0] lookup_strobe, dirty;
  logic [SetBits-1:0] set;
  logic [9:0] looked_up_since_eviction, since_eviction;
  logic [LineAddressBits-1:0] looked_up_line;
  logic [CommandBits-1:0] command;
  logic [1:0] lookup_kind;
  logic lookup_valid, lookup_ready, lookup_must_fetch, tags_are_idle;
  logic is_looked_up, looked_up_has_room, has_request, looked_up_evicts, evicts, looked_up_fetches, fetches;
  logic has_command, command_ready, command_valid, commands_have_room, fetch_has_room, must_wait;
  // The command and the request at the head of the queue.
  almaif_memory_pkg::request_t head;
  logic [RequestBits-1:0] head_bits, access;
  logic [QueuedRequestBits-1:0] queued_request;
  logic [CommandBits-1:0] queued_command;
  logic [ShiftBits-1:0] head_shift;
  logic [almaif_memory_pkg::MaxLineBytes-1:0] head_bytes;
  logic [1:0] head_kind;
  logic [3:0] head_atomic;
  logic [PortBits-1:0] head_port;
  logic [almaif_memory_pkg::SlotBits-1:0] head_slot;
  logic [Lanes-1:0] head_lanes;
  almaif_memory_pkg::tag_t head_tag;
  logic [DataBits-1:0] head_data;
  logic [LineAddressBits-1:0] head_old_line;
  logic [Granules-1:0] head_strobe, head_dirty;
  logic [SetBits-1:0] head_set, access_set;
  logic head_valid, head_is_wide, head_is_last, head_has_request, head_evicts, head_fetches, is_head_done;
  // The data.
  logic [DataWidth-1:0] fetched_data, line_data;
  logic [9:0] commands;
  logic has_no_commands;
  logic has_fetched, fills, access_valid, access_ready, memory_is_idle, is_drained, read_error, write_error;
  logic [4:0] unused;
  // verilator lint_on UNUSEDSIGNAL

  almaif_port_arbiter #(.Ports(Ports), .DataBits(DataBits)) arbiter (
      .clk_i, .rst_i(!run_i), .valid_i(request_valid_i), .ready_o(request_ready_o), .requests_i,
      .data_i(request_data_i), .valid_o(is_chosen), .ready_i(lookup_has_room && queue_has_room),
      .request_o(chosen_bits), .data_o(chosen_data)
  );
  assign chosen = chosen_bits;
  assign chosen_bytes = chosen.strobe;
  assign chosen_tag = chosen.tag;
  for (genvar granule = 0; granule < Granules; granule++) begin : g_strobe
    assign chosen_strobe[granule] = chosen_bytes[granule*Granule];
  end
  assign is_accepted = is_chosen && lookup_has_room && queue_has_room;

  almaif_skid #(.Width(LineAddressBits + Granules + 3)) lookups (
      .clk_i, .rst_i, .in_valid_i(is_accepted), .in_ready_o(lookup_has_room),
      .in_data_i({LineAddressBits'(chosen.address >> $clog2(LineBytes)), chosen_strobe, chosen.kind,
                  chosen.must_fetch}),
      .out_valid_o(lookup_valid), .out_ready_i(lookup_ready),
      .out_data_o({lookup_line, lookup_strobe, lookup_kind, lookup_must_fetch})
  );
  almaif_cache_tags #(
      .LineAddressBits(LineAddressBits), .Sets(Sets), .Granules(Granules), .HasReads(HasReads),
      .HasWrites(HasWrites)
  ) tags (
      .clk_i, .rst_i, .run_i, .is_idle_o(tags_are_idle), .in_valid_i(lookup_valid), .in_ready_o(lookup_ready),
      .line_i(lookup_line), .strobe_i(lookup_strobe), .kind_i(lookup_kind), .must_fetch_i(lookup_must_fetch),
      .out_valid_o(is_looked_up), .out_ready_i(looked_up_has_room), .set_o(set), .has_request_o(has_request),
      .evicts_o(looked_up_evicts), .old_line_o(old_line), .fetches_o(looked_up_fetches),
      .new_line_o(looked_up_line), .dirty_o(dirty), .since_eviction_o(looked_up_since_eviction)
  );
  almaif_skid #(.Width(10 + LineAddressBits + 2 + CommandBits)) looked_up (
      .clk_i, .rst_i, .in_valid_i(is_looked_up), .in_ready_o(looked_up_has_room),
      .in_data_i({looked_up_since_eviction, looked_up_line, looked_up_fetches, looked_up_evicts,
                  CommandBits'({old_line, dirty, has_request, looked_up_evicts, set, looked_up_fetches})}),
      .out_valid_o(has_command), .out_ready_i(command_ready),
      .out_data_o({since_eviction, new_line, fetches, evicts, command})
  );
  assign command_ready = commands_have_room && fetch_has_room && !must_wait;
  assign command_valid = has_command && command_ready;

  // A request goes straight to its queue, and so reaches the head no later than its command.
  // The command has its set, so the queue leaves its address out.
  almaif_buffered_fifo #(.Width(QueuedRequestBits), .Depth(Depth)) requests (
      .clk_i, .rst_i, .in_valid_i(is_accepted), .in_ready_o(queue_has_room),
      .in_data_i(QueuedRequestBits'({chosen.atomic, chosen.is_wide, chosen.kind, chosen_strobe,
                                     PortBits'(chosen_tag.port), chosen_tag.slot, Lanes'(chosen_tag.lanes),
                                     chosen_tag.is_last, ShiftBits'(chosen.shift)})),
      .out_valid_o(unused[0]), .out_ready_i(is_head_done && (head_has_request || !HasWrites)),
      .out_data_o(queued_request)
  );
  almaif_buffered_fifo #(.Width(CommandBits), .Depth(Depth)) command_queue (
      .clk_i, .rst_i, .in_valid_i(command_valid), .in_ready_o(commands_have_room), .in_data_i(command),
      .out_valid_o(head_valid), .out_ready_i(is_head_done), .out_data_o(queued_command)
  );
  assign {head_atomic, head_is_wide, head_kind, head_strobe, head_port, head_slot, head_lanes, head_is_last,
          head_shift} = WholeRequestBits'(queued_request);
  assign {head_old_line, head_dirty, head_has_request, head_evicts, head_set, head_fetches} =
      WholeCommandBits'(queued_command);
  assign head_tag.port = almaif_memory_pkg::PortBits'(head_port);
  assign head_tag.slot = head_slot;
  assign head_tag.lanes = almaif_memory_pkg::MaxLanes'(head_lanes);
  assign head_tag.is_last = head_is_last;
  assign head.address = '0;
  assign head.shift = 6'(head_shift);
  assign head.strobe = head_bytes;
  assign head.kind = head_kind;
  assign head.atomic = head_atomic;
  assign head.is_wide = head_is_wide;
  assign head.must_fetch = 1'b0;
  assign head.tag = head_tag;
  assign head_bits = head;
  for (genvar index = 0; index < almaif_memory_pkg::MaxLineBytes; index++) begin : g_head_bytes
    assign head_bytes[index] = index < LineBytes && head_strobe[index/Granule%Granules];
  end

  almaif_line_memory #(
      .LineBytes(LineBytes), .Lines(Sets), .Granule(Granule), .DataBits(DataBits), .HasStores(HasStores),
      .HasAtomics(HasAtomics)
  ) memory (
      .clk_i, .rst_i, .valid_i(access_valid), .ready_o(access_ready), .line_i(access_set), .request_i(access),
      .data_i(head_data), .is_idle_o(memory_is_idle), .fill_i(fills), .fill_line_i(head_set),
      .fill_strobe_i(head_evicts || !HasWrites ? {Granules{1'b1}} : ~head_dirty), .fill_data_i(fetched_data),
      .line_data_o(line_data), .response_valid_o, .response_tag_o, .response_data_o
  );

  if (HasReads) begin : g_reads
    logic [LineAddressBits-1:0] built_line, first_line;
    logic [DataWidth-1:0] arrived_q;
    logic [3:0] built_length, length;
    logic is_built, bursts_have_room, has_arrived_q, unused_ready;

    almaif_burst_builder #(.LineAddressBits(LineAddressBits)) builder (
        .clk_i, .rst_i, .in_valid_i(command_valid && fetches), .in_ready_o(fetch_has_room), .line_i(new_line),
        .out_valid_o(is_built), .out_ready_i(bursts_have_room), .first_line_o(built_line), .length_o(built_length)
    );
    almaif_skid #(.Width(LineAddressBits + 4)) bursts (
        .clk_i, .rst_i, .in_valid_i(is_built), .in_ready_o(bursts_have_room), .in_data_i({built_line, built_length}),
        .out_valid_o(m_arvalid), .out_ready_i(m_arready), .out_data_o({first_line, length})
    );
    // Each line that is asked for has a command in a queue of the same depth, so this one has room.
    almaif_buffered_fifo #(.Width(DataWidth), .Depth(Depth)) fetched (
        .clk_i, .rst_i, .in_valid_i(has_arrived_q), .in_ready_o(unused_ready), .in_data_i(arrived_q),
        .out_valid_o(has_fetched), .out_ready_i(fills), .out_data_o(fetched_data)
    );
    always_ff @(posedge clk_i) begin
      has_arrived_q <= m_rvalid && !rst_i;
      arrived_q <= m_rdata;
    end
    assign m_rready = 1'b1;
    assign m_araddr = {first_line, {$clog2(LineBytes) {1'b0}}};
    assign m_arlen = 8'(length);
    assign read_error = m_rvalid && m_rresp != '0;
    assign unused[1] = m_rlast;
  end else begin : g_no_reads
    assign {m_arvalid, m_araddr, m_arlen, m_rready, has_fetched, fetched_data, read_error} = '0;
    assign fetch_has_room = 1'b1;
    assign unused[1] = ^{m_arready, m_rvalid, m_rdata, m_rresp, m_rlast};
  end

  if (HasWrites) begin : g_writes
    logic [LineAddressBits-1:0] evicted_line_q;
    logic [Granules-1:0] evicted_dirty_q;
    logic [9:0] evictions_q, next_evictions, acknowledged, unacknowledged_q;
    logic is_flush, must_prepare, is_prepared_q, prepares, must_evict, can_evict, has_evicted_q, has_room;

    almaif_buffered_fifo #(.Width(DataBits), .Depth(Depth)) data (
        .clk_i, .rst_i, .in_valid_i(is_accepted), .in_ready_o(unused[2]), .in_data_i(chosen_data),
        .out_valid_o(unused[3]), .out_ready_i(is_head_done && head_has_request), .out_data_o(head_data)
    );
    almaif_line_writer #(.DataWidth(DataWidth), .Granule(Granule), .LineAddressBits(LineAddressBits)) writer (
        .clk_i, .rst_i, .has_room_o(has_room), .valid_i(has_evicted_q), .line_i(evicted_line_q),
        .data_i(line_data), .strobe_i(evicted_dirty_q), .acknowledged_o(acknowledged),
        .is_drained_o(is_drained), .error_o(write_error), `ALMAIF_WRITE(m, m)
    );

    // Reads may overtake writes on the bus, so a fetch waits until the set's last eviction is acknowledged.
    assign must_wait = HasReads && fetches && since_eviction < unacknowledged_q;
    assign next_evictions = evictions_q + 1'b1;
    always_ff @(posedge clk_i) begin
      if (command_valid && evicts) begin
        evictions_q <= next_evictions;
        unacknowledged_q <= next_evictions - acknowledged;
      end else begin
        unacknowledged_q <= evictions_q - acknowledged;
      end
      if (rst_i) evictions_q <= '0;
    end

    // A fill or a flush takes a cycle of its own before the request's. An eviction is part of the
    // command's first cycle, since the RAM gives the old line while it takes the new data.
    assign is_flush = head_has_request && head_kind == almaif_memory_pkg::Flush;
    assign must_prepare = ((HasReads && head_fetches) || is_flush) && !is_prepared_q;
    assign must_evict = head_evicts && !is_prepared_q;
    assign can_evict = !must_evict || (has_room && memory_is_idle);
    assign prepares = head_valid && must_prepare && can_evict && memory_is_idle
        && (has_fetched || !head_fetches);
    assign fills = HasReads && prepares && head_fetches;
    assign access_valid = head_valid && head_has_request && !must_prepare && can_evict
        && (!is_flush || is_drained);
    assign is_head_done = head_has_request ? access_valid && access_ready : head_valid && can_evict;
    assign access = head_bits;
    assign access_set = head_set;

    always_ff @(posedge clk_i) begin
      is_prepared_q <= (is_prepared_q || prepares) && !is_head_done && !rst_i;
      has_evicted_q <= must_evict && (prepares || is_head_done) && !rst_i;
      evicted_line_q <= head_old_line;
      evicted_dirty_q <= head_dirty;
    end
  end else begin : g_no_writes
    // The request follows its fill by a cycle, in which the next fill can already happen.
    assign is_head_done = head_valid && (has_fetched || !head_fetches);
    assign fills = is_head_done && head_fetches;
    always_ff @(posedge clk_i) begin
      access_valid <= is_head_done && !rst_i;
      access <= head_bits;
      access_set <= head_set;
    end
    assign {m_awvalid, m_awaddr, m_awlen, m_wvalid, m_wdata, m_wstrb, m_wlast, m_bready} = '0;
    assign {head_data, must_wait, write_error} = '0;
    assign is_drained = 1'b1;
    assign unused[3:2] = {2{^{m_awready, m_wready, m_bvalid, m_bresp}}};
  end

  almaif_occupancy #(.Capacity(1023)) unfinished (
      .clk_i, .rst_i, .enters_i(is_looked_up), .leaves_i(is_head_done), .count_o(commands),
      .is_empty_o(has_no_commands), .is_full_o(unused[4])
  );
  always_ff @(posedge clk_i) begin
    is_quiet_o <= !run_i && !lookup_valid && tags_are_idle && has_no_commands && is_drained && !rst_i;
    error_o <= read_error || write_error;
  end
endmodule
