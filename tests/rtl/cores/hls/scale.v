// A core with the ports that HLS gives a Vitis kernel. It reads and writes bursts of up to 16 words.
module scale (
    input ap_clk, ap_rst_n,
    output m_axi_gmem_AWVALID, m_axi_gmem_WVALID, m_axi_gmem_WLAST, m_axi_gmem_BREADY,
    input m_axi_gmem_AWREADY, m_axi_gmem_WREADY, m_axi_gmem_BVALID,
    output m_axi_gmem_ARVALID, m_axi_gmem_RREADY,
    input m_axi_gmem_ARREADY, m_axi_gmem_RVALID, m_axi_gmem_RLAST,
    output reg [63:0] m_axi_gmem_AWADDR, m_axi_gmem_ARADDR,
    output [7:0] m_axi_gmem_AWLEN, m_axi_gmem_ARLEN,
    output [31:0] m_axi_gmem_WDATA,
    output [3:0] m_axi_gmem_WSTRB,
    input [31:0] m_axi_gmem_RDATA,
    input [1:0] m_axi_gmem_RRESP, m_axi_gmem_BRESP,
    input [0:0] m_axi_gmem_RID, m_axi_gmem_BID, m_axi_gmem_RUSER, m_axi_gmem_BUSER,
    input s_axi_control_AWVALID, s_axi_control_WVALID, s_axi_control_BREADY, s_axi_control_ARVALID, s_axi_control_RREADY,
    output s_axi_control_AWREADY, s_axi_control_WREADY, s_axi_control_BVALID, s_axi_control_ARREADY, s_axi_control_RVALID,
    input [5:0] s_axi_control_AWADDR, s_axi_control_ARADDR,
    input [31:0] s_axi_control_WDATA,
    input [3:0] s_axi_control_WSTRB,
    output [31:0] s_axi_control_RDATA,
    output interrupt
);
  localparam IDLE = 0, READ = 1, WRITE = 2, COPY = 3, FINISH = 4;

  wire [63:0] in_r, out_r;
  wire [31:0] factor, size;
  wire start;
  reg [2:0] state;
  reg [31:0] left, unanswered;
  wire [4:0] length = left > 16 ? 16 : left;

  scale_control_s_axi control (
      ap_clk, !ap_rst_n, s_axi_control_AWVALID, s_axi_control_WVALID, s_axi_control_BREADY, s_axi_control_ARVALID,
      s_axi_control_RREADY, s_axi_control_AWREADY, s_axi_control_WREADY, s_axi_control_BVALID, s_axi_control_ARREADY,
      s_axi_control_RVALID, s_axi_control_AWADDR, s_axi_control_WDATA, s_axi_control_RDATA, in_r, out_r, factor, size,
      start, state == FINISH && unanswered == 0
  );

  assign {m_axi_gmem_ARVALID, m_axi_gmem_AWVALID} = {state == READ, state == WRITE};
  assign m_axi_gmem_ARLEN = length - 1;
  assign m_axi_gmem_AWLEN = length - 1;
  assign m_axi_gmem_RREADY = state == COPY && m_axi_gmem_WREADY;
  assign m_axi_gmem_WVALID = state == COPY && m_axi_gmem_RVALID;
  assign m_axi_gmem_WDATA = m_axi_gmem_RDATA * {{16{factor[15]}}, factor[15:0]};
  assign {m_axi_gmem_WLAST, m_axi_gmem_WSTRB, m_axi_gmem_BREADY, interrupt} = {m_axi_gmem_RLAST, 6'b111110};

  always @(posedge ap_clk) begin
    unanswered <= unanswered + (m_axi_gmem_AWVALID && m_axi_gmem_AWREADY) - m_axi_gmem_BVALID;
    case (state)
      IDLE: if (start) {state, left, m_axi_gmem_ARADDR, m_axi_gmem_AWADDR} <= {3'd1, size, in_r, out_r};
      READ: if (m_axi_gmem_ARREADY) state <= WRITE;
      WRITE: if (m_axi_gmem_AWREADY) state <= COPY;
      COPY:
      if (m_axi_gmem_WVALID && m_axi_gmem_WREADY && m_axi_gmem_WLAST) begin
        left <= left - length;
        m_axi_gmem_ARADDR <= m_axi_gmem_ARADDR + 64;
        m_axi_gmem_AWADDR <= m_axi_gmem_AWADDR + 64;
        state <= left == length ? FINISH : READ;
      end
    endcase
    if (!ap_rst_n) {state, unanswered} <= 0;
  end
endmodule
