// A radix-2 butterfly in six fused multiply-adds. With w = cosine_i - i * sine_i, sum_o is a_i + w * b_i, and
// difference_o is 2 * a_i - sum_o. A complex number has its real part in the low 32 bits.
//
// Timing: a pipeline of 3 * almaif_float_pkg::FmaStages stages that never stalls. There is no reset.
module fft_butterfly (
    input  logic        clk_i,
    input  logic [31:0] cosine_i,
    input  logic [31:0] sine_i,
    input  logic [63:0] a_i,
    input  logic [63:0] b_i,
    output logic [63:0] sum_o,
    output logic [63:0] difference_o
);
  localparam int Stages = almaif_float_pkg::FmaStages;
  localparam logic [31:0] Two = 32'h4000_0000;
  localparam logic [31:0] Sign = 32'h8000_0000;

  logic [63:0] a, b, turned_b, partial, sum;
  logic [31:0] sine;

  almaif_delay #(.Width(96), .Stages(Stages)) b_delay (
      .clk_i, .step_i(1'b1), .data_i({sine_i, b_i}), .data_o({sine, b})
  );
  almaif_delay #(.Width(64), .Stages(2 * Stages)) a_delay (.clk_i, .step_i(1'b1), .data_i(a_i), .data_o(a));
  almaif_delay #(.Width(64), .Stages(Stages)) sum_delay (.clk_i, .step_i(1'b1), .data_i(sum), .data_o(sum_o));

  // -i * b
  assign turned_b = {b[31:0] ^ Sign, b[63:32]};

  for (genvar i = 0; i < 64; i += 32) begin : parts
    almaif_float_fma first (
        .clk_i, .step_i(1'b1), .a_i(cosine_i), .b_i(b_i[i+:32]), .c_i(a_i[i+:32]), .result_o(partial[i+:32])
    );
    almaif_float_fma second (
        .clk_i, .step_i(1'b1), .a_i(sine), .b_i(turned_b[i+:32]), .c_i(partial[i+:32]), .result_o(sum[i+:32])
    );
    almaif_float_fma third (
        .clk_i, .step_i(1'b1), .a_i(Two), .b_i(a[i+:32]), .c_i(sum[i+:32] ^ Sign), .result_o(difference_o[i+:32])
    );
  end
endmodule
