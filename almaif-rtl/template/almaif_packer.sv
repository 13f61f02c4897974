// Collects words into the beats for an almaif_writer.
//
// Ports:
//   valid_i      Puts data_i, with its byte strobes, at position_i in the current beat.
//   ends_beat_i  The beat is then complete. Its other positions have no strobes.
//
// Timing: it takes one word a cycle, and a beat leaves in the cycle after its last word.
module almaif_packer #(
    parameter int DataWidth = 64,
    parameter int WordBytes = 8
) (
    input  logic                   clk_i,
    input  logic                   rst_i,
    input  logic                   valid_i,
    input  logic [            5:0] position_i,
    input  logic                   ends_beat_i,
    input  logic [WordBytes*8-1:0] data_i,
    input  logic [  WordBytes-1:0] strobe_i,
    output logic                   write_valid,
    output logic [  DataWidth-1:0] write_data,
    output logic [DataWidth/8-1:0] write_strobe
);
  always_ff @(posedge clk_i) begin
    write_valid <= valid_i && ends_beat_i;
    if (write_valid) write_strobe <= '0;
    if (valid_i) begin
      for (int i = 0; i < DataWidth / 8 / WordBytes; i++) begin
        if (position_i == 6'(i)) begin
          write_data[i*WordBytes*8+:WordBytes*8] <= data_i;
          write_strobe[i*WordBytes+:WordBytes] <= strobe_i;
        end
      end
    end
    if (rst_i) {write_valid, write_strobe} <= '0;
  end
endmodule
