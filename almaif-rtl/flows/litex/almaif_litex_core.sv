// All that lies between LiteEth's UDP port and LiteDRAM's native port: the endpoint, and the region behind its
// guard. design.py puts this into a LiteX design. See almaif_litex_endpoint for the ports rx_* and tx_*, and
// almaif_litex_partial_writes for native_*.
`include "almaif_platform.svh"

module almaif_litex_core #(
    parameter logic [31:0] Address = '0,
    parameter int WordBits = 21
) (
    input  logic                clk_i,
    input  logic                rst_i,
    input  logic                rx_valid_i,
    output logic                rx_ready_o,
    input  logic [        31:0] rx_data_i,
    input  logic                rx_last_i,
    input  logic [        31:0] rx_address_i,
    input  logic [        15:0] rx_port_i,
    input  logic [        15:0] rx_length_i,
    output logic                tx_valid_o,
    input  logic                tx_ready_i,
    output logic [        31:0] tx_data_o,
    output logic                tx_last_o,
    output logic [        31:0] tx_address_o,
    output logic [        15:0] tx_port_o,
    output logic [        15:0] tx_length_o,
    output logic                native_valid_o,
    input  logic                native_ready_i,
    output logic                native_is_write_o,
    output logic [WordBits-1:0] native_address_o,
    input  logic                native_write_ready_i,
    output logic [        31:0] native_write_data_o,
    input  logic                native_read_valid_i,
    input  logic [        31:0] native_read_data_i
);
  // The clients of the memory.
  localparam int Host = 0, Reader = 1, Writer = 2;

  logic [2:0] valid, ready, is_write, is_last, read_valid, read_ready;
  logic [3*WordBits-1:0] address;
  logic [3*32-1:0] data, read_data;
  logic [3*4-1:0] strobe;
  logic unused_interrupt, unused_busy, unused_read;
  `ALMAIF_LITE_WIRES(control, 1, almaif_pkg::WindowBits)
  `ALMAIF_READ_WIRES(memory, 1, 1, 1, 64)
  `ALMAIF_WRITE_WIRES(memory, 1, 1, 1, 64)

  assign {is_write[Reader], data[Reader*32+:32], strobe[Reader*4+:4]} = '0;
  assign {is_write[Writer], read_ready[Writer]} = '1;
  assign unused_read = ^{read_valid[Writer], read_data[Writer*32+:32]};

  almaif_litex_endpoint #(.Address(Address), .WordBits(WordBits)) endpoint (
      .request_valid_o(valid[Host]), .request_ready_i(ready[Host]), .request_is_write_o(is_write[Host]),
      .request_is_last_o(is_last[Host]), .request_address_o(address[Host*WordBits+:WordBits]),
      .request_data_o(data[Host*32+:32]), .request_strobe_o(strobe[Host*4+:4]), .read_valid_i(read_valid[Host]),
      .read_ready_o(read_ready[Host]), .read_data_i(read_data[Host*32+:32]), .*
  );
  almaif_guarded_region #(.DataWidth(64), .RangeBits(WordBits + 2)) region (
      .base_i(`ALMAIF_HIGH_WINDOW), .hold_i(2'b0), .decouple_i(1'b0), .interrupt_o(unused_interrupt),
      .busy_o(unused_busy), .*
  );
  almaif_litex_axi_adapter #(.WordBits(WordBits)) adapter (
      .clk_i, .rst_i, `ALMAIF_READ(s, memory), `ALMAIF_WRITE(s, memory),
      .read_request_valid_o(valid[Reader]), .read_request_ready_i(ready[Reader]),
      .read_request_is_last_o(is_last[Reader]), .read_request_address_o(address[Reader*WordBits+:WordBits]),
      .read_valid_i(read_valid[Reader]), .read_ready_o(read_ready[Reader]), .read_data_i(read_data[Reader*32+:32]),
      .write_valid_o(valid[Writer]), .write_ready_i(ready[Writer]), .write_is_last_o(is_last[Writer]),
      .write_address_o(address[Writer*WordBits+:WordBits]), .write_data_o(data[Writer*32+:32]),
      .write_strobe_o(strobe[Writer*4+:4])
  );
  almaif_litex_memory #(.WordBits(WordBits), .Readers(3'(1 << Host | 1 << Reader))) memory (
      .request_valid_i(valid), .request_ready_o(ready), .request_is_write_i(is_write),
      .request_is_last_i(is_last), .request_address_i(address), .request_data_i(data), .request_strobe_i(strobe),
      .read_valid_o(read_valid), .read_ready_i(read_ready), .read_data_o(read_data), .*
  );
endmodule
