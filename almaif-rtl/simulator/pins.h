// The signals between the shell and a region, as plain data. This is the binary interface between regions
// and simulators that were built separately, so any change to its layout needs a new SIMULATOR_VERSION in
// src/boards/rtl/image.rs.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>

constexpr unsigned kAddressBits = 40;
constexpr unsigned kMaxBusBytes = 64;
using Beat = std::array<uint8_t, kMaxBusBytes>;

struct Burst {
  uint64_t address;
  uint64_t length;
  bool operator==(const Burst&) const = default;
};

struct WriteBeat {
  Beat data;
  uint64_t strobe;
  uint64_t last;
  bool operator==(const WriteBeat&) const = default;
};

struct ReadBeat {
  Beat data;
  uint64_t response;
  uint64_t last;
  bool operator==(const ReadBeat&) const = default;
};

template <class Payload>
struct Channel {
  bool valid;
  bool ready;
  Payload payload;
  bool fires() const { return valid && ready; }
};

struct Axi {
  Channel<Burst> ar, aw;
  Channel<WriteBeat> w;
  Channel<ReadBeat> r;
  Channel<uint64_t> b;
};

struct Lite {
  // The payloads: ar and aw have an address, w has {strobe, data}, r has {response, data} with the data
  // in the low 32 bits, and b has a response.
  Channel<uint64_t> ar, aw, w, r, b;
};

struct RegionPins {
  bool reset;
  uint64_t base;
  uint8_t hold;
  Lite control;
  Axi memory;
  bool interrupt;
  bool busy;
};

class Region {
 public:
  virtual ~Region() = default;
  // Applies the inputs in `pins` with the clock low, and stores the outputs there.
  virtual void settle(RegionPins& pins, uint64_t nanoseconds) = 0;
  // Applies a rising clock edge.
  virtual void rise(uint64_t nanoseconds) = 0;
  virtual void flush_waves() = 0;
};

// A region's library exports this as `almaif_make_region`. `waves` is the path of a VCD file to write,
// or empty for none.
using MakeRegion = Region* (*)(const char* waves);
