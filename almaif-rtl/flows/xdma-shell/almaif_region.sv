// The ports of a region, as a black box for building the static shell. Each image provides the contents.
`include "almaif_axi.svh"

(* black_box *)
module almaif_region (
    `ALMAIF_REGION_PORTS(512)
);
endmodule
