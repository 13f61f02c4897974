// The latencies of almaif_float_adder and almaif_float_multiplier, in steps.
package almaif_float_pkg;
  // Not every design uses them both.
  // verilator lint_off UNUSEDPARAM
  localparam int AdderStages = 6;
  localparam int MultiplierStages = 6;
  // verilator lint_on UNUSEDPARAM
endpackage
