// AXI HWICAP's registers, and the configuration logic behind them.
//
// A bitstream for this card does not contain its logic, since each word takes a round trip through QEMU. After
// the sync word, it has the region, the image's id in four words, a count, and that many words of padding that
// count down to 1. The logic is the Verilated library `ID.so` in the card's folder.
#pragma once

#include <dlfcn.h>

#include <cstdio>
#include <vector>

#include "counters.h"
#include "shell.h"

class Hwicap {
 public:
  Hwicap(Shell& shell, std::string folder) : shell_(shell), folder_(std::move(folder)) {}

  uint32_t read(uint32_t offset) const {
    // Linux's driver reads these two words of each BAR, to find the one with XDMA's own registers.
    if (offset == 0x2000 || offset == 0x3000) return 0;
    if (offset == kControl) return 0;
    if (offset == kStatus) return kDone | kEndOfStartup;
    if (offset == kVacancy) return kCapacity - fifo_.size();
    throw std::runtime_error("a read of an unknown register of HWICAP");
  }

  void write(uint32_t offset, uint32_t word) {
    if (offset == kWriteFifo) {
      if (fifo_.size() == kCapacity) throw std::runtime_error("a write to HWICAP's full FIFO");
      fifo_.push_back(word);
    } else if (offset != kControl) {
      throw std::runtime_error("a write to an unknown register of HWICAP");
    } else if (word & kReset) {
      fifo_.clear();
      received_.clear();
    } else if (word & kStartWrite) {
      for (uint32_t next : std::exchange(fifo_, {})) configure(next);
    }
  }

 private:
  static constexpr uint32_t kWriteFifo = 0x100, kControl = 0x10C, kStatus = 0x110, kVacancy = 0x114;
  static constexpr uint32_t kStartWrite = 1, kReset = 8, kDone = 1, kEndOfStartup = 4;
  static constexpr size_t kCapacity = 1023;
  static constexpr uint32_t kSync = 0xAA995566;
  // The places of the header's words, counted from the sync word.
  static constexpr size_t kRegion = 1, kId = 2, kCount = 6, kPadding = 7;

  void configure(uint32_t word) {
    if (received_.empty() && word != kSync) return;
    const size_t place = received_.size();
    received_.push_back(word);
    if (place == kRegion) shell_.unload(word);
    if (place < kPadding) return;
    if (word != received_[kCount] - (place - kPadding)) throw std::runtime_error("a bitstream with a wrong word");
    if (word == 1) {
      shell_.load(received_[kRegion], open_library());
      count("loads of region", received_[kRegion]);
      received_.clear();
    }
  }

  MakeRegion open_library() const {
    char name[40];
    const uint32_t* id = &received_[kId];
    std::snprintf(name, sizeof name, "/%08x%08x%08x%08x.so", id[0], id[1], id[2], id[3]);
    void* library = dlopen((folder_ + name).c_str(), RTLD_NOW | RTLD_LOCAL);
    void* make = library ? dlsym(library, "almaif_make_region") : nullptr;
    if (!make) throw std::runtime_error(dlerror());
    return reinterpret_cast<MakeRegion>(make);
  }

  Shell& shell_;
  std::string folder_;
  // The words of the bitstream so far are in `received_`, from its sync word on.
  std::vector<uint32_t> fifo_, received_;
};
