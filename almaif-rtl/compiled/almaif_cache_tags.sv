// The tags of a direct-mapped cache. It looks up one request a cycle and never waits for data: it updates
// the tag at once, and gives a command that says what must happen to the line before the request's turn.
//
// A store takes a line without fetching it, and the tag records which granules are dirty. When a launch
// ends, and after a reset, a sweep over all sets evicts the dirty lines and empties the cache.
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
    // Counts the evicted lines that memory has acknowledged.
    input  logic [                9:0] acknowledged_i,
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
    output logic [       Granules-1:0] dirty_o
);
  localparam int SetBits = $clog2(Sets);
  localparam int EntryBits = 2 + LineAddressBits + Granules + 10;

  // An entry that is written in the cycle in which it is read comes from forwarded_q.
  (* no_rw_check *) logic [EntryBits-1:0] entries[Sets];
  logic [EntryBits-1:0] read_q, forwarded_q, updated;
  logic is_forwarded_q;

  // The request or the sweep's set that is being looked up.
  logic [SetBits-1:0] set, sweep_set_q;
  logic needs_sweep_q, is_first_sweep_q, sweeps, advance;
  // The one that is being compared with its entry.
  logic [Granules-1:0] strobe_q, entry_dirty, kept_dirty, new_dirty;
  logic [1:0] kind_q;
  logic [9:0] evictions_q, entry_eviction, new_eviction, since_eviction, unacknowledged;
  logic valid_q, must_fetch_q, ignores_entry_q, is_used, is_fetched, is_hit, is_flush, reads, writes;
  logic must_wait, is_done;

  // The sum spreads rows whose length is a power of two over the sets, and keeps neighbours in order.
  assign set = sweeps ? sweep_set_q
      : line_i[SetBits-1:0] + line_i[2*SetBits-1:SetBits] + line_i[3*SetBits-1:2*SetBits];
  assign sweeps = needs_sweep_q && (is_first_sweep_q || (!run_i && !in_valid_i));
  assign advance = !valid_q || is_done;
  assign in_ready_o = advance && !sweeps;
  assign is_idle_o = !needs_sweep_q && !valid_q;

  assign {is_used, is_fetched, old_line_o, entry_dirty, entry_eviction} = is_forwarded_q ? forwarded_q : read_q;
  assign dirty_o = HasWrites && !ignores_entry_q ? entry_dirty : '0;
  assign is_flush = kind_q == almaif_memory_pkg::Flush;
  assign reads = HasReads && (kind_q == almaif_memory_pkg::Load || kind_q == almaif_memory_pkg::Atomic);
  assign writes = HasWrites && (kind_q == almaif_memory_pkg::Store || kind_q == almaif_memory_pkg::Atomic);
  assign is_hit = is_used && !is_flush && old_line_o == new_line_o;
  assign evicts_o = dirty_o != '0 && !is_hit;
  assign kept_dirty = is_hit ? dirty_o : '0;
  assign fetches_o = reads && !(is_hit && is_fetched && !must_fetch_q)
      && (!HasWrites || (strobe_q & ~kept_dirty) != '0);

  // Reads may overtake writes on the bus, so a fetch waits until the set's last eviction is acknowledged.
  assign since_eviction = evictions_q - entry_eviction;
  assign unacknowledged = evictions_q - acknowledged_i;
  assign must_wait = HasWrites && fetches_o && since_eviction < unacknowledged;
  assign is_done = valid_q && out_ready_i && !must_wait;
  assign out_valid_o = is_done && (has_request_o || evicts_o);

  assign new_dirty = kept_dirty | (writes ? strobe_q : '0);
  assign new_eviction = !HasReads || !HasWrites || ignores_entry_q ? '0
      : evicts_o ? evictions_q + 1'b1 : entry_eviction;
  assign updated = {!is_flush, fetches_o || (is_hit && is_fetched), new_line_o, new_dirty, new_eviction};

  always_ff @(posedge clk_i) begin
    if (is_done) entries[set_o] <= updated;
    if (advance) read_q <= entries[set];
  end

  always_ff @(posedge clk_i) begin
    if (advance) begin
      valid_q <= in_valid_i || sweeps;
      has_request_o <= !sweeps;
      ignores_entry_q <= is_first_sweep_q;
      set_o <= set;
      new_line_o <= line_i;
      strobe_q <= strobe_i;
      kind_q <= sweeps ? almaif_memory_pkg::Flush : kind_i;
      must_fetch_q <= must_fetch_i;
      is_forwarded_q <= valid_q && set == set_o;
      forwarded_q <= updated;
    end
    if (is_done && evicts_o) evictions_q <= evictions_q + 1'b1;
    if (advance && sweeps) begin
      sweep_set_q <= sweep_set_q + 1'b1;
      if (sweep_set_q == SetBits'(Sets - 1)) begin
        needs_sweep_q <= 1'b0;
        is_first_sweep_q <= 1'b0;
      end
    end
    if (in_valid_i && in_ready_o) needs_sweep_q <= 1'b1;
    if (rst_i) begin
      valid_q <= 1'b0;
      evictions_q <= '0;
      sweep_set_q <= '0;
      needs_sweep_q <= 1'b1;
      is_first_sweep_q <= 1'b1;
    end
  end
endmodule
