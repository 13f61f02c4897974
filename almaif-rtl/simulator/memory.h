// A model of memory. Each channel has a fixed latency, moves one beat a cycle in each direction, and can
// apply random back-pressure.
#pragma once

#include <deque>
#include <random>

#include "pins.h"

// The storage and the settings that all channels share.
struct MemorySystem {
  enum class Fault { kNone, kRead, kWrite };

  uint8_t* bytes;
  uint64_t base, size;
  unsigned bus_bytes, channels;
  // The cycles from a read's address to its first beat, and from a write's last beat to its response.
  uint64_t latency;
  unsigned stall_percent;
  // A channel carries a read or a write in a cycle, not both.
  bool is_one_bus;
  // The first beat of this kind gets an error response.
  Fault fault;
  std::minstd_rand random;

  bool is_unstalled() { return stall_percent == 0 || random() % 100 >= stall_percent; }
};

class MemoryChannel {
 public:
  MemoryChannel(MemorySystem& system, unsigned index) : system_(system), index_(index) {}

  // Takes the bus's signals at a rising clock edge, and sets the memory's outputs for the next cycle.
  void step(Axi& bus, uint64_t cycle) {
    const uint64_t due = cycle + system_.latency;
    const bool write_waits = bus.w.valid && !bus.w.ready;
    if (bus.ar.fires()) reads_.push_back({bus.ar.payload, due});
    if (bus.aw.fires()) addresses_.push_back(bus.aw.payload);
    if (bus.w.fires()) beats_.push_back(bus.w.payload);
    // A write becomes pending once its address and all its data have arrived, in either order.
    while (!addresses_.empty() && beats_.size() > assigned_beats_ + addresses_.front().length) {
      assigned_beats_ += addresses_.front().length + 1;
      writes_.push_back({addresses_.front(), due});
      addresses_.pop_front();
    }

    const auto is_due = [&](const std::deque<Pending>& queue) {
      return !queue.empty() && queue.front().due <= cycle + 1 && system_.is_unstalled();
    };
    if (!bus.r.valid || bus.r.ready) {
      bus.r.valid = !(system_.is_one_bus && write_waits) && is_due(reads_);
      if (bus.r.valid) bus.r.payload = read_beat();
    }
    if (!bus.b.valid || bus.b.ready) {
      bus.b.valid = is_due(writes_);
      if (bus.b.valid) bus.b.payload = write_burst();
    }
    bus.ar.ready = system_.is_unstalled();
    bus.aw.ready = system_.is_unstalled();
    bus.w.ready = system_.is_unstalled() && !(system_.is_one_bus && bus.r.valid);
  }

 private:
  static constexpr uint64_t kDecodeError = 3;

  struct Pending {
    Burst burst;
    uint64_t due;
  };

  // Returns where a beat is stored, or null if the access must fail. In the host's view, consecutive
  // beats belong to consecutive channels.
  uint8_t* locate(uint64_t address, MemorySystem::Fault kind) {
    const uint64_t offset = address * system_.channels + index_ * system_.bus_bytes - system_.base;
    if (system_.fault == kind) {
      system_.fault = MemorySystem::Fault::kNone;
      return nullptr;
    }
    return offset < system_.size ? system_.bytes + offset : nullptr;
  }

  ReadBeat read_beat() {
    Burst& burst = reads_.front().burst;
    const uint8_t* source = locate(burst.address, MemorySystem::Fault::kRead);
    ReadBeat beat{{}, source ? 0 : kDecodeError, burst.length == 0};
    if (source) std::memcpy(beat.data.data(), source, system_.bus_bytes);
    burst = {burst.address + system_.bus_bytes, burst.length - 1};
    if (beat.last) reads_.pop_front();
    return beat;
  }

  // Stores a burst's bytes when its response is sent, and no earlier. An accelerator that reports
  // completion before the response therefore gives wrong results.
  uint64_t write_burst() {
    const Burst burst = writes_.front().burst;
    uint64_t response = 0;
    for (uint64_t beat = 0; beat <= burst.length; beat++, assigned_beats_--, beats_.pop_front()) {
      uint8_t* target = locate(burst.address + beat * system_.bus_bytes, MemorySystem::Fault::kWrite);
      if (!target) response = kDecodeError;
      for (unsigned byte = 0; target && byte < system_.bus_bytes; byte++) {
        if (beats_.front().strobe >> byte & 1) target[byte] = beats_.front().data[byte];
      }
    }
    writes_.pop_front();
    return response;
  }

  MemorySystem& system_;
  unsigned index_;
  std::deque<Pending> reads_, writes_;
  std::deque<Burst> addresses_;
  std::deque<WriteBeat> beats_;
  // How many of beats_ belong to the bursts in writes_.
  uint64_t assigned_beats_ = 0;
};
