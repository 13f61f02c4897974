// A core with the ports that HLS gives a function with ap_ctrl_hs, two FIFOs, plain scalars and a return value.
module above (
    input ap_clk, ap_rst, ap_start,
    output ap_done, ap_idle, ap_ready,
    input [15:0] values_V_dout,
    input values_V_empty_n,
    output values_V_read,
    output [0:0] marks_din,
    input marks_full_n,
    output marks_write,
    input [15:0] threshold,
    input [31:0] n,
    output [31:0] ap_return
);
  reg running;
  reg [31:0] left, count;

  assign ap_idle = !running;
  assign ap_done = running && left == 0;
  assign ap_ready = ap_done;
  // The value is there only in the cycle of ap_done.
  assign ap_return = ap_done ? count : 0;
  assign values_V_read = running && left != 0 && values_V_empty_n && marks_full_n;
  assign marks_write = values_V_read;
  assign marks_din = values_V_dout > threshold;

  always @(posedge ap_clk) begin
    if (!running) {running, left, count} <= {ap_start, n, 32'd0};
    if (marks_write) {left, count} <= {left - 32'd1, count + marks_din};
    if (ap_done || ap_rst) running <= 0;
  end
endmodule
