// Lists the small buffers of a launch as rows of bytes, for an almaif_row_reader or an almaif_row_writer.
//
// Ports:
//   run_i        Starts the list, and must stay high.
//   addresses_i, lengths_i  For each of the Buffers buffers, its address and its number of bytes less one.
//   is_wanted_i  One bit for each buffer. The list ends before the first buffer that is not wanted.
//   done_o       All the rows have been taken.
//
// Timing: a row takes two cycles.
module almaif_row_list #(
    parameter int Buffers = 1
) (
    input  logic                                        clk_i,
    input  logic                                        run_i,
    input  logic [Buffers*almaif_pkg::AddressWidth-1:0] addresses_i,
    input  logic [                      Buffers*12-1:0] lengths_i,
    input  logic [                         Buffers-1:0] is_wanted_i,
    output logic                                        row_valid_o,
    input  logic                                        row_ready_i,
    output logic [        almaif_pkg::AddressWidth-1:0] row_address_o,
    output logic [                                11:0] row_length_o,
    output logic                                        done_o
);
  localparam int AddressWidth = almaif_pkg::AddressWidth;

  // One bit for each buffer, set for the one whose turn it is.
  logic [Buffers-1:0] turn_q;

  always_ff @(posedge clk_i) begin
    row_address_o <= addresses_i[0+:AddressWidth];
    row_length_o  <= lengths_i[0+:12];
    for (int i = 1; i < Buffers; i++) begin
      if (turn_q[i]) begin
        row_address_o <= addresses_i[i*AddressWidth+:AddressWidth];
        row_length_o  <= lengths_i[i*12+:12];
      end
    end
    row_valid_o <= (turn_q & is_wanted_i) != '0 && !(row_valid_o && row_ready_i);
    done_o <= (turn_q & is_wanted_i) == '0;
    if (row_valid_o && row_ready_i) turn_q <= turn_q << 1;
    if (!run_i) begin
      turn_q <= Buffers'(1);
      {row_valid_o, done_o} <= '0;
    end
  end
endmodule
