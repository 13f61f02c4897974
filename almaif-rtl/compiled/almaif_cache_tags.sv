// The tags of a direct-mapped cache. It looks up one request a cycle and never waits for data: it updates
// the tag at once, and gives a command that says what must happen to the line before the request's turn.
//
// A store takes a line without fetching it, and the tag records which granules are dirty. When a launch
// ends, and after a reset, a sweep over all sets evicts the dirty lines and empties the cache.
//
// Timing: a lookup passes through three registers, which hold its set, its entry as the RAM gives it, and its
// entry with all earlier updates. All move in a cycle with out_ready_i, which should come from a register.
module almaif_cache_tags #(
    parameter int LineAddressBits = 34,
    parameter int Sets = 128,
    parameter int Granules = 16,
    parameter logic HasReads = 1'b1,
    parameter logic HasWrites = 1'b1
) (
    input  logic                       clk_i,
    input  logic                       rst_i,
    input  logic                       run_i,
    output logic                       is_idle_o,
    input  logic                       in_valid_i,
    output logic                       in_ready_o,
    input  logic [LineAddressBits-1:0] line_i,
    input  logic [       Granules-1:0] strobe_i,
    input  logic [                1:0] kind_i,
    input  logic                       must_fetch_i,
    // The command. It is given only in a cycle with out_ready_i.
    output logic                       out_valid_o,
    input  logic                       out_ready_i,
    output logic [   $clog2(Sets)-1:0] set_o,
    // It belongs to a request, and not to the sweep.
    output logic                       has_request_o,
    output logic                       evicts_o,
    output logic [LineAddressBits-1:0] old_line_o,
    output logic                       fetches_o,
    output logic [LineAddressBits-1:0] new_line_o,
    // The dirty granules of the line that is in the set.
    output logic [       Granules-1:0] dirty_o,
    // How many lines have been evicted since the last one from this set, modulo 1024.
    output logic [                9:0] since_eviction_o
);
  localparam int SetBits = $clog2(Sets);
  // Within a set, the upper bits of their addresses tell the lines apart. Only a cache that writes needs the other bits,
  // the dirty granules and the count of evictions. Any other leaves them out, and they then read as zero.
  localparam int WholeEntryBits = 10 + Granules + LineAddressBits + 2;
  localparam int EntryBits = HasWrites ? WholeEntryBits : LineAddressBits - SetBits + 2;
  localparam int LookupBits = 5 + LineAddressBits + Granules;

  // An entry that is written in the cycle in which it is read comes from forwarded_q.
  (* no_rw_check *) logic [EntryBits-1:0] entries[Sets];
  logic [EntryBits-1:0] read_q, forwarded_q, entry_q, updated;
  logic is_forwarded_q, follows_same_set_q;

  // The requests, or the sweep's sets, that are being looked up.
  logic [SetBits-1:0] set, sweep_set_q, set_1_q, set_2_q;
  logic [LookupBits-1:0] lookup;
  logic [3:1] valid_q;
  logic needs_sweep_q, is_first_sweep_q, sweeps;
  // The one that is being compared with its entry.
  logic [Granules-1:0] strobe, entry_dirty, kept_dirty, new_dirty;
  logic [1:0] kind;
  logic [9:0] evictions_q, entry_eviction, new_eviction;
  logic must_fetch, ignores_entry, is_used, is_fetched, is_hit, is_flush, reads, writes, is_done;

  // The sum spreads rows whose length is a power of two over the sets, and keeps neighbours in order.
  assign set = sweeps ? sweep_set_q
      : line_i[SetBits-1:0] + line_i[2*SetBits-1:SetBits] + line_i[3*SetBits-1:2*SetBits];
  assign sweeps = needs_sweep_q && (is_first_sweep_q || (!run_i && !in_valid_i));
  assign in_ready_o = out_ready_i && !sweeps;
  assign is_idle_o = !needs_sweep_q && valid_q == '0;

  almaif_delay #(.Width(LookupBits), .Stages(3)) lookups (
      .clk_i, .step_i(out_ready_i), .data_o(lookup),
      .data_i({!sweeps, is_first_sweep_q, must_fetch_i, sweeps ? almaif_memory_pkg::Flush : kind_i, line_i, strobe_i})
  );
  assign {has_request_o, ignores_entry, must_fetch, kind, new_line_o, strobe} = lookup;
  assign {entry_eviction, entry_dirty, old_line_o[SetBits-1:0], old_line_o[LineAddressBits-1:SetBits], is_used,
          is_fetched} = WholeEntryBits'(entry_q);

  assign dirty_o = HasWrites && !ignores_entry ? entry_dirty : '0;
  assign is_flush = kind == almaif_memory_pkg::Flush;
  assign reads = HasReads && (kind == almaif_memory_pkg::Load || kind == almaif_memory_pkg::Atomic);
  assign writes = HasWrites && (kind == almaif_memory_pkg::Store || kind == almaif_memory_pkg::Atomic);
  assign is_hit = is_used && !is_flush && old_line_o >> SetBits == new_line_o >> SetBits;
  assign evicts_o = dirty_o != '0 && !is_hit;
  assign kept_dirty = is_hit ? dirty_o : '0;
  assign fetches_o = reads && !(is_hit && is_fetched && !must_fetch)
      && (!HasWrites || !is_hit || (strobe & ~dirty_o) != '0);
  assign since_eviction_o = evictions_q - entry_eviction;
  assign is_done = valid_q[3] && out_ready_i;
  // A sweep's lookup never hits, so the comparison of the lines does not hold this up.
  assign out_valid_o = is_done && (has_request_o || dirty_o != '0);

  assign new_dirty = kept_dirty | (writes ? strobe : '0);
  assign new_eviction = !HasReads || !HasWrites || ignores_entry ? '0
      : evicts_o ? evictions_q + 1'b1 : entry_eviction;
  assign updated = EntryBits'({new_eviction, new_dirty, new_line_o[SetBits-1:0], new_line_o[LineAddressBits-1:SetBits],
                               !is_flush, fetches_o || (is_hit && is_fetched)});

  always_ff @(posedge clk_i) begin
    if (is_done) entries[set_o] <= updated;
    if (out_ready_i) read_q <= entries[set_1_q];
  end

  always_ff @(posedge clk_i) begin
    if (out_ready_i) begin
      valid_q <= {valid_q[2:1], in_valid_i || sweeps};
      {set_o, set_2_q, set_1_q} <= {set_2_q, set_1_q, set};
      is_forwarded_q <= valid_q[3] && set_1_q == set_o;
      follows_same_set_q <= valid_q[2] && set_1_q == set_2_q;
      forwarded_q <= updated;
      entry_q <= follows_same_set_q ? updated : is_forwarded_q ? forwarded_q : read_q;
    end
    if (is_done && evicts_o) evictions_q <= evictions_q + 1'b1;
    if (out_ready_i && sweeps) begin
      sweep_set_q <= sweep_set_q + 1'b1;
      if (sweep_set_q == SetBits'(Sets - 1)) begin
        needs_sweep_q <= 1'b0;
        is_first_sweep_q <= 1'b0;
      end
    end
    if (in_valid_i && in_ready_o) needs_sweep_q <= 1'b1;
    if (rst_i) begin
      valid_q <= '0;
      evictions_q <= '0;
      sweep_set_q <= '0;
      needs_sweep_q <= 1'b1;
      is_first_sweep_q <= 1'b1;
    end
  end
endmodule
