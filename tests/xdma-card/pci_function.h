// The card's PCI configuration space, and its interrupts by MSI and by MSI-X.
#pragma once

#include <array>

#include "qemu.h"

class PciFunction {
 public:
  // As shell.tcl configures the IP: the user's BAR, and then the one with XDMA's own registers.
  static constexpr unsigned kUserBar = 0, kXdmaBar = 1;
  static constexpr std::array<uint32_t, 2> kBarSizes = {4 << 20, 64 << 10};
  // The MSI-X table lies in XDMA's BAR.
  static constexpr uint32_t kVectors = 32, kTableStart = 0x8000, kTableEnd = kTableStart + 16 * kVectors;

  explicit PciFunction(Qemu& qemu) : qemu_(qemu) {
    // A Gen3 x16 XDMA of an UltraScale+ part. It has a list of capabilities, and no interrupt pin.
    define(0x00, 0x903F'10EE);
    define(kCommand, 0x0010'0000, 0x0546);
    define(0x08, 0x0700'0100);
    for (unsigned bar : {kUserBar, kXdmaBar}) define(kBars + 4 * bar, 0, ~(kBarSizes[bar] - 1));
    define(0x2C, 0x0007'10EE);
    define(0x34, kMsi);
    // MSI has one vector and a 64-bit address.
    define(kMsi, 0x0080'0005 | kMsix << 8, kMsiEnable);
    for (uint32_t offset : {4, 8, 12}) define(kMsi + offset, 0, UINT32_MAX);
    define(kMsix, (kVectors - 1) << 16 | 0x11, kMsixEnable | kMsixMaskAll);
    define(kMsix + 4, kTableStart | kXdmaBar);
    define(kMsix + 8, 0x8FE0 | kXdmaBar);
    for (Vector& vector : table_) vector[kVectorMask] = 1;
  }

  uint32_t access_configuration(const Access& access) {
    uint32_t& word = words_.at(access.address / 4);
    const unsigned shift = access.address % 4 * 8;
    const uint32_t bytes = uint32_t((uint64_t(1) << 8 * access.size) - 1) << shift;
    if (access.is_write) {
      const uint32_t changed = bytes & writable_[access.address / 4];
      word = (word & ~changed) | (access.value << shift & changed);
      send_pending();
    }
    return (word & bytes) >> shift;
  }

  uint32_t access_table(uint32_t offset, const Access& access) {
    uint32_t& word = table_.at((offset - kTableStart) / 16)[offset / 4 % 4];
    if (access.is_write) {
      word = access.value;
      send_pending();
    }
    return word;
  }

  // The offset of a physical address in a BAR, if it lies there.
  std::optional<uint32_t> offset_in(unsigned bar, uint64_t address) const {
    const uint64_t offset = address - at(kBars + 4 * bar);
    return offset < kBarSizes[bar] ? std::optional<uint32_t>(offset) : std::nullopt;
  }

  bool is_bus_master() const { return at(kCommand) & 4; }

  void interrupt(unsigned vector) {
    if (at(kMsix) & kMsixEnable) {
      pending_ |= 1u << vector;
      send_pending();
    } else if (at(kMsi) & kMsiEnable) {
      send(at(kMsi + 4), at(kMsi + 8), at(kMsi + 12) & 0xFFFF);
    }
  }

 private:
  static constexpr uint32_t kCommand = 0x04, kBars = 0x10, kMsi = 0x48, kMsix = 0x60;
  static constexpr uint32_t kMsiEnable = 1 << 16, kMsixMaskAll = 1 << 30, kMsixEnable = 1u << 31;

  // An entry of the MSI-X table: the two halves of an address, the data, and whether it is masked.
  using Vector = std::array<uint32_t, 4>;
  static constexpr unsigned kVectorMask = 3;

  void define(uint32_t offset, uint32_t value, uint32_t writable = 0) {
    words_[offset / 4] = value;
    writable_[offset / 4] = writable;
  }

  uint32_t at(uint32_t offset) const { return words_[offset / 4]; }

  void send_pending() {
    if ((at(kMsix) & (kMsixEnable | kMsixMaskAll)) != kMsixEnable) return;
    for (unsigned index = 0; index < kVectors; index++) {
      const Vector& vector = table_[index];
      if (!(pending_ >> index & 1) || vector[kVectorMask] & 1) continue;
      pending_ &= ~(1u << index);
      send(vector[0], vector[1], vector[2]);
    }
  }

  void send(uint32_t low, uint32_t high, uint32_t data) {
    if (is_bus_master()) qemu_.post_write(uint64_t(high) << 32 | low, data);
  }

  Qemu& qemu_;
  std::array<uint32_t, 64> words_{}, writable_{};
  std::array<Vector, kVectors> table_{};
  uint32_t pending_ = 0;
};
