// Copies signals between the structures of pins.h and the ports of a Verilated model. Such a port is a
// little-endian bit vector, with one field for each of several buses.
#pragma once

#include "pins.h"

constexpr unsigned kBusBytes = DATA_WIDTH / 8;

// `get` and `put` read and write field number `index` of a port. A field must either be a whole number of
// bytes, or lie within one byte.
template <unsigned Bits, class Port, class Value>
void get(const Port& port, unsigned index, Value& value) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(&port) + index * Bits / 8;
  if constexpr (Bits < 8) {
    value = (*bytes >> (index * Bits % 8)) & ((1u << Bits) - 1);
  } else {
    value = {};
    std::memcpy(&value, bytes, Bits / 8);
  }
}

template <unsigned Bits, class Port, class Value>
void put(Port& port, unsigned index, const Value& value) {
  auto* bytes = reinterpret_cast<uint8_t*>(&port) + index * Bits / 8;
  if constexpr (Bits < 8) {
    const unsigned shift = index * Bits % 8, mask = ((1u << Bits) - 1) << shift;
    *bytes = (*bytes & ~mask) | ((unsigned(value) << shift) & mask);
  } else {
    std::memcpy(bytes, &value, Bits / 8);
  }
}

// `move` is get or put, and `port` is the model and a prefix, such as `model.memory`.
#define MOVE_REQUESTS(move, port, index, axi)                       \
  move<1>(port##_arvalid, index, axi.ar.valid);                     \
  move<kAddressBits>(port##_araddr, index, axi.ar.payload.address); \
  move<8>(port##_arlen, index, axi.ar.payload.length);              \
  move<1>(port##_awvalid, index, axi.aw.valid);                     \
  move<kAddressBits>(port##_awaddr, index, axi.aw.payload.address); \
  move<8>(port##_awlen, index, axi.aw.payload.length);              \
  move<1>(port##_wvalid, index, axi.w.valid);                       \
  move<DATA_WIDTH>(port##_wdata, index, axi.w.payload.data);        \
  move<kBusBytes>(port##_wstrb, index, axi.w.payload.strobe);       \
  move<1>(port##_wlast, index, axi.w.payload.last);                 \
  move<1>(port##_rready, index, axi.r.ready);                       \
  move<1>(port##_bready, index, axi.b.ready)

#define MOVE_RESPONSES(move, port, index, axi)               \
  move<1>(port##_arready, index, axi.ar.ready);              \
  move<1>(port##_awready, index, axi.aw.ready);              \
  move<1>(port##_wready, index, axi.w.ready);                \
  move<1>(port##_rvalid, index, axi.r.valid);                \
  move<DATA_WIDTH>(port##_rdata, index, axi.r.payload.data); \
  move<2>(port##_rresp, index, axi.r.payload.response);      \
  move<1>(port##_rlast, index, axi.r.payload.last);          \
  move<1>(port##_bvalid, index, axi.b.valid);                \
  move<2>(port##_bresp, index, axi.b.payload)

#define MOVE_LITE_REQUEST_FLAGS(move, port, index, lite) \
  move<1>(port##_arvalid, index, lite.ar.valid);         \
  move<1>(port##_awvalid, index, lite.aw.valid);         \
  move<1>(port##_wvalid, index, lite.w.valid);           \
  move<1>(port##_rready, index, lite.r.ready);           \
  move<1>(port##_bready, index, lite.b.ready)

#define MOVE_LITE_RESPONSE_FLAGS(move, port, index, lite) \
  move<1>(port##_arready, index, lite.ar.ready);          \
  move<1>(port##_awready, index, lite.aw.ready);          \
  move<1>(port##_wready, index, lite.w.ready);            \
  move<1>(port##_rvalid, index, lite.r.valid);            \
  move<1>(port##_bvalid, index, lite.b.valid);            \
  move<2>(port##_bresp, index, lite.b.payload)

// These two are for a model with one AXI4-Lite port, as its manager sees it.
#define PUT_LITE_REQUESTS(port, lite)             \
  MOVE_LITE_REQUEST_FLAGS(put, port, 0, lite);    \
  port##_araddr = lite.ar.payload;                \
  port##_awaddr = lite.aw.payload;                \
  port##_wdata = uint32_t(lite.w.payload);        \
  port##_wstrb = lite.w.payload >> 32

#define GET_LITE_RESPONSES(port, lite)          \
  MOVE_LITE_RESPONSE_FLAGS(get, port, 0, lite); \
  lite.r.payload = uint64_t(port##_rresp) << 32 | port##_rdata
