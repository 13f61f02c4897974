// A region as the static shell knows it. Each image fills it in.
`include "almaif_axi.svh"

(* black_box *)
module almaif_region (
    `ALMAIF_REGION_PORTS(512)
);
endmodule
