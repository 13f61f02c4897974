// One region, under the name and with the ports of the kernel system that Altera's OpenCL compiler would
// generate for the Arria 10 reference platform.
`include "almaif_platform.svh"

module kernel_system (
    input  logic         clock_reset_clk,
    input  logic         clock_reset2x_clk,
    input  logic         clock_reset_reset_reset_n,
    output logic         kernel_irq_irq,
    input  logic         cc_snoop_clk_clk,
    input  logic [ 30:0] cc_snoop_data,
    input  logic         cc_snoop_valid,
    output logic         cc_snoop_ready,

    input  logic [ 29:0] kernel_cra_address,
    input  logic         kernel_cra_read,
    input  logic         kernel_cra_write,
    input  logic [ 63:0] kernel_cra_writedata,
    input  logic [  7:0] kernel_cra_byteenable,
    input  logic         kernel_cra_burstcount,
    input  logic         kernel_cra_debugaccess,
    output logic         kernel_cra_waitrequest,
    output logic [ 63:0] kernel_cra_readdata,
    output logic         kernel_cra_readdatavalid,

    output logic [ 30:0] kernel_mem0_address,
    output logic         kernel_mem0_read,
    output logic         kernel_mem0_write,
    output logic [511:0] kernel_mem0_writedata,
    output logic [ 63:0] kernel_mem0_byteenable,
    output logic [  4:0] kernel_mem0_burstcount,
    output logic         kernel_mem0_debugaccess,
    input  logic         kernel_mem0_waitrequest,
    input  logic [511:0] kernel_mem0_readdata,
    input  logic         kernel_mem0_readdatavalid
);
  localparam int Width = 512;
  localparam int WindowBits = almaif_pkg::WindowBits;

  logic clk_i, rst_i, is_asked_q, is_upper, unused, unused_interrupt, unused_busy;
  logic [1:0] resetn_q;
  `ALMAIF_LITE_WIRES(control, 1, WindowBits)
  `ALMAIF_READ_WIRES(memory, 1, 1, 1, Width)
  `ALMAIF_WRITE_WIRES(memory, 1, 1, 1, Width)

  assign clk_i = clock_reset_clk;
  assign rst_i = !resetn_q[1];
  assign {kernel_irq_irq, cc_snoop_ready, kernel_mem0_burstcount, kernel_mem0_debugaccess} = {2'b01, 5'd1, 1'b0};
  assign unused = ^{clock_reset2x_clk, cc_snoop_clk_clk, cc_snoop_data, cc_snoop_valid, kernel_cra_burstcount,
                    kernel_cra_debugaccess, kernel_cra_address[29:WindowBits], kernel_cra_address[2:0],
                    control_bresp, control_rresp, control_wready};

  // The host uses one half of this bus at a time. The region takes a write's address and data together.
  assign is_upper = kernel_cra_byteenable[3:0] == '0;
  assign {control_awaddr, control_araddr} = {2{kernel_cra_address[WindowBits-1:3], is_upper, 2'b0}};
  assign control_wdata = is_upper ? kernel_cra_writedata[63:32] : kernel_cra_writedata[31:0];
  assign control_wstrb = is_upper ? kernel_cra_byteenable[7:4] : kernel_cra_byteenable[3:0];
  assign {control_awvalid, control_wvalid} = {2{kernel_cra_write && !is_asked_q}};
  assign control_arvalid = kernel_cra_read && !is_asked_q;
  assign {control_bready, control_rready} = '1;
  assign kernel_cra_waitrequest = rst_i || !(control_bvalid || control_rvalid);

  always_ff @(posedge clk_i) begin
    resetn_q <= {resetn_q[0], clock_reset_reset_reset_n};
    if ((control_awvalid && control_awready) || (control_arvalid && control_arready)) is_asked_q <= 1'b1;
    if (!kernel_cra_waitrequest || rst_i) is_asked_q <= 1'b0;
    kernel_cra_readdata <= {2{control_rdata}};
    kernel_cra_readdatavalid <= control_rvalid && !rst_i;
  end

  almaif_guarded_region #(.DataWidth(Width)) region (
      .decouple_i(1'b0), .base_i(`ALMAIF_HIGH_WINDOW), .hold_i(2'b0),
      .interrupt_o(unused_interrupt), .busy_o(unused_busy), .*
  );
  almaif_avalon_bridge #(.DataWidth(Width), .Bits(31)) bridge (
      .clk_i, .rst_i, `ALMAIF_READ(s, memory), `ALMAIF_WRITE(s, memory),
      .address_o(kernel_mem0_address), .read_o(kernel_mem0_read), .write_o(kernel_mem0_write),
      .writedata_o(kernel_mem0_writedata), .byteenable_o(kernel_mem0_byteenable),
      .waitrequest_i(kernel_mem0_waitrequest), .readdata_i(kernel_mem0_readdata),
      .readdatavalid_i(kernel_mem0_readdatavalid)
  );
endmodule
