// The small processor that runs an accelerator's firmware. crates/hwgen/src/isa.rs has its instruction set
// and its assembler.
//
// It has sixteen 32-bit registers, and the firmware keeps register 0 at zero. An instruction is {operation,
// d, a, b, immediate}, in 4, 4, 4, 4 and 16 bits, where d is the destination and a and b are the sources.
// Arithmetic uses the sign-extended immediate in place of b when b is register 0.
//
// Ports:
//   code_*        Writes a word of the firmware. This is allowed only during reset.
//   address_o     The local memory address of a Load, or the port number of an In or an Out.
//   load_o        Requests a word of local memory. load_data_i must have it in the cycle after load_grant_i.
//   port_read_o, port_write_o  An In or an Out instruction, which stalls until port_ready_i.
//
// Timing: an instruction takes one cycle, except that a load and a taken branch take two. Execution starts
// at address 0 when reset ends.
module almaif_processor #(
    parameter int CodeBits = $clog2(almaif_pkg::FirmwareSize / 4)
) (
    input  logic                clk_i,
    input  logic                rst_i,
    input  logic                code_write_i,
    input  logic [CodeBits-1:0] code_address_i,
    input  logic [        31:0] code_i,
    output logic [CodeBits-1:0] program_counter_o,
    output logic [        31:0] address_o,
    output logic                load_o,
    input  logic                load_grant_i,
    input  logic [        31:0] load_data_i,
    output logic                port_read_o,
    output logic                port_write_o,
    input  logic                port_ready_i,
    input  logic [        31:0] port_read_data_i,
    output logic [        31:0] port_write_data_o
);
  // The firmware is written only in reset.
  (* no_rw_check *) logic [31:0] code[2**CodeBits];
  logic [31:0] registers[16];
  logic [31:0] instruction_q, a, b, immediate, operand, result;
  logic [32:0] sum;
  logic [3:0] operation, d_index, a_index, b_index;
  logic is_valid_q, is_loaded_q, is_branch, is_subtract, is_taken, is_stalled;

  assign {operation, d_index, a_index, b_index} = instruction_q[31:16];
  assign immediate = {{16{instruction_q[15]}}, instruction_q[15:0]};
  assign a = registers[a_index];
  assign b = registers[b_index];
  assign is_branch = operation >= almaif_pkg::OpIfEqual;
  assign is_subtract = is_branch || operation == almaif_pkg::OpSubtract;
  assign operand = !is_branch && (b_index == '0 || operation == almaif_pkg::OpOut) ? immediate : b;
  assign sum = {1'b0, a} + {1'b0, is_subtract ? ~operand : operand} + 33'(is_subtract);

  assign address_o = sum[31:0];
  assign port_write_data_o = b;
  assign load_o = is_valid_q && operation == almaif_pkg::OpLoad && !is_loaded_q;
  assign port_read_o = is_valid_q && operation == almaif_pkg::OpIn;
  assign port_write_o = is_valid_q && operation == almaif_pkg::OpOut;
  assign is_stalled = load_o || ((port_read_o || port_write_o) && !port_ready_i);

  always_comb begin
    result = sum[31:0];
    is_taken = 1'b0;
    case (operation)
      almaif_pkg::OpAnd: result = a & operand;
      almaif_pkg::OpHalve: result = a >> 1;
      almaif_pkg::OpUpper: result = immediate << 16;
      almaif_pkg::OpLoad: result = load_data_i;
      almaif_pkg::OpIn: result = port_read_data_i;
      almaif_pkg::OpIfEqual: is_taken = a == b;
      almaif_pkg::OpIfUnequal: is_taken = a != b;
      almaif_pkg::OpIfBelow: is_taken = !sum[32];
      almaif_pkg::OpIfNotBelow: is_taken = sum[32];
      default: ;
    endcase
  end

  always_ff @(posedge clk_i) begin
    if (code_write_i) code[code_address_i] <= code_i;
    if (!is_stalled) instruction_q <= code[program_counter_o];
  end

  always_ff @(posedge clk_i) begin
    if (is_valid_q && !is_stalled && !is_branch && !port_write_o) registers[d_index] <= result;
  end

  always_ff @(posedge clk_i) begin
    is_loaded_q <= load_o && load_grant_i;
    if (!is_stalled) begin
      program_counter_o <= is_valid_q && is_taken ? immediate[CodeBits-1:0] : program_counter_o + 1'b1;
      // The instruction that was fetched behind a taken branch is discarded.
      is_valid_q <= !(is_valid_q && is_taken);
    end
    if (rst_i) {program_counter_o, is_valid_q, is_loaded_q} <= '0;
  end
endmodule
