// The FFT's three buffers, each of 2^(Bits+1) words of Word bits. One is used by fft_mover, and
// the others by fft_stages.
//
// The two words of a butterfly have addresses that differ in one bit. So each buffer has two banks, chosen by the
// parity of the address, and a word's place in its bank is its address without the lowest bit.
//
// Ports:
//   moved_buffer_i, moved_address_i  The mover's word. It is written with loaded_i in a cycle with load_i, and
//                                    appears at stored_o five cycles later.
//   read_*, operands_o               A pair of words to read, which appears five cycles later.
//   write_*, results_i               A pair of words to write. It can be read two cycles later.
//
// A pair has the lower word, and its place, in the low bits. It is swapped if the lower word is in bank 1.
module fft_buffers #(
    parameter int Word = 64,
    parameter int Bits = 7
) (
    input  logic              clk_i,
    input  logic [       1:0] moved_buffer_i,
    input  logic              load_i,
    input  logic [    Bits:0] moved_address_i,
    input  logic [  Word-1:0] loaded_i,
    output logic [  Word-1:0] stored_o,
    input  logic [       1:0] read_buffer_i,
    input  logic [2*Bits-1:0] read_addresses_i,
    input  logic              read_is_swapped_i,
    output logic [2*Word-1:0] operands_o,
    input  logic              write_i,
    input  logic [       1:0] write_buffer_i,
    input  logic [2*Bits-1:0] write_addresses_i,
    input  logic              write_is_swapped_i,
    input  logic [2*Word-1:0] results_i
);
  logic [Word-1:0] loaded_q;
  logic [1:0] read_buffer;
  logic read_is_swapped, moved_bank, stored_bank;

  assign moved_bank = ^moved_address_i;

  almaif_delay #(.Width(2), .Stages(3)) buffer_delay (
      .clk_i, .step_i(1'b1), .data_i(read_buffer_i), .data_o(read_buffer)
  );
  almaif_delay #(.Width(2), .Stages(4)) bank_delay (
      .clk_i, .step_i(1'b1), .data_i({read_is_swapped_i, moved_bank}), .data_o({read_is_swapped, stored_bank})
  );

  for (genvar bank = 0; bank < 2; bank++) begin : banks
    logic [Word-1:0] operand_q, stored_q, result_q;
    logic reads_upper, writes_upper;

    assign reads_upper = read_is_swapped_i != 1'(bank);
    assign writes_upper = write_is_swapped_i != 1'(bank);

    for (genvar buffer = 0; buffer < 3; buffer++) begin : buffers
      logic [Word-1:0] word;
      logic [Bits-1:0] read_address_q, write_address_q;
      logic is_moved_q, write_q;

      always_ff @(posedge clk_i) begin
        is_moved_q <= moved_buffer_i == 2'(buffer);
        write_q <= is_moved_q ? load_i && moved_bank == 1'(bank) : write_i && write_buffer_i == 2'(buffer);
        read_address_q <= is_moved_q
            ? moved_address_i[Bits:1] : reads_upper ? read_addresses_i[Bits+:Bits] : read_addresses_i[0+:Bits];
        write_address_q <= is_moved_q
            ? moved_address_i[Bits:1] : writes_upper ? write_addresses_i[Bits+:Bits] : write_addresses_i[0+:Bits];
      end

      block_ram #(.Width(Word), .Bits(Bits)) ram (
          .clk_i, .write_i(write_q), .write_address_i(write_address_q), .data_i(is_moved_q ? loaded_q : result_q),
          .read_address_i(read_address_q), .data_o(word)
      );
    end

    always_ff @(posedge clk_i) begin
      result_q <= writes_upper ? results_i[Word+:Word] : results_i[0+:Word];
      operand_q <= read_buffer[1] ? buffers[2].word : read_buffer[0] ? buffers[1].word : buffers[0].word;
      stored_q <= moved_buffer_i[1] ? buffers[2].word : moved_buffer_i[0] ? buffers[1].word : buffers[0].word;
    end
  end

  always_ff @(posedge clk_i) begin
    loaded_q <= loaded_i;
    operands_o <= read_is_swapped ? {banks[0].operand_q, banks[1].operand_q} : {banks[1].operand_q, banks[0].operand_q};
    stored_o <= stored_bank ? banks[1].stored_q : banks[0].stored_q;
  end
endmodule
