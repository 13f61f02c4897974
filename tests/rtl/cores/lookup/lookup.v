// An AXI4-Stream core that needs a header, a define, a memory's file and a VHDL entity.
`timescale 1ns / 1ps
`include "tables/sizes.vh"

module lookup #(parameter BYTES = 1) (
    input aclk, aresetn, bypass,
    input [BYTES*8-1:0] s_axis_tdata,
    input s_axis_tvalid, s_axis_tuser,
    output s_axis_tready,
    output reg [BYTES*8-1:0] m_axis_tdata,
    output reg m_axis_tvalid,
    input m_axis_tready
);
  reg [7:0] rom[0:`ENTRIES-1];
  wire [BYTES*8-1:0] found;
  initial $readmemh("./tables/rom.dat", rom);

  genvar i;
  for (i = 0; i < BYTES; i = i + 1) begin : lane
    wire [7:0] inverted;
    invert inverter (.value(rom[s_axis_tdata[i*8+:8] % `ENTRIES]), .inverted(inverted));
`ifdef SCRAMBLE
`ifndef UNUSED
    assign found[i*8+:8] = inverted ^ `KEY;
`endif
`endif
  end

  assign s_axis_tready = !m_axis_tvalid || m_axis_tready;
  always @(posedge aclk) begin
    if (s_axis_tready) begin
      m_axis_tvalid <= #1 s_axis_tvalid;
      m_axis_tdata <= #1 bypass ? s_axis_tdata : found;
    end
    if (!aresetn) m_axis_tvalid <= 8'd0;
  end
endmodule
