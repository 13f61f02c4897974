// The parts of a stand-in for a vendor's platform. test_flows.py is at the other end of the host.
`include "almaif_platform.svh"
`include "memory_ports.svh"

typedef struct packed {
  logic is_write;
  logic [63:0] address;
  logic [31:0] data;
} request_t;

// Reads lines of "SPACE IS_WRITE ADDRESS DATA", and answers each with a line. Space 3 is `count_i`.
module bench_host (
    output logic clk, resetn,
    output logic [2:0] start_o,
    output request_t request_o,
    input logic is_done_i,
    input logic [31:0] data_i, count_i
);
  int cycle = 0, since = 0, space, is_write, found;
  logic is_waiting = 0;
  logic [63:0] address;
  logic [31:0] data;

  initial {clk, start_o} = '0;
  always #5 clk = !clk;
  assign resetn = cycle > 16;

  always @(posedge clk) begin
    cycle <= cycle + 1;
    start_o <= '0;
    if (is_waiting && (is_done_i || space == 3)) begin
      $display("%0d", space == 3 ? count_i : data_i);
      $fflush;
      is_waiting <= 0;
    end else if (is_waiting) begin
      if (cycle - since > 10000) $fatal(1, "no answer");
    end else if (cycle > 32) begin
      found = $fscanf('h8000_0000, "%d %d %d %d", space, is_write, address, data);
      if (found != 4) $finish;
      {is_waiting, since, start_o, request_o} <= {1'b1, cycle, 3'(1 << space), is_write != 0, address, data};
    end
  end
endmodule

module bench_lite #(
    parameter int Bits = 32
) (
    input logic clk, start_i,
    input request_t request_i,
    `ALMAIF_LITE_PORTS(m, output, input, 1, Bits),
    output logic is_done_o,
    output logic [31:0] data_o
);
  initial {m_awvalid, m_wvalid, m_arvalid} = '0;
  assign {m_awaddr, m_araddr, m_wdata, m_wstrb} = {{2{Bits'(request_i.address)}}, request_i.data, 4'hF};
  assign is_done_o = (m_bvalid && m_bready) || (m_rvalid && m_rready);
  assign data_o = m_rvalid ? m_rdata : '0;

  always @(posedge clk) begin
    m_awvalid <= start_i ? request_i.is_write : m_awvalid && !m_awready;
    m_wvalid <= start_i ? request_i.is_write : m_wvalid && !m_wready;
    m_arvalid <= start_i ? !request_i.is_write : m_arvalid && !m_arready;
    {m_bready, m_rready} <= 2'($urandom);
  end
endmodule

// A memory that stalls at random. The host reaches it directly, as a card's DMA would.
// With HasEcc, each line must be written whole before it is read or written in part.
module bench_memory #(
    parameter int Width = 512,
    parameter logic HasEcc = 1'b0
) (
    input logic clk, resetn, start_i,
    input request_t request_i,
    `ALMAIF_SUBORDINATE(s, Width),
    output logic is_done_o,
    output logic [31:0] data_o
);
  localparam int Bytes = Width / 8;

  logic [7:0] bytes[1<<16];
  logic [(1<<16)/Bytes-1:0] is_initialised = {(1 << 16) / Bytes{!HasEcc}};
  logic is_reading = 0, is_writing = 0;
  logic [2:0] accepts;
  int read_at, write_at, reads_left;

  function automatic int checked(logic [39:0] address);
    if (address >= 1 << 16 || address % 40'(Bytes) != 0) $fatal(1, "the address %h", address);
    return int'(address);
  endfunction

  initial {s_rvalid, s_bvalid} = '0;
  assign s_arready = !is_reading && accepts[0];
  assign s_awready = !is_writing && !s_bvalid && accepts[1];
  assign s_wready = is_writing && accepts[2];
  assign {s_rresp, s_bresp} = '0;

  always @(posedge clk) if (resetn) begin
    accepts <= 3'($urandom);
    if (s_wvalid && s_wready && s_wstrb == '1) is_initialised[write_at/Bytes] = 1'b1;
    if ((s_wvalid && s_wready && !is_initialised[write_at/Bytes]) || (is_reading && !is_initialised[read_at/Bytes])
        || (start_i && !is_initialised[int'(request_i.address)/Bytes]))
      $fatal(1, "an uncorrectable ECC error");
    if (s_arvalid && s_arready) {is_reading, read_at, reads_left} <= {1'b1, checked(s_araddr), int'(s_arlen)};
    if (!s_rvalid || s_rready) begin
      s_rvalid <= is_reading;
      if (is_reading) begin
        for (int i = 0; i < Bytes; i++) s_rdata[8*i+:8] <= bytes[read_at+i];
        {s_rlast, is_reading} <= {reads_left == 0, reads_left != 0};
        {read_at, reads_left} <= {read_at + Bytes, reads_left - 1};
      end
    end
    if (s_awvalid && s_awready) {is_writing, write_at} <= {1'b1, checked(s_awaddr)};
    if (s_bready) s_bvalid <= 0;
    if (s_wvalid && s_wready) begin
      for (int i = 0; i < Bytes; i++) if (s_wstrb[i]) bytes[write_at+i] = s_wdata[8*i+:8];
      {write_at, is_writing, s_bvalid} <= {write_at + Bytes, !s_wlast, s_wlast};
    end
    is_done_o <= start_i;
    for (int i = 0; i < 4; i++) begin
      if (start_i && request_i.is_write) bytes[int'(request_i.address)+i] = request_i.data[8*i+:8];
      data_o[8*i+:8] <= start_i ? bytes[int'(request_i.address)+i] : '0;
    end
  end
endmodule

// A host with registers in space 0 and memory in space 1, as most platforms have.
module bench_platform #(
    parameter int Width = 512,
    parameter logic HasEcc = 1'b0
) (
    output logic clk, resetn,
    `ALMAIF_LITE_PORTS(host, output, input, 1, 32),
    `ALMAIF_LITE_PORTS(fence, output, input, 1, 32),
    `ALMAIF_SUBORDINATE(memory, Width),
    input logic [31:0] count_i
);
  logic [2:0] start, is_done;
  logic [31:0] data[3];
  request_t request_i;

  bench_host host (.start_o(start), .request_o(request_i), .is_done_i(|is_done), .data_i(data[0] | data[1] | data[2]), .*);
  bench_lite registers (.start_i(start[0]), .is_done_o(is_done[0]), .data_o(data[0]), `ALMAIF_LITE(m, host, 0, 32), .*);
  bench_lite fences (.start_i(start[2]), .is_done_o(is_done[2]), .data_o(data[2]), `ALMAIF_LITE(m, fence, 0, 32), .*);
  bench_memory #(.Width(Width), .HasEcc(HasEcc)) memory (
      .start_i(start[1]), .is_done_o(is_done[1]), .data_o(data[1]), `ALMAIF_READ(s, memory), `ALMAIF_WRITE(s, memory), .*
  );
endmodule

`define BENCH_CHECK_BURSTS(w) \
  always @(posedge clk) \
    if (8 << memory_awsize != w || 8 << memory_arsize != w || memory_awburst != 1 || memory_arburst != 1) \
      $fatal(1, "a burst that is not INCR at the full width");
