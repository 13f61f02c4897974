// A region behind a guard, for the platforms on which one image is the whole design. It has the ports of
// the region itself, and adds the guard's registers to its window.
//
// The region reaches no memory until the host allows it. After a violation it stays fenced off until the
// next reset, which comes with the next load. While decouple_i is high, the whole window reads as all ones.
`include "almaif_platform.svh"

module almaif_guarded_region #(
    parameter int DataWidth = 512,
    // As for almaif_guard.
    parameter int RangeBits = almaif_pkg::AddressWidth
) (
    input logic decouple_i,
    `ALMAIF_REGION_PORTS(DataWidth)
);
  logic is_fenced, is_idle, timeout, guard_write, guard_interrupt, region_interrupt;
  logic [2:0] cause;
  logic [31:0] guard_data;
  `ALMAIF_LITE_WIRES(inner, 1, almaif_pkg::WindowBits)
  `ALMAIF_READ_WIRES(region, 1, 1, 1, DataWidth)
  `ALMAIF_WRITE_WIRES(region, 1, 1, 1, DataWidth)
  `ALMAIF_READ_WIRES(decoupled, 1, 1, 1, DataWidth)
  `ALMAIF_WRITE_WIRES(decoupled, 1, 1, 1, DataWidth)
  `ALMAIF_READ_WIRES(allowed, 1, 1, 1, DataWidth)
  `ALMAIF_WRITE_WIRES(allowed, 1, 1, 1, DataWidth)

  // The bridge answers for a fenced region with DECERR. A processor takes that for a bus fault, and a
  // card's firewall trips on it, so the host gets OKAY and sees only the data of all ones.
  logic [1:0] unused_bresp, unused_rresp;
  assign {control_bresp, control_rresp} = '0;

  almaif_control_bridge #(.Regions(1), .Bits(1)) bridge (
      .clk_i, .rst_i, .decouple_i, .is_fenced_i(is_fenced), .is_idle_i(is_idle), .causes_i(cause),
      .guard_write_o(guard_write), .guard_data_o(guard_data), .timeout_o(timeout),
      .host_awvalid(control_awvalid), .host_awready(control_awready), .host_awaddr({1'b0, control_awaddr}),
      .host_wvalid(control_wvalid), .host_wready(control_wready), .host_wdata(control_wdata),
      .host_wstrb(control_wstrb), .host_bvalid(control_bvalid), .host_bready(control_bready),
      .host_bresp(unused_bresp), .host_arvalid(control_arvalid), .host_arready(control_arready),
      .host_araddr({1'b0, control_araddr}), .host_rvalid(control_rvalid), .host_rready(control_rready),
      .host_rdata(control_rdata), .host_rresp(unused_rresp),
      `ALMAIF_LITE(control, inner, 0, almaif_pkg::WindowBits)
  );
  almaif_region region (
      .clk_i, .rst_i, .base_i, .hold_i, .busy_o, .interrupt_o(region_interrupt),
      `ALMAIF_LITE(control, inner, 0, almaif_pkg::WindowBits),
      `ALMAIF_READ(memory, region), `ALMAIF_WRITE(memory, region)
  );
  almaif_decoupler #(.DataWidth(DataWidth)) decoupler (
      .clk_i, .rst_i, .decouple_i(is_fenced), `ALMAIF_READ(s, region), `ALMAIF_WRITE(s, region),
      `ALMAIF_READ(m, decoupled), `ALMAIF_WRITE(m, decoupled)
  );
  almaif_guard #(.DataWidth(DataWidth), .RangeBits(RangeBits)) guard (
      .clk_i, .rst_i, .decouple_i, .write_i(guard_write), .address_i(inner_awaddr[7:0]),
      .data_i(guard_data), .timeout_i(timeout), .cause_o(cause), .is_fenced_o(is_fenced),
      .is_idle_o(is_idle), .interrupt_o(guard_interrupt),
      `ALMAIF_READ(s, decoupled), `ALMAIF_WRITE(s, decoupled), `ALMAIF_READ(m, allowed), `ALMAIF_WRITE(m, allowed)
  );
  almaif_register_slice #(.DataWidth(DataWidth)) slice (
      .clk_i, .rst_i, `ALMAIF_READ(s, allowed), `ALMAIF_WRITE(s, allowed), `ALMAIF_READ(m, memory),
      `ALMAIF_WRITE(m, memory)
  );

  always_ff @(posedge clk_i) interrupt_o <= !rst_i && ((region_interrupt && !is_fenced) || guard_interrupt);
endmodule
