// A model of memory. Each channel has a fixed latency, moves one beat a cycle in each direction, and can
// apply random back-pressure. It can also take the time that DDR4 needs.
#pragma once

#include <deque>
#include <optional>
#include <random>

#include "ddr4.h"
#include "pins.h"

// The storage and the settings that all channels share.
struct MemorySystem {
  enum class Fault { kNone, kRead, kWrite };

  uint8_t* bytes;
  uint64_t base, size;
  unsigned bus_bytes, channels;
  // How many consecutive bytes belong to one channel.
  unsigned stripe_bytes;
  // The length of a cycle in nanoseconds.
  uint64_t period;
  // The cycles from a read's address to its first beat, and from a write's last beat to its response.
  uint64_t latency;
  // Each access also waits for a DDR4 rank.
  bool is_ddr4;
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
  MemoryChannel(MemorySystem& system, unsigned index) : system_(system), index_(index) {
    if (system.is_ddr4) dram_.emplace();
  }

  // Takes the bus's signals at a rising clock edge, and sets the memory's outputs for the next cycle.
  void step(Axi& bus, uint64_t cycle) {
    const uint64_t due = cycle + system_.latency;
    const bool write_waits = bus.w.valid && !bus.w.ready;
    if (bus.ar.fires()) reads_.push_back(begin(ddr4::kRead, bus.ar.payload, due));
    if (bus.aw.fires()) addresses_.push_back(bus.aw.payload);
    if (bus.w.fires()) beats_.push_back(bus.w.payload);
    // A write becomes pending once its address and all its data have arrived, in either order.
    while (!addresses_.empty() && beats_.size() > assigned_beats_ + addresses_.front().length) {
      assigned_beats_ += addresses_.front().length + 1;
      writes_.push_back(begin(ddr4::kWrite, addresses_.front(), due));
      addresses_.pop_front();
    }
    if (dram_) dram_->advance(ticks(cycle + 1));

    // A read beat needs only its own line, and a write's response needs all of the burst's.
    const auto is_due = [&](ddr4::Direction direction) {
      const std::deque<Pending>& queue = direction == ddr4::kRead ? reads_ : writes_;
      if (queue.empty() || queue.front().due > cycle + 1) return false;
      const size_t lines = direction == ddr4::kRead ? 1 : lines_of(queue.front().burst);
      return (!dram_ || dram_->has_finished(direction, lines)) && system_.is_unstalled();
    };
    if (!bus.r.valid || bus.r.ready) {
      bus.r.valid = !(system_.is_one_bus && write_waits) && is_due(ddr4::kRead);
      if (bus.r.valid) bus.r.payload = read_beat();
    }
    if (!bus.b.valid || bus.b.ready) {
      bus.b.valid = is_due(ddr4::kWrite);
      if (bus.b.valid) bus.b.payload = write_burst();
    }
    bus.ar.ready = system_.is_unstalled();
    bus.aw.ready = system_.is_unstalled();
    bus.w.ready = system_.is_unstalled() && !(system_.is_one_bus && bus.r.valid);
    if (dram_) bus.w.ready &= dram_->has_room_for_writes();
  }

 private:
  static constexpr uint64_t kDecodeError = 3;

  struct Pending {
    Burst burst;
    uint64_t due;
  };

  ddr4::Ticks ticks(uint64_t cycles) const { return cycles * system_.period * ddr4::kTicksPerMicrosecond / 1000; }

  // How many of DDR4's lines a burst touches.
  size_t lines_of(const Burst& burst) const {
    return (burst.address % ddr4::kLineBytes + burst.length * system_.bus_bytes) / ddr4::kLineBytes + 1;
  }

  // Starts a burst, which reaches the memory's controller in the cycle `due`.
  Pending begin(ddr4::Direction direction, const Burst& burst, uint64_t due) {
    for (size_t line = 0; dram_ && line < lines_of(burst); line++) {
      dram_->request(direction, burst.address / ddr4::kLineBytes + line, ticks(due));
    }
    return {burst, due};
  }

  // Returns where a beat is stored, or null if the access must fail. In the host's view, consecutive
  // stripes belong to consecutive channels.
  uint8_t* locate(uint64_t address, MemorySystem::Fault kind) {
    const uint64_t stripe = address / system_.stripe_bytes * system_.channels + index_;
    const uint64_t offset = stripe * system_.stripe_bytes + address % system_.stripe_bytes - system_.base;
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
    if (dram_ && (beat.last || burst.address % ddr4::kLineBytes == 0)) dram_->retire(ddr4::kRead, 1);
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
    if (dram_) dram_->retire(ddr4::kWrite, lines_of(burst));
    writes_.pop_front();
    return response;
  }

  MemorySystem& system_;
  unsigned index_;
  std::optional<ddr4::Controller> dram_;
  std::deque<Pending> reads_, writes_;
  std::deque<Burst> addresses_;
  std::deque<WriteBeat> beats_;
  // How many of beats_ belong to the bursts in writes_.
  uint64_t assigned_beats_ = 0;
};
