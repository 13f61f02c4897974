// Computes what an atomic operation leaves in memory. A 32-bit result is given in both halves.
module almaif_atomic_unit (
    input  logic [ 3:0] operation_i,
    input  logic        is_wide_i,
    input  logic [63:0] old_i,
    input  logic [63:0] operand_i,
    input  logic [63:0] expected_i,
    output logic [63:0] new_o
);
  logic [63:0] replacement, result;
  logic is_signed, is_low_below, is_high_below, is_low_equal, is_high_equal, signs_differ, is_below, keeps_old;

  // The next operation may need this result in the next cycle. So the halves are compared side by side, and what
  // depends on the kind of operation comes after the carry chains.
  assign is_low_below = old_i[31:0] < operand_i[31:0];
  assign is_high_below = old_i[63:32] < operand_i[63:32];
  assign is_low_equal = old_i[31:0] == expected_i[31:0];
  assign is_high_equal = old_i[63:32] == expected_i[63:32];
  assign is_signed = operation_i == almaif_memory_pkg::AtomicSignedMin
      || operation_i == almaif_memory_pkg::AtomicSignedMax;
  assign signs_differ = is_wide_i ? old_i[63] != operand_i[63] : old_i[31] != operand_i[31];
  assign is_below = (is_wide_i && old_i[63:32] != operand_i[63:32] ? is_high_below : is_low_below)
      ^ (is_signed && signs_differ);

  always_comb begin
    replacement = operand_i;
    keeps_old = 1'b0;
    case (operation_i)
      almaif_memory_pkg::AtomicAdd: replacement = old_i + operand_i;
      almaif_memory_pkg::AtomicAnd: replacement = old_i & operand_i;
      almaif_memory_pkg::AtomicOr: replacement = old_i | operand_i;
      almaif_memory_pkg::AtomicXor: replacement = old_i ^ operand_i;
      almaif_memory_pkg::AtomicSignedMin, almaif_memory_pkg::AtomicUnsignedMin: keeps_old = is_below;
      almaif_memory_pkg::AtomicSignedMax, almaif_memory_pkg::AtomicUnsignedMax: keeps_old = !is_below;
      almaif_memory_pkg::AtomicExchange: ;
      default: keeps_old = !is_low_equal || (is_wide_i && !is_high_equal);
    endcase
  end
  assign result = keeps_old ? old_i : replacement;
  assign new_o = is_wide_i ? result : {2{result[31:0]}};
endmodule
