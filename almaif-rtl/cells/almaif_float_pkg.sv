// The latencies of almaif_float_adder, almaif_float_multiplier and almaif_float_fma, in steps.
package almaif_float_pkg;
  // Not every design uses them all.
  // verilator lint_off UNUSEDPARAM
  localparam int AdderStages = 6;
  localparam int MultiplierStages = 6;
  localparam int FmaStages = 12;
  // verilator lint_on UNUSEDPARAM
endpackage
