// A firewall between one region (s_*) and memory (m_*). It confines the region to the address ranges that
// the host allows, and prevents it from blocking the bus.
//
// At the first violation, the guard fences the region off until its next load, and completes the region's
// outstanding transactions for it. The guard must sit behind almaif_decoupler, which cuts the region off.
// The driver's crates/almaif describes the guard's registers.
//
// Ports:
//   decouple_i   The region is being loaded. This clears the cause and forbids all addresses.
//   write_i      Writes data_i to the register at the offset address_i.
//   timeout_i    The region has not answered the host, which counts as a violation.
//   cause_o      The first violation, as a cause_e, or 0 if there has been none.
//   is_fenced_o  The region is cut off: it is being loaded, has been stopped, or still has responses due.
//   is_idle_o    None of the region's transactions is outstanding.
//   interrupt_o  High for one cycle after a violation.
//
// RangeBits is the width of the ranges' addresses. A board whose memory lies below 2^RangeBits saves logic
// by lowering it.
//
// Timing: checking an address adds three cycles, and write data takes two, so that it stays in step with its
// address. There is no gap between bursts. Responses pass through without a register.
`include "almaif_axi.svh"

module almaif_guard #(
    parameter int DataWidth = 64,
    parameter int RangeBits = almaif_pkg::AddressWidth
) (
    input  logic        clk_i,
    input  logic        rst_i,
    input  logic        decouple_i,
    input  logic        write_i,
    input  logic [ 7:0] address_i,
    input  logic [31:0] data_i,
    input  logic        timeout_i,
    output logic [ 2:0] cause_o,
    output logic        is_fenced_o,
    output logic        is_idle_o,
    output logic        interrupt_o,
    `ALMAIF_SUBORDINATE(s, DataWidth),
    `ALMAIF_MANAGER(m, DataWidth)
);
  localparam int AddressWidth = almaif_pkg::AddressWidth;
  localparam int Ranges = almaif_pkg::GuardRangeCount;
  localparam int BeatBits = $clog2(DataWidth / 8);
  localparam int Bits = RangeBits - BeatBits;
  typedef enum logic [2:0] {None, Read, Write, Protocol, Stall, Timeout} cause_e;

  // Each range's first and last beat, and which ranges may be read and written.
  logic [Ranges*Bits-1:0] firsts, lasts;
  logic [Ranges-1:0] allowed_q, writable_q;
  logic allow_all_q;
  // The read and write bursts that have been accepted and not answered.
  logic [9:0] reads_q, writes_q;
  // The beats of the current write burst that follow the one being sent.
  logic [7:0] remaining_q;
  // Counts up while the region stalls the bus, and down otherwise. A region that stalls most of the time
  // is therefore stopped too, and not only one that stalls for good.
  logic [11:0] stall_count_q;
  logic [3:0] was_busy_q;
  // The cause is not None.
  logic is_stopped_q;
  logic is_sending_q, is_padding_q, is_draining_q, read_accepted, write_accepted, is_stalling;
  logic read_starts, read_ends, write_starts, write_ends;
  cause_e read_violation, write_violation, violation;
  // The region's requests after their checks, and its write data after as many registers.
  logic [AddressWidth-1:0] read_address, write_address;
  logic [7:0] read_length, write_length;
  logic is_read_allowed, is_write_allowed;
  logic [DataWidth/8*9-1:0] beat;
  logic has_read, read_ready, is_read_malformed, has_write, write_ready, is_write_malformed;
  logic has_beat, beat_ready, beat_step, is_last_beat;

  almaif_burst_check #(.DataWidth(DataWidth), .Ranges(Ranges), .RangeBits(RangeBits)) read_check (
      .clk_i, .rst_i(rst_i || is_fenced_o), .firsts_i(firsts), .lasts_i(lasts), .in_valid_i(s_arvalid),
      .in_ready_o(s_arready), .address_i(s_araddr), .length_i(s_arlen), .out_valid_o(has_read),
      .out_ready_i(read_ready), .address_o(read_address), .length_o(read_length), .enabled_i(allowed_q),
      .allow_all_i(allow_all_q), .is_allowed_o(is_read_allowed), .is_malformed_o(is_read_malformed)
  );
  almaif_burst_check #(.DataWidth(DataWidth), .Ranges(Ranges), .RangeBits(RangeBits)) write_check (
      .clk_i, .rst_i(rst_i || is_fenced_o), .firsts_i(firsts), .lasts_i(lasts), .in_valid_i(s_awvalid),
      .in_ready_o(s_awready), .address_i(s_awaddr), .length_i(s_awlen), .out_valid_o(has_write),
      .out_ready_i(write_ready), .address_o(write_address), .length_o(write_length),
      .enabled_i(allowed_q & writable_q), .allow_all_i(allow_all_q), .is_allowed_o(is_write_allowed),
      .is_malformed_o(is_write_malformed)
  );
  almaif_pipeline #(.Stages(2)) beats (
      .clk_i, .rst_i, .in_valid_i(s_wvalid), .in_ready_o(s_wready), .out_valid_o(has_beat),
      .out_ready_i(beat_ready), .step_o(beat_step)
  );
  almaif_delay #(.Width(DataWidth / 8 * 9 + 1), .Stages(2)) beat_data (
      .clk_i, .step_i(beat_step), .data_i({s_wlast, s_wstrb, s_wdata}), .data_o({is_last_beat, beat})
  );

  for (genvar i = 0; i < Ranges; i++) begin : g_range
    // Only the bits from BeatBits to RangeBits are kept by synthesis.
    // verilator lint_off UNUSEDSIGNAL
    logic [63:0] first_q, last_q;
    // verilator lint_on UNUSEDSIGNAL

    always_ff @(posedge clk_i) begin
      if (write_i && address_i[7:4] == 4'(almaif_pkg::GuardRanges / 16 + i)) begin
        case (address_i[3:2])
          2'd0: first_q[31:0] <= data_i;
          2'd1: first_q[63:32] <= data_i;
          2'd2: last_q[31:0] <= data_i;
          default: last_q[63:32] <= data_i;
        endcase
      end
    end
    assign firsts[i*Bits+:Bits] = first_q[RangeBits-1:BeatBits];
    assign lasts[i*Bits+:Bits]  = last_q[RangeBits-1:BeatBits];
  end

  assign is_fenced_o = decouple_i || is_stopped_q || is_draining_q;
  assign is_idle_o = reads_q == '0 && writes_q == '0;

  assign read_ready = (!m_arvalid || m_arready) && !reads_q[9];
  assign write_ready = (!m_awvalid || m_awready) && !writes_q[9]
      && (!is_sending_q || (has_beat && m_wready && m_wlast));
  assign read_accepted = has_read && read_ready && !is_fenced_o;
  assign write_accepted = has_write && write_ready && !is_fenced_o;

  // A fenced region's write burst is finished with beats that have no strobes. Once such a beat has been
  // offered it may not change, so any data that still arrives is dropped.
  assign m_wvalid = is_sending_q && (has_beat || is_fenced_o);
  assign beat_ready = is_sending_q ? m_wready : is_fenced_o;
  assign {m_wstrb, m_wdata} = has_beat && !is_padding_q ? beat : '0;

  assign s_rvalid = m_rvalid;
  assign s_rlast = m_rlast;
  assign s_rresp = m_rresp;
  assign s_rdata = m_rdata;
  assign m_rready = s_rready;
  assign s_bvalid = m_bvalid;
  assign s_bresp = m_bresp;
  assign m_bready = s_bready;
  assign is_stalling = (m_rvalid && !m_rready) || (m_bvalid && !m_bready) || (is_sending_q && !has_beat);

  always_comb begin
    read_violation  = None;
    write_violation = None;
    if (read_accepted) read_violation = is_read_malformed ? Protocol : is_read_allowed ? None : Read;
    if (write_accepted) write_violation = is_write_malformed ? Protocol : is_write_allowed ? None : Write;
    if (is_fenced_o) violation = None;
    else if (read_violation != None) violation = read_violation;
    else if (write_violation != None) violation = write_violation;
    else if (m_wvalid && is_last_beat != m_wlast) violation = Protocol;
    else if (stall_count_q[11]) violation = Stall;
    else violation = timeout_i ? Timeout : None;
  end

  assign read_starts = read_accepted && read_violation == None;
  assign read_ends = m_rvalid && m_rready && m_rlast;
  assign write_starts = write_accepted && write_violation == None;
  assign write_ends = m_bvalid && m_bready;

  always_ff @(posedge clk_i) begin
    if (m_arready) m_arvalid <= 1'b0;
    if (m_awready) m_awvalid <= 1'b0;
    if (read_accepted) begin
      m_arvalid <= read_starts;
      m_araddr  <= read_address;
      m_arlen   <= read_length;
    end
    if (m_wvalid && m_wready) begin
      is_sending_q <= !m_wlast;
      remaining_q <= remaining_q - 1'b1;
      m_wlast <= remaining_q == 8'd1;
    end
    is_padding_q <= is_sending_q && is_fenced_o && (is_padding_q || !has_beat);
    if (write_accepted) begin
      m_awvalid <= write_starts;
      m_awaddr <= write_address;
      m_awlen <= write_length;
      is_sending_q <= write_starts;
      remaining_q <= write_length;
      m_wlast <= write_length == '0;
    end
    if (read_starts != read_ends) reads_q <= reads_q + (read_ends ? '1 : 10'd1);
    if (write_starts != write_ends) writes_q <= writes_q + (write_ends ? '1 : 10'd1);
    if (is_fenced_o) stall_count_q <= '0;
    else if (is_stalling) stall_count_q <= stall_count_q + 1'b1;
    else stall_count_q <= stall_count_q - 12'(stall_count_q != '0);

    // The fence stays for four more cycles, so that the last responses and beats have left the registers
    // before a newly loaded region is connected.
    was_busy_q <= {was_busy_q[2:0], !is_idle_o};
    is_draining_q <= is_fenced_o && (!is_idle_o || was_busy_q != '0);
    interrupt_o <= violation != None;
    if (violation != None) {is_stopped_q, cause_o} <= {1'b1, violation};

    if (write_i) begin
      if (address_i == 8'(almaif_pkg::GuardAllowed)) begin
        allow_all_q <= data_i[31];
        allowed_q   <= data_i[Ranges-1:0];
      end
      if (address_i == 8'(almaif_pkg::GuardWritable)) writable_q <= data_i[Ranges-1:0];
    end
    if (decouple_i || rst_i) {is_stopped_q, cause_o, allow_all_q, allowed_q} <= '0;
    if (rst_i) begin
      {m_arvalid, m_awvalid, is_sending_q, is_draining_q, interrupt_o} <= '0;
      {reads_q, writes_q, stall_count_q, was_busy_q} <= '0;
    end
  end
endmodule
