// Takes one kernel through the phases of a launch. Each output changes at most once while run_i is high.
//
//   1. almaif_slice and the streams work out their ranges, and faults_i is checked. Then either refused_o or
//      start_o rises.
//   2. Once is_loaded_i is high, late_fault_i is checked too. Then reset_o falls and the datapath runs.
//   3. Once is_computed_i is high, store_o rises, for the small outputs to be written.
//   4. Once is_written_i is high too, done_o rises.
//
// Timing: start_o rises five cycles after run_i. Steps 2 and 3 each take eight cycles, in which a datapath can
// work on its parameters and on its results. Without HasResults, step 3 takes one cycle.
module almaif_kernel_control #(
    parameter int   Faults = 1,
    parameter logic HasResults = 1'b0
) (
    input  logic              clk_i,
    input  logic              run_i,
    input  logic [Faults-1:0] faults_i,
    input  logic              late_fault_i,
    input  logic              is_loaded_i,
    input  logic              is_computed_i,
    input  logic              is_written_i,
    output logic              refused_o,
    output logic              start_o,
    output logic              reset_o,
    output logic              store_o,
    output logic              done_o
);
  localparam int DrainCycles = HasResults ? 8 : 1;

  logic [Faults-1:0] faults_q;
  logic late_fault_q;
  // Each of these fills with ones, from the lowest bit.
  logic [3:0] plan_q;
  logic [6:0] settle_q;
  logic [DrainCycles-1:0] drain_q;

  assign store_o = drain_q[DrainCycles-1];

  always_ff @(posedge clk_i) begin
    faults_q <= faults_i;
    late_fault_q <= late_fault_i;
    plan_q <= {plan_q[2:0], 1'b1};
    refused_o <= (plan_q[3] && faults_q != '0) || (settle_q[2] && late_fault_q);
    start_o <= plan_q[3] && faults_q == '0;
    settle_q <= {settle_q[5:0], start_o && is_loaded_i};
    reset_o <= !settle_q[6];
    drain_q <= DrainCycles'({drain_q, drain_q[0] || (!reset_o && is_computed_i)});
    done_o <= store_o && is_written_i;
    if (!run_i) begin
      {plan_q, refused_o, start_o, settle_q, drain_q, done_o} <= '0;
      reset_o <= 1'b1;
    end
  end
endmodule
