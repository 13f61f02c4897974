// Rotates a word towards its lowest byte, by places_i modulo Lanes.
//
// Timing: a pipeline of two stages that never stalls. There is no reset.
module byte_rotator #(
    parameter int Lanes = 1
) (
    input  logic               clk_i,
    input  logic [        5:0] places_i,
    input  logic [Lanes*8-1:0] data_i,
    output logic [Lanes*8-1:0] data_o
);
  logic [5:0] places;
  logic [1:0] fine_places_q;
  logic [Lanes*8-1:0] coarse_q;

  assign places = places_i & 6'(Lanes - 1);

  always_ff @(posedge clk_i) begin
    coarse_q <= (Lanes * 8)'({2{data_i}} >> {places[5:2], 5'b0});
    fine_places_q <= places[1:0];
    data_o <= (Lanes * 8)'({2{coarse_q}} >> {fine_places_q, 3'b0});
  end
endmodule
