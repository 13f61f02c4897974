// The arithmetic cells side by side, for arithmetic_cells_test.cpp. Each result is delayed to Stages steps.
module arithmetic_cells (
    input  logic        clk_i,
    input  logic        step_i,
    input  logic [31:0] a_i,
    input  logic [31:0] b_i,
    input  logic [31:0] c_i,
    output logic [31:0] fused_o,
    output logic [31:0] sum_o,
    output logic [31:0] product_o,
    output logic [31:0] short_sum_o,
    output logic [31:0] short_product_o,
    output logic [63:0] integer_product_o
);
  localparam int Stages = almaif_float_pkg::FmaStages;

  logic [31:0] sum, product, short_sum, short_product;
  logic [63:0] integer_product;

  almaif_float_fma fma (.result_o(fused_o), .*);
  almaif_float_adder adder (.result_o(sum), .*);
  almaif_float_multiplier multiplier (.result_o(product), .*);
  almaif_float_add short_adder (.result_o(short_sum), .*);
  almaif_float_multiply short_multiplier (.result_o(short_product), .*);
  almaif_multiplier #(.Bits(32), .ProductBits(64)) integer_multiplier (.product_o(integer_product), .*);

  almaif_delay #(.Width(32), .Stages(Stages - almaif_float_pkg::AdderStages)) sums (
      .data_i(sum), .data_o(sum_o), .*
  );
  almaif_delay #(.Width(32), .Stages(Stages - almaif_float_pkg::MultiplierStages)) products (
      .data_i(product), .data_o(product_o), .*
  );
  almaif_delay #(.Width(128), .Stages(Stages - 3)) others (
      .data_i({short_sum, short_product, integer_product}),
      .data_o({short_sum_o, short_product_o, integer_product_o}), .*
  );
endmodule
