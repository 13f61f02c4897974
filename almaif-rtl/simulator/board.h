// The simulated board: the Verilated shell, the regions that are loaded into it and the memory channels.
// All run on one clock, and an AXI protocol checker watches every port.
#pragma once

#include <bit>
#include <memory>
#include <utility>
#include <vector>

#include "Vmodel.h"
#include "checker.h"
#include "memory.h"
#include "ports.h"

class Board {
 public:
  static constexpr unsigned kWindowBits = 20;

  Board(MemorySystem& memory, uint64_t first_window) : shell_(configure(context_)), memory_(memory) {
    for (unsigned index = 0; index < REGIONS; index++) {
      slots_.push_back({{}, {}, {"region " + std::to_string(index), kBusBytes}});
      slots_.back().pins.base = first_window + (uint64_t(index) << kWindowBits);
    }
    for (unsigned index = 0; index < CHANNELS; index++) {
      channels_.push_back({{memory, index}, {}, {"memory channel " + std::to_string(index), kBusBytes}});
    }
    shell_.stripe_i = std::countr_zero(memory.stripe_bytes / kBusBytes);
    shell_.decouple_i = (1 << REGIONS) - 1;
    shell_.rst_i = 1;
    run(4);
    shell_.rst_i = 0;
  }

  // Loads a region. Its outputs are random for a few cycles first, as during real reconfiguration.
  void load(unsigned index, MakeRegion make, const std::string& waves) {
    RegionSlot& slot = slots_.at(index);
    blank(index);
    slot.is_loading = true;
    run(16);
    slot.is_loading = false;
    slot.region.reset(make(waves.c_str()));
    slot.pins.reset = true;
    run(4);
    slot.pins.reset = false;
    put<1>(shell_.decouple_i, index, false);
  }

  void blank(unsigned index) {
    RegionSlot& slot = slots_.at(index);
    if (slot.is_unguarded && !slot.checker.is_idle()) throw std::runtime_error("a load under a running kernel");
    put<1>(shell_.decouple_i, index, true);
    slot.region.reset();
    slot.checker.clear();
    slot.is_unguarded = false;
  }

  uint32_t read(unsigned region, uint32_t offset) {
    host_.ar = {true, false, region << kWindowBits | offset};
    return uint32_t(await(host_.r));
  }

  void write(unsigned region, uint32_t offset, uint32_t word) {
    host_.aw = {true, false, region << kWindowBits | offset};
    host_.w = {true, false, uint64_t(0xF) << 32 | word};
    await(host_.b);
    if (offset == kGuardAllowed) slots_.at(region).is_unguarded = word >> 31;
  }

  void run(unsigned cycles) {
    while (cycles-- > 0) tick();
  }

  // Whether nothing can happen until the host's next access, so that the simulation can sleep.
  bool is_idle() const { return idle_cycles_ > 16; }

  bool take_interrupt() { return std::exchange(has_interrupt_, false); }

  void flush_waves() {
    for (RegionSlot& slot : slots_) {
      if (slot.region) slot.region->flush_waves();
    }
  }

 private:
  // The limit on a host access. A reset waits for memory, but even the slowest memory takes far less.
  static constexpr unsigned kTimeoutCycles = 1'000'000;

  // The guard's register whose top bit allows all addresses.
  static constexpr uint32_t kGuardAllowed = 0x100C;

  struct RegionSlot {
    std::unique_ptr<Region> region;
    RegionPins pins;
    AxiChecker checker;
    bool is_loading = false;
    // The host has switched the region's guard off, so a protocol violation ends the simulation.
    // Otherwise the guard must deal with it.
    bool is_unguarded = false;
  };

  struct MemoryPort {
    MemoryChannel memory;
    Axi bus;
    AxiChecker checker;
  };

  static VerilatedContext* configure(VerilatedContext& context) {
    context.threads(1);
    context.randReset(2);
    context.randSeed(1);
    return &context;
  }

  uint64_t await(Channel<uint64_t>& response) {
    response.ready = true;
    for (unsigned waited = 0; waited < kTimeoutCycles; waited++) {
      idle_cycles_ = 0;
      tick();
      for (auto* request : {&host_.ar, &host_.aw, &host_.w}) request->valid &= !request->ready;
      if (response.valid) return response.payload;
    }
    throw std::runtime_error("a region does not answer on its control port");
  }

  // Simulates one clock cycle. The shell's outputs to the regions depend only on its registers, so one
  // evaluation of each region and then of the shell settles every signal.
  void tick() {
    const uint64_t now = cycle_ * memory_.period;
    for (unsigned index = 0; index < REGIONS; index++) settle(index, now);
    for (unsigned index = 0; index < CHANNELS; index++) {
      MOVE_RESPONSES(put, shell_.memory, index, channels_[index].bus);
    }
    PUT_LITE_REQUESTS(shell_.host, host_);
    shell_.clk_i = 0;
    shell_.eval();
    if (!shell_.rst_i) sample();
    shell_.clk_i = 1;
    shell_.eval();
    for (RegionSlot& slot : slots_) {
      if (slot.region) slot.region->rise(now + memory_.period / 2);
    }
    cycle_++;
  }

  // Passes the shell's outputs to one region, and that region's outputs back.
  void settle(unsigned index, uint64_t now) {
    RegionSlot& slot = slots_[index];
    RegionPins& pins = slot.pins;
    if (slot.region) {
      MOVE_RESPONSES(get, shell_.region, index, pins.memory);
      MOVE_LITE_REQUEST_FLAGS(get, shell_.control, index, pins.control);
      pins.control.ar.payload = shell_.control_araddr;
      pins.control.aw.payload = shell_.control_awaddr;
      get<32>(shell_.control_wdata, index, pins.control.w.payload);
      pins.control.w.payload |= uint64_t(shell_.control_wstrb) << 32;
      pins.hold = !memory_.is_unstalled();
      pins.hold |= !memory_.is_unstalled() << 1;
      slot.region->settle(pins, now);
    } else if (slot.is_loading) {
      Axi& memory = pins.memory;
      for (bool* flag : {&memory.ar.valid, &memory.aw.valid, &memory.w.valid, &pins.control.r.valid, &pins.interrupt}) {
        *flag = noise_() % 2;
      }
    } else {
      return;
    }
    MOVE_REQUESTS(put, shell_.region, index, pins.memory);
    MOVE_LITE_RESPONSE_FLAGS(put, shell_.control, index, pins.control);
    put<32>(shell_.control_rdata, index, pins.control.r.payload);
    put<2>(shell_.control_rresp, index, pins.control.r.payload >> 32);
    put<1>(shell_.region_interrupt_i, index, pins.interrupt);
  }

  // Shows the signals before a rising edge to the host, the checkers and the memory.
  void sample() {
    GET_LITE_RESPONSES(shell_.host, host_);
    has_interrupt_ |= shell_.interrupt_o != 0;
    bool is_busy = false, may_request = false;
    for (unsigned index = 0; index < REGIONS; index++) {
      RegionSlot& slot = slots_[index];
      if (!slot.region || slot.pins.reset) continue;
      const bool is_fenced = shell_.is_fenced_o >> index & 1;
      slot.is_unguarded &= !is_fenced;
      if (slot.is_unguarded) {
        slot.checker.observe(slot.pins.memory);
        slot.checker.observe(slot.pins.control);
      }
      is_busy |= slot.pins.busy && !is_fenced;
      may_request |= !slot.is_unguarded || !slot.checker.is_idle();
    }
    for (unsigned index = 0; index < CHANNELS; index++) {
      MemoryPort& channel = channels_[index];
      MOVE_REQUESTS(get, shell_.memory, index, channel.bus);
      if (!may_request && (channel.bus.ar.valid || channel.bus.aw.valid)) {
        throw std::runtime_error("the shell made a request that no region did");
      }
      channel.checker.observe(channel.bus);
      channel.memory.step(channel.bus, cycle_);
      is_busy |= !channel.checker.is_idle();
    }
    idle_cycles_ = is_busy ? 0 : idle_cycles_ + 1;
  }

  VerilatedContext context_;
  Vmodel shell_;
  MemorySystem& memory_;
  std::vector<RegionSlot> slots_;
  std::vector<MemoryPort> channels_;
  Lite host_{};
  std::minstd_rand noise_;
  uint64_t cycle_ = 0, idle_cycles_ = 0;
  bool has_interrupt_ = false;
};
