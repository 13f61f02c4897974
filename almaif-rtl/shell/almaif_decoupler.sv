// Isolates a region's memory port (s_*) from the bus (m_*). This is needed while the region is being
// loaded, when its outputs are undefined, and after its guard has stopped it.
//
// While decouple_i is high, the region's requests and write data are ignored, and responses are accepted
// and discarded on its behalf.
//
// Timing: that of almaif_register_slice, so there is no combinational path between the region and the shell.
`include "almaif_axi.svh"

module almaif_decoupler #(
    parameter int DataWidth = 64
) (
    input logic clk_i,
    input logic rst_i,
    input logic decouple_i,
    `ALMAIF_SUBORDINATE(s, DataWidth),
    `ALMAIF_MANAGER(m, DataWidth)
);
  // The skid buffer still holds the last beat, which may belong to the region's previous user. The region
  // therefore sees zeros except while the data is valid.
  logic [DataWidth-1:0] beat;
  assign s_rdata = s_rvalid ? beat : '0;

  almaif_register_slice #(.DataWidth(DataWidth)) slice (
      .s_arvalid(s_arvalid && !decouple_i), .s_awvalid(s_awvalid && !decouple_i),
      .s_wvalid(s_wvalid && !decouple_i), .s_rready(s_rready || decouple_i), .s_bready(s_bready || decouple_i),
      .s_rdata(beat), .*
  );
endmodule
