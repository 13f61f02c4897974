// Writes an existing core's registers through its AXI4-Lite port, once after each reset.
//
// Parameters:
//   Offsets  32 bits for each of the Writes words in values_i: its address.
//   Polls    The last of those words starts the core. That register is then read until its bit 1 is set.
//
// Ports:
//   done_o  All the words have been written and, with Polls, the core has finished.
//   The others are the AXI4-Lite port, with one address for both directions. Responses are always accepted.
module almaif_register_writer #(
    parameter int Writes = 1,
    parameter logic [Writes*32-1:0] Offsets = '0,
    parameter logic Polls = 1'b0
) (
    input  logic                 clk_i,
    input  logic                 rst_i,
    input  logic [Writes*32-1:0] values_i,
    output logic                 done_o,
    output logic [         31:0] address_o,
    output logic                 awvalid_o,
    input  logic                 awready_i,
    output logic                 wvalid_o,
    input  logic                 wready_i,
    output logic [         31:0] wdata_o,
    input  logic                 bvalid_i,
    output logic                 arvalid_o,
    input  logic                 arready_i,
    input  logic                 rvalid_i,
    // verilator lint_off UNUSEDSIGNAL
    input  logic [         31:0] rdata_i
    // verilator lint_on UNUSEDSIGNAL
);
  typedef enum logic [2:0] {Write, AwaitWrite, Read, AwaitRead, Done} state_e;

  state_e state_q;
  // One bit for each word, set for the one whose turn it is.
  logic [Writes-1:0] turn_q;

  assign done_o = state_q == Done;

  always_ff @(posedge clk_i) begin
    if (awready_i) awvalid_o <= 1'b0;
    if (wready_i) wvalid_o <= 1'b0;
    if (arready_i) arvalid_o <= 1'b0;
    case (state_q)
      Write: begin
        for (int i = 0; i < Writes; i++) begin
          if (turn_q[i]) {address_o, wdata_o} <= {Offsets[i*32+:32], values_i[i*32+:32]};
        end
        {awvalid_o, wvalid_o} <= '1;
        state_q <= AwaitWrite;
      end
      AwaitWrite:
      if (bvalid_i) begin
        turn_q  <= turn_q << 1;
        state_q <= !turn_q[Writes-1] ? Write : Polls ? Read : Done;
      end
      Read: begin
        arvalid_o <= 1'b1;
        state_q   <= AwaitRead;
      end
      AwaitRead: if (rvalid_i) state_q <= rdata_i[1] ? Done : Read;
      default: ;
    endcase
    if (rst_i) begin
      state_q <= Write;
      turn_q <= Writes'(1);
      {awvalid_o, wvalid_o, arvalid_o} <= '0;
    end
  end
endmodule
