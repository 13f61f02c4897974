// Computes what an atomic operation leaves in memory. A 32-bit result is given in both halves.
module almaif_atomic_unit (
    input  logic [ 3:0] operation_i,
    input  logic        is_wide_i,
    input  logic [63:0] old_i,
    input  logic [63:0] operand_i,
    input  logic [63:0] expected_i,
    output logic [63:0] new_o
);
  logic [63:0] old, sign, result;
  logic is_signed, is_below;

  assign old = is_wide_i ? old_i : {32'b0, old_i[31:0]};
  assign is_signed = operation_i == almaif_memory_pkg::AtomicSignedMin
      || operation_i == almaif_memory_pkg::AtomicSignedMax;
  // Flipping the sign bits turns a signed comparison into an unsigned one.
  assign sign = 64'(is_signed) << (is_wide_i ? 63 : 31);
  assign is_below = (old ^ sign) < (operand_i ^ sign);

  always_comb begin
    case (operation_i)
      almaif_memory_pkg::AtomicAdd: result = old + operand_i;
      almaif_memory_pkg::AtomicAnd: result = old & operand_i;
      almaif_memory_pkg::AtomicOr: result = old | operand_i;
      almaif_memory_pkg::AtomicXor: result = old ^ operand_i;
      almaif_memory_pkg::AtomicSignedMin, almaif_memory_pkg::AtomicUnsignedMin:
      result = is_below ? old : operand_i;
      almaif_memory_pkg::AtomicSignedMax, almaif_memory_pkg::AtomicUnsignedMax:
      result = is_below ? operand_i : old;
      almaif_memory_pkg::AtomicExchange: result = operand_i;
      default: result = old == expected_i ? operand_i : old;
    endcase
  end
  assign new_o = is_wide_i ? result : {2{result[31:0]}};
endmodule
