// Empties one of the FFT's buffers towards memory, and then fills it from memory. A word of a buffer has Lanes
// points, which are two words of the streams.
//
// Ports:
//   start_i                      Starts with these two sizes, in words of the streams. Either may be 0.
//   has_stored_o, done_o         The stream out_* has taken its last word; and the buffer has also been filled.
//                                Both fall in the cycle after start_i.
//   load_o, address_o, loaded_o  See fft_buffers, as for stored_i.
module fft_mover #(
    parameter int Lanes = 1,
    parameter int Bits  = 7
) (
    input  logic                clk_i,
    input  logic                rst_i,
    input  logic                start_i,
    input  logic [    Bits+2:0] store_size_i,
    input  logic [    Bits+2:0] load_size_i,
    output logic                has_stored_o,
    output logic                done_o,
    input  logic                in_valid_i,
    output logic                in_ready_o,
    input  logic [Lanes*32-1:0] in_data_i,
    output logic                out_valid_o,
    input  logic                out_ready_i,
    output logic [Lanes*32-1:0] out_data_o,
    output logic                load_o,
    output logic [      Bits:0] address_o,
    output logic [Lanes*64-1:0] loaded_o,
    input  logic [Lanes*64-1:0] stored_i
);
  logic [Bits+1:0] word_q;
  logic [Lanes*32-1:0] half_q;
  logic is_storing_q, has_room, stores, loads, is_last_store, is_last_load, has_load_q, is_upper, has_half, is_empty;

  assign stores = is_storing_q && has_room;
  assign loads = in_valid_i && in_ready_o;

  loop_counter #(.Bits(Bits + 3)) stored (
      .clk_i, .start_i, .count_i(store_size_i), .step_i(stores), .is_last_o(is_last_store)
  );
  loop_counter #(.Bits(Bits + 3)) loaded (
      .clk_i, .start_i, .count_i(load_size_i), .step_i(loads), .is_last_o(is_last_load)
  );
  almaif_delay #(.Width(1), .Stages(6)) upper_delay (.clk_i, .step_i(1'b1), .data_i(word_q[0]), .data_o(is_upper));
  valid_delay #(.Stages(7)) half_delay (.clk_i, .rst_i, .valid_i(stores), .valid_o(has_half));
  credit_fifo #(.Width(Lanes * 32), .Depth(32)) fifo (
      .clk_i, .rst_i, .has_room_o(has_room), .reserve_i(stores), .in_valid_i(has_half), .in_data_i(half_q),
      .out_valid_o, .out_ready_i, .out_data_o, .is_empty_o(is_empty)
  );

  always_ff @(posedge clk_i) begin
    if (stores || loads) word_q <= stores && is_last_store ? '0 : word_q + 1'b1;
    if (stores && is_last_store) {is_storing_q, in_ready_o} <= {1'b0, has_load_q};
    if (loads && is_last_load) in_ready_o <= 1'b0;
    has_load_q <= load_size_i != '0;
    has_stored_o <= !is_storing_q && is_empty;
    done_o <= !is_storing_q && is_empty && !in_ready_o;
    if (start_i) begin
      {word_q, has_stored_o, done_o} <= '0;
      is_storing_q <= store_size_i != '0;
      in_ready_o <= store_size_i == '0 && load_size_i != '0;
    end

    address_o <= word_q[Bits+1:1];
    load_o <= loads && word_q[0];
    if (loads) loaded_o <= {in_data_i, loaded_o[Lanes*32+:Lanes*32]};
    half_q <= is_upper ? stored_i[Lanes*32+:Lanes*32] : stored_i[0+:Lanes*32];
    if (rst_i) {is_storing_q, in_ready_o} <= '0;
  end
endmodule
