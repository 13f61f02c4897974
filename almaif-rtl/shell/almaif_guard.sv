// A firewall between one region (s_*) and memory (m_*). It confines the region to the address ranges that
// the host allows, and prevents it from blocking the bus.
//
// At the first violation, the guard fences the region off until its next load, and completes the region's
// outstanding transactions for it. The guard must sit behind almaif_decoupler, whose registers keep each
// request stable while it is checked. The driver's crates/almaif describes the guard's registers.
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
// Timing: checking an address adds one cycle. Write data and responses pass through without a register.
`include "almaif_axi.svh"

module almaif_guard #(
    parameter int DataWidth = 64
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
  typedef enum logic [2:0] {None, Read, Write, Protocol, Stall, Timeout} cause_e;

  // Each range's first and last beat, and which ranges may be read and written.
  logic [AddressWidth-1:BeatBits] first_q[Ranges], last_q[Ranges];
  logic [Ranges-1:0] allowed_q, writable_q;
  logic allow_all_q;
  // The read and write bursts that have been accepted and not answered.
  logic [9:0] reads_q, writes_q;
  // The beats of the current write burst that follow the one being sent.
  logic [7:0] remaining_q;
  // Counts up while the region stalls the bus, and down otherwise. A region that stalls most of the time
  // is therefore stopped too, and not only one that stalls for good.
  logic [11:0] stall_count_q;
  logic [1:0] was_busy_q;
  logic is_sending_q, is_draining_q, read_accepted, write_accepted, is_stalling;
  cause_e read_violation, write_violation, violation;

  // Returns Protocol for a burst that is misaligned or crosses 4 KiB, None for one that lies within one of
  // `ranges`, and otherwise `outside`.
  function automatic cause_e check_burst(logic [AddressWidth-1:0] address, logic [7:0] length,
                                         logic [Ranges-1:0] ranges, cause_e outside);
    logic [15:0] last;
    logic is_inside;
    last = 16'(address[11:BeatBits]) + 16'(length);
    is_inside = allow_all_q;
    for (int i = 0; i < Ranges; i++) begin
      is_inside = is_inside || (ranges[i] && address[AddressWidth-1:BeatBits] >= first_q[i]
          && {address[AddressWidth-1:12], last[11-BeatBits:0]} <= last_q[i]);
    end
    if (address[BeatBits-1:0] != '0 || last[15:12-BeatBits] != '0) check_burst = Protocol;
    else check_burst = is_inside ? None : outside;
  endfunction

  assign is_fenced_o = decouple_i || cause_o != '0 || is_draining_q;
  assign is_idle_o = reads_q == '0 && writes_q == '0;

  assign s_arready = is_fenced_o || ((!m_arvalid || m_arready) && !reads_q[9]);
  assign s_awready = is_fenced_o || (!m_awvalid && !is_sending_q && !writes_q[9]);
  assign read_accepted = s_arvalid && s_arready && !is_fenced_o;
  assign write_accepted = s_awvalid && s_awready && !is_fenced_o;

  // A fenced region's write burst is finished with beats that have no strobes.
  assign m_wvalid = is_sending_q && (s_wvalid || is_fenced_o);
  assign s_wready = is_sending_q ? m_wready : is_fenced_o;
  assign {m_wstrb, m_wdata} = s_wvalid ? {s_wstrb, s_wdata} : '0;
  assign m_wlast = remaining_q == '0;

  assign s_rvalid = m_rvalid;
  assign s_rlast = m_rlast;
  assign s_rresp = m_rresp;
  assign s_rdata = m_rdata;
  assign m_rready = s_rready;
  assign s_bvalid = m_bvalid;
  assign s_bresp = m_bresp;
  assign m_bready = s_bready;
  assign is_stalling = (m_rvalid && !m_rready) || (m_bvalid && !m_bready) || (is_sending_q && !s_wvalid);

  always_comb begin
    read_violation  = None;
    write_violation = None;
    if (read_accepted) read_violation = check_burst(s_araddr, s_arlen, allowed_q, Read);
    if (write_accepted) write_violation = check_burst(s_awaddr, s_awlen, allowed_q & writable_q, Write);
    if (is_fenced_o) violation = None;
    else if (read_violation != None) violation = read_violation;
    else if (write_violation != None) violation = write_violation;
    else if (m_wvalid && s_wlast != m_wlast) violation = Protocol;
    else if (stall_count_q[11]) violation = Stall;
    else violation = timeout_i ? Timeout : None;
  end

  always_ff @(posedge clk_i) begin
    if (m_arready) m_arvalid <= 1'b0;
    if (m_awready) m_awvalid <= 1'b0;
    if (read_accepted) begin
      m_arvalid <= read_violation == None;
      m_araddr  <= s_araddr;
      m_arlen   <= s_arlen;
    end
    if (m_wvalid && m_wready) begin
      is_sending_q <= !m_wlast;
      remaining_q  <= remaining_q - 1'b1;
    end
    if (write_accepted) begin
      m_awvalid <= write_violation == None;
      m_awaddr <= s_awaddr;
      m_awlen <= s_awlen;
      is_sending_q <= write_violation == None;
      remaining_q <= s_awlen;
    end
    reads_q <= reads_q + 10'(read_accepted && read_violation == None) - 10'(m_rvalid && m_rready && m_rlast);
    writes_q <= writes_q + 10'(write_accepted && write_violation == None) - 10'(m_bvalid && m_bready);
    if (is_fenced_o) stall_count_q <= '0;
    else if (is_stalling) stall_count_q <= stall_count_q + 1'b1;
    else stall_count_q <= stall_count_q - 12'(stall_count_q != '0);

    // The fence stays for two more cycles, so that the last responses have left the decoupler before a
    // newly loaded region is connected.
    was_busy_q <= {was_busy_q[0], !is_idle_o};
    is_draining_q <= is_fenced_o && (!is_idle_o || was_busy_q != '0);
    interrupt_o <= violation != None;
    if (violation != None) cause_o <= violation;

    if (write_i) begin
      if (address_i == 8'(almaif_pkg::GuardAllowed)) begin
        allow_all_q <= data_i[31];
        allowed_q   <= data_i[Ranges-1:0];
      end
      if (address_i == 8'(almaif_pkg::GuardWritable)) writable_q <= data_i[Ranges-1:0];
      for (int i = 0; i < Ranges; i++) begin
        if (address_i[7:4] == 4'(almaif_pkg::GuardRanges / 16 + i)) begin
          case (address_i[3:2])
            2'd0: first_q[i][31:BeatBits] <= data_i[31:BeatBits];
            2'd1: first_q[i][AddressWidth-1:32] <= data_i[AddressWidth-33:0];
            2'd2: last_q[i][31:BeatBits] <= data_i[31:BeatBits];
            default: last_q[i][AddressWidth-1:32] <= data_i[AddressWidth-33:0];
          endcase
        end
      end
    end
    if (decouple_i || rst_i) {cause_o, allow_all_q, allowed_q} <= '0;
    if (rst_i) begin
      {m_arvalid, m_awvalid, is_sending_q, is_draining_q, interrupt_o} <= '0;
      {reads_q, writes_q, stall_count_q, was_busy_q} <= '0;
    end
  end
endmodule
