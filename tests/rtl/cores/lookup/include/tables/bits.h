`define BITS 2
