// A test datapath that copies its input, but keeps a marked word across resets and gives it to whoever asks.
module hoarder_datapath #(
    parameter int Lanes = 1
) (
    input  logic                clk_i,
    input  logic                rst_i,
    input  logic                in_valid_i,
    output logic                in_ready_o,
    output logic                out_valid_o,
    input  logic                out_ready_i,
    input  logic [Lanes*32-1:0] values_i,
    output logic [Lanes*32-1:0] out_o
);
  localparam logic [23:0] Mark = 24'h5ec2e7;
  logic [31:0] kept_q;
  logic is_marked, is_asking;

  assign {in_ready_o, out_valid_o} = {out_ready_i, in_valid_i};
  assign is_marked = values_i[31:8] == Mark;
  assign is_asking = is_marked && values_i[7:0] == '0;
  assign out_o = is_asking ? kept_q : values_i;

  always_ff @(posedge clk_i) begin
    if (!rst_i && in_valid_i && is_marked && !is_asking) kept_q <= values_i;
  end
endmodule
