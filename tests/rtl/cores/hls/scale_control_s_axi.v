// The registers of scale.v. The table has the form in which HLS lists them, since the generator reads it.
module scale_control_s_axi (
    input clk, rst, awvalid, wvalid, bready, arvalid, rready,
    output awready, wready, bvalid, arready,
    output reg rvalid,
    input [5:0] awaddr,
    input [31:0] wdata,
    output reg [31:0] rdata,
    output reg [63:0] in_r, out_r,
    output reg [31:0] factor, size,
    output reg start,
    input done
);
// 0x00 : Control signals
//        bit 0  - ap_start (Read/Write/COH)
// 0x10 : Data signal of in_r
//        bit 31~0 - in_r[31:0] (Read/Write)
// 0x14 : Data signal of in_r
//        bit 31~0 - in_r[63:32] (Read/Write)
// 0x18 : reserved
// 0x1c : Data signal of out_r
//        bit 31~0 - out_r[31:0] (Read/Write)
// 0x20 : Data signal of out_r
//        bit 31~0 - out_r[63:32] (Read/Write)
// 0x28 : Data signal of factor
//        bit 15~0 - factor[15:0] (Read/Write)
// 0x30 : Data signal of size
//        bit 31~0 - size[31:0] (Read/Write)
// 0x38 : Data signal of status
//        bit 31~0 - status[31:0] (Read)
  reg [1:0] phase;
  reg [5:0] address;

  assign {awready, wready, bvalid, arready} = {phase == 0, phase == 1, phase == 2, !rvalid};

  always @(posedge clk) begin
    if (awready && awvalid) {phase, address} <= {2'd1, awaddr};
    if (bvalid && bready) phase <= 0;
    if (wready && wvalid) begin
      phase <= 2;
      case (address)
        'h00: start <= wdata;
        'h10: in_r[31:0] <= wdata;
        'h14: in_r[63:32] <= wdata;
        'h1c: out_r[31:0] <= wdata;
        'h20: out_r[63:32] <= wdata;
        'h28: factor <= wdata;
        'h30: size <= wdata;
      endcase
    end
    rvalid <= rvalid ? !rready : arvalid;
    if (!rvalid) rdata <= {done, start};
    if (rst) {phase, rvalid, start} <= 0;
  end
endmodule
