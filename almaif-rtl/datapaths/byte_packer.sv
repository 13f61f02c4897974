// Joins pieces of 0 to Lanes bytes into whole words. The caller keeps count of the bytes, so that it knows in
// advance which pieces complete a word.
//
// Ports:
//   valid_i, data_i  A piece, in the lowest bytes.
//   fill_i           The bytes of the current word that earlier pieces have filled.
//   completes_i      The piece reaches the end of that word.
//   valid_o, data_o  That word, three cycles later.
module byte_packer #(
    parameter int Lanes = 1
) (
    input  logic               clk_i,
    input  logic               rst_i,
    input  logic               valid_i,
    input  logic [Lanes*8-1:0] data_i,
    input  logic [        5:0] fill_i,
    input  logic               completes_i,
    output logic               valid_o,
    output logic [Lanes*8-1:0] data_o
);
  logic [Lanes*8-1:0] rotated, held_q;
  logic [5:0] fill;
  logic valid, completes;

  byte_rotator #(.Lanes(Lanes)) rotator (.clk_i, .places_i(-fill_i), .data_i, .data_o(rotated));
  almaif_delay #(.Width(7), .Stages(2)) delay (
      .clk_i, .step_i(1'b1), .data_i({fill_i, completes_i}), .data_o({fill, completes})
  );
  valid_delay #(.Stages(2)) valids (.clk_i, .rst_i, .valid_i, .valid_o(valid));

  always_ff @(posedge clk_i) begin
    for (int i = 0; i < Lanes; i++) begin
      data_o[i*8+:8] <= 6'(i) < fill ? held_q[i*8+:8] : rotated[i*8+:8];
      if (valid && (completes || !(6'(i) < fill))) held_q[i*8+:8] <= rotated[i*8+:8];
    end
    valid_o <= valid && completes && !rst_i;
  end
endmodule
