`include "bits.h"
`define ENTRIES (1 << `BITS)
