// One of XDMA's scatter-gather engines in memory-mapped mode, with the registers that Linux's driver uses.
#pragma once

#include <atomic>
#include <cstring>
#include <span>
#include <stdexcept>
#include <utility>

#include "counters.h"

// A register that is followed by two aliases, which set and clear the bits that are written to them.
inline void write_with_aliases(uint32_t& bits, uint32_t alias, uint32_t word) {
  bits = alias == 0 ? word : alias == 4 ? bits | word : bits & ~word;
}

// What the engines share.
struct DmaSystem {
  enum class Fault { kNone, kStall, kBusError };

  std::span<uint8_t> host, card;
  // It strikes the next transfer from the card, at that transfer's last descriptor.
  Fault fault = Fault::kNone;
};

class DmaEngine {
 public:
  DmaEngine(DmaSystem& system, bool is_to_card, unsigned channel)
      : system_(system), is_to_card_(is_to_card), channel_(channel) {}

  uint32_t read(uint32_t offset) {
    switch (offset) {
      case kIdentifier: return (is_to_card_ ? 0x1FC0'0006 : 0x1FC1'0006) | channel_ << 8;
      case kControl: return control_;
      case kStatus: return status_;
      case kStatusAndClear: return std::exchange(status_, status_ & kBusy);
      case kCompletedCount: return completed_;
      // Any address and any length will do, and addresses have 64 bits.
      case kAlignments: return 0x01'01'40;
      case kInterruptMask: return interrupt_mask_;
      default: return 0;
    }
  }

  void write(uint32_t offset, uint32_t word) {
    const bool was_running = control_ & kRun;
    if (offset - kControl < 12) write_with_aliases(control_, offset - kControl, word);
    if (offset - kInterruptMask < 12) write_with_aliases(interrupt_mask_, offset - kInterruptMask, word);
    if (offset - kWritebackAddress < 8) write_half(writeback_, offset - kWritebackAddress, word);
    if (offset - kFirstDescriptor < 8) write_half(first_, offset - kFirstDescriptor, word);
    if (!(control_ & kRun)) {
      status_ &= ~kBusy;
    } else if (!was_running) {
      status_ = kBusy;
      next_ = first_;
      completed_ = 0;
      is_stalled_ = false;
    }
  }

  bool has_work() const { return status_ & kBusy && !is_stalled_; }
  bool requests_interrupt() const { return status_ & interrupt_mask_ & ~kBusy; }

  // Carries out the next descriptor.
  void step() {
    Descriptor descriptor;
    std::memcpy(&descriptor, in_host(next_, sizeof descriptor), sizeof descriptor);
    if (descriptor.control >> 16 != kMagic) throw std::runtime_error("a descriptor without the magic number");
    const bool is_last = descriptor.control & kStop;
    using Fault = DmaSystem::Fault;
    const Fault fault = is_last && !is_to_card_ ? std::exchange(system_.fault, Fault::kNone) : Fault::kNone;
    is_stalled_ = fault == Fault::kStall;
    if (is_stalled_) return;
    if (fault == Fault::kBusError) return finish(kReadError);

    const uint64_t on_card = is_to_card_ ? descriptor.target : descriptor.source;
    if (on_card + descriptor.length > system_.card.size()) throw std::runtime_error("DMA outside the card's memory");
    if (is_to_card_) {
      std::memcpy(&system_.card[on_card], in_host(descriptor.source, descriptor.length), descriptor.length);
    } else {
      std::memcpy(in_host(descriptor.target, descriptor.length), &system_.card[on_card], descriptor.length);
    }
    count(is_to_card_ ? "descriptors of h2c" : "descriptors of c2h", channel_);
    completed_++;
    next_ = descriptor.next;
    if (is_last) finish(kStopped | kCompleted);
  }

 private:
  // The first descriptor's address is in a second block of registers, 0x4000 further on.
  static constexpr uint32_t kIdentifier = 0, kControl = 4, kStatus = 0x40, kStatusAndClear = 0x44,
                            kCompletedCount = 0x48, kAlignments = 0x4C, kWritebackAddress = 0x88,
                            kInterruptMask = 0x90, kFirstDescriptor = 0x4080;
  // Bits of the control register. Those in the places of the status bits enable them.
  static constexpr uint32_t kRun = 1, kWritesBack = 1 << 26;
  static constexpr uint32_t kBusy = 1, kStopped = 2, kCompleted = 4, kReadError = 1 << 10;
  static constexpr uint32_t kMagic = 0xAD4B, kStop = 1;

  struct Descriptor {
    uint32_t control, length;
    uint64_t source, target, next;
  };

  static void write_half(uint64_t& address, uint32_t offset, uint32_t word) {
    std::memcpy(reinterpret_cast<char*>(&address) + offset, &word, sizeof word);
  }

  uint8_t* in_host(uint64_t address, uint64_t size) const {
    if (address + size > system_.host.size()) throw std::runtime_error("DMA outside the guest's memory");
    return &system_.host[address];
  }

  // Stops, and tells a driver that polls how many descriptors are done.
  void finish(uint32_t status) {
    status_ = status & control_;
    if (control_ & kWritesBack) {
      const uint32_t word = completed_ | uint32_t(status == kReadError) << 31;
      std::atomic_ref(*reinterpret_cast<uint32_t*>(in_host(writeback_, sizeof word))).store(word);
    }
  }

  DmaSystem& system_;
  bool is_to_card_, is_stalled_ = false;
  unsigned channel_;
  uint32_t control_ = 0, status_ = 0, interrupt_mask_ = 0, completed_ = 0;
  uint64_t writeback_ = 0, first_ = 0, next_ = 0;
};
