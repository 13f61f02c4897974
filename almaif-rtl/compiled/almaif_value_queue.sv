// Holds one value of each token in a step's queue. almaif_step supplies the slots.
module almaif_value_queue #(
    parameter int Width = 32,
    parameter int Depth = 4
) (
    input  logic                     clk_i,
    input  logic                     write_i,
    input  logic [$clog2(Depth)-1:0] write_slot_i,
    input  logic [        Width-1:0] data_i,
    input  logic                     fetch_i,
    input  logic [$clog2(Depth)-1:0] head_slot_i,
    input  logic                     deliver_i,
    output logic [        Width-1:0] data_o
);
  // A slot is never fetched in a cycle in which it is written.
  (* no_rw_check *) logic [Width-1:0] values[Depth];
  logic [Width-1:0] fetched_q;

  always_ff @(posedge clk_i) begin
    if (write_i) values[write_slot_i] <= data_i;
    if (fetch_i) fetched_q <= values[head_slot_i];
    if (deliver_i) data_o <= fetched_q;
  end
endmodule
