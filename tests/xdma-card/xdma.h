// AMD's XDMA core as its own BAR shows it: four engines each way, and the interrupt controller.
#pragma once

#include <algorithm>

#include "dma_engine.h"
#include "pci_function.h"
#include "shell.h"

class Xdma {
 public:
  Xdma(PciFunction& function, DmaSystem& system, Shell& shell) : function_(function), shell_(shell) {
    for (unsigned index = 0; index < 2 * kChannels; index++) {
      engines_.emplace_back(system, index < kChannels, index % kChannels);
    }
  }

  uint32_t read(uint32_t offset) {
    if (DmaEngine* engine = engine_at(offset)) return engine->read(offset & kEngineRegister);
    switch (offset) {
      case kInterruptBlock: return 0x1FC2'0006;
      case kConfigurationBlock: return 0x1FC3'0006;
      case kUserEnable: return user_enable_;
      case kEngineEnable: return engine_enable_;
      case kUserRequests: return read_user_requests();
      case kEngineRequests: return engine_requests();
      default: return 0;
    }
  }

  void write(uint32_t offset, uint32_t word) {
    if (DmaEngine* engine = engine_at(offset)) engine->write(offset & kEngineRegister, word);
    if (offset - kUserEnable < 12) write_with_aliases(user_enable_, offset - kUserEnable, word);
    if (offset - kEngineEnable < 12) write_with_aliases(engine_enable_, offset - kEngineEnable, word);
    if (offset - kUserVectors < 16) std::memcpy(&user_vectors_[offset - kUserVectors], &word, sizeof word);
    if (offset - kEngineVectors < 8) std::memcpy(&engine_vectors_[offset - kEngineVectors], &word, sizeof word);
  }

  bool has_work() const { return std::ranges::any_of(engines_, &DmaEngine::has_work); }

  // Lets each busy engine carry out one descriptor, and sends a message for each request that has risen.
  void step() {
    for (DmaEngine& engine : engines_) {
      if (engine.has_work() && function_.is_bus_master()) engine.step();
    }
    const uint32_t requests = engine_requests();
    const uint32_t risen = requests & ~std::exchange(last_engine_requests_, requests);
    for (unsigned index = 0; index < engines_.size(); index++) {
      if (!(risen >> index & 1)) continue;
      count("interrupts of engine", index);
      function_.interrupt(engine_vectors_[index]);
    }

    waiting_users_ |= shell_.take_new_requests();
    for (unsigned index = 0; index < Shell::kRegions; index++) {
      if (!((waiting_users_ & user_enable_) >> index & 1)) continue;
      waiting_users_ &= ~(1u << index);
      count("interrupts of region", index);
      function_.interrupt(user_vectors_[index]);
      shell_.acknowledge(1u << index);
    }
  }

 private:
  static constexpr unsigned kChannels = 4;
  static constexpr uint32_t kInterruptBlock = 0x2000, kUserEnable = 0x2004, kEngineEnable = 0x2010,
                            kUserRequests = 0x2040, kEngineRequests = 0x2044, kUserVectors = 0x2080,
                            kEngineVectors = 0x20A0, kConfigurationBlock = 0x3000;
  // The bits of an offset that choose one of an engine's registers. The others choose the engine.
  static constexpr uint32_t kEngineRegister = 0x40FF;

  DmaEngine* engine_at(uint32_t offset) {
    const uint32_t direction = (offset & ~kEngineRegister) >> 12, channel = offset >> 8 & 0xF;
    return direction < 2 && channel < kChannels ? &engines_[direction * kChannels + channel] : nullptr;
  }

  uint32_t engine_requests() const {
    uint32_t requests = 0;
    for (unsigned index = 0; index < engines_.size(); index++) {
      requests |= engines_[index].requests_interrupt() << index;
    }
    return requests & engine_enable_;
  }

  // Without MSI-X, the driver's handler wakes only the programs whose requests it finds here.
  uint32_t read_user_requests() const {
    const uint32_t requests = shell_.interrupt_requests() & user_enable_;
    for (unsigned index = 0; index < Shell::kRegions; index++) {
      if (requests >> index & 1) count("requests found of region", index);
    }
    return requests;
  }

  PciFunction& function_;
  Shell& shell_;
  std::vector<DmaEngine> engines_;
  uint32_t user_enable_ = 0, engine_enable_ = 0, last_engine_requests_ = 0, waiting_users_ = 0;
  // The MSI-X vector of each source.
  std::array<uint8_t, 16> user_vectors_{};
  std::array<uint8_t, 8> engine_vectors_{};
};
