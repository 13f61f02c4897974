// Macros that declare and connect the ports between a kernel and its DMA engines. almaif_reader and
// almaif_writer describe the signals. The arguments are:
//   to, from  The port directions: `output, input` in a kernel, and `input, output` in an engine.
//   n, i      The number of engines, whose signals are packed into vectors, and the number of one of them.
//   w         The width of the bus in bits.
`ifndef ALMAIF_ENGINE_SVH
`define ALMAIF_ENGINE_SVH

`define ALMAIF_READER_PORTS(to, from, n, w) \
  to logic [(n)-1:0] read_request_valid, from logic [(n)-1:0] read_request_ready, \
  to logic [(n)*almaif_pkg::AddressWidth-1:0] read_first, to logic [(n)*almaif_pkg::AddressWidth-1:0] read_last, \
  from logic [(n)-1:0] read_valid, to logic [(n)-1:0] read_ready, from logic [(n)*(w)-1:0] read_data

`define ALMAIF_WRITER_PORTS(to, from, n, w) \
  to logic [(n)-1:0] write_request_valid, from logic [(n)-1:0] write_request_ready, \
  to logic [(n)*almaif_pkg::AddressWidth-1:0] write_first, to logic [(n)*almaif_pkg::AddressWidth-1:0] write_last, \
  to logic [(n)-1:0] write_valid, from logic [(n)-1:0] write_has_room, \
  to logic [(n)*(w)-1:0] write_data, to logic [(n)*(w)/8-1:0] write_strobe, from logic [(n)-1:0] write_idle

`define ALMAIF_READER_AT(i, w) \
  .read_request_valid(read_request_valid[i]), .read_request_ready(read_request_ready[i]), \
  .read_first(read_first[(i)*almaif_pkg::AddressWidth+:almaif_pkg::AddressWidth]), \
  .read_last(read_last[(i)*almaif_pkg::AddressWidth+:almaif_pkg::AddressWidth]), \
  .read_valid(read_valid[i]), .read_ready(read_ready[i]), .read_data(read_data[(i)*(w)+:(w)])

`define ALMAIF_WRITER_AT(i, w) \
  .write_request_valid(write_request_valid[i]), .write_request_ready(write_request_ready[i]), \
  .write_first(write_first[(i)*almaif_pkg::AddressWidth+:almaif_pkg::AddressWidth]), \
  .write_last(write_last[(i)*almaif_pkg::AddressWidth+:almaif_pkg::AddressWidth]), \
  .write_valid(write_valid[i]), .write_has_room(write_has_room[i]), .write_data(write_data[(i)*(w)+:(w)]), \
  .write_strobe(write_strobe[(i)*(w)/8+:(w)/8]), .write_idle(write_idle[i])

`endif
