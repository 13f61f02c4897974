// Turns a region's interrupt pulses into the request line of one of XDMA's user interrupts.
//
// XDMA acknowledges a request when it has sent the message. Without MSI-X, Linux's handler then reads the
// request lines to learn whom to wake. So the request stays high until the host has reacted, by reading
// the region's window. It then goes low for at least a cycle, since XDMA sends a message for each rise.
module almaif_xdma_interrupt (
    input  logic clk_i,
    input  logic rst_i,
    input  logic pulse_i,
    // The host starts a read of the region's window.
    input  logic host_reads_i,
    output logic request_o,
    input  logic ack_i
);
  // A pulse has come for which no request has been made yet.
  logic is_pending_q;
  logic is_acknowledged_q;

  always_ff @(posedge clk_i) begin
    is_pending_q <= pulse_i || (is_pending_q && request_o);
    if (!request_o) begin
      request_o <= is_pending_q;
      is_acknowledged_q <= 1'b0;
    end else if (!is_acknowledged_q) begin
      is_acknowledged_q <= ack_i;
    end else if (host_reads_i || is_pending_q) begin
      request_o <= 1'b0;
    end
    if (rst_i) {request_o, is_pending_q} <= '0;
  end
endmodule
