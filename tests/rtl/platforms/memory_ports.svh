// The signals that Vivado's interconnect adds to a block design's memory port.
`define BENCH_MEMORY_PORTS(w) \
  `ALMAIF_SUBORDINATE(memory, w), input logic [2:0] memory_awsize, memory_arsize, memory_awprot, memory_arprot, \
  input logic [1:0] memory_awburst, memory_arburst, input logic memory_awlock, memory_arlock, \
  input logic [3:0] memory_awcache, memory_arcache, memory_awqos, memory_arqos
