// The card's logic: the Verilated top level of the XDMA flow, the regions that are loaded into it, and the
// memory behind it.
#pragma once

#include <memory>
#include <utility>

#include "Vcard.h"
#include "checker.h"
#include "memory.h"
#include "ports.h"

// Copy the signals between one region's ports on the model, such as `model_.region0`, and its RegionPins.
#define GET_REGION_INPUTS(port, pins)                            \
  pins.reset = port##_reset;                                     \
  pins.base = port##_base;                                       \
  MOVE_RESPONSES(get, port##_memory, 0, pins.memory);            \
  MOVE_LITE_REQUEST_FLAGS(get, port##_control, 0, pins.control); \
  pins.control.ar.payload = port##_control_araddr;               \
  pins.control.aw.payload = port##_control_awaddr;               \
  pins.control.w.payload = uint64_t(port##_control_wstrb) << 32 | port##_control_wdata

#define PUT_REGION_OUTPUTS(port, pins)                            \
  port##_interrupt = pins.interrupt;                              \
  MOVE_REQUESTS(put, port##_memory, 0, pins.memory);              \
  MOVE_LITE_RESPONSE_FLAGS(put, port##_control, 0, pins.control); \
  port##_control_rdata = uint32_t(pins.control.r.payload);        \
  port##_control_rresp = pins.control.r.payload >> 32

class Shell {
 public:
  static constexpr unsigned kRegions = 2;
  // The two AXI4-Lite ports through which the host reaches the shell.
  enum Port { kFences, kWindows };

  explicit Shell(MemorySystem& memory) : model_(configure(context_)), channel_(memory, 0) {
    model_.irq_ack_i = 0;
    model_.rst_i = 1;
    run(16);
    model_.rst_i = 0;
  }

  // Empties a region, whose outputs are then random.
  void unload(unsigned index) {
    if (!slots_.at(index).pins.reset) throw std::runtime_error("a load into a region that is not decoupled");
    slots_[index].region.reset();
  }

  // The new logic's registers are random, until the shell's reset has acted on them.
  void load(unsigned index, MakeRegion make) {
    slots_.at(index).region.reset(make(""));
    idle_cycles_ = 0;
  }

  uint32_t read(Port port, uint32_t address) {
    hosts_[port].ar = {true, false, address};
    return uint32_t(await(hosts_[port], hosts_[port].r));
  }

  void write(Port port, uint32_t address, uint32_t word) {
    hosts_[port].aw = {true, false, address};
    hosts_[port].w = {true, false, uint64_t(0xF) << 32 | word};
    await(hosts_[port], hosts_[port].b);
  }

  void run(unsigned cycles) {
    while (cycles-- > 0) tick();
  }

  bool is_idle() const { return idle_cycles_ > 64; }

  // The levels of XDMA's `usr_irq_req`.
  uint32_t interrupt_requests() const { return model_.irq_request_o; }

  // The requests that have risen since the last call.
  uint32_t take_new_requests() { return std::exchange(new_requests_, 0); }

  // Pulses `usr_irq_ack`.
  void acknowledge(uint32_t requests) {
    model_.irq_ack_i = requests;
    idle_cycles_ = 0;
    tick();
    model_.irq_ack_i = 0;
  }

 private:
  static constexpr unsigned kTimeoutCycles = 1'000'000;

  struct RegionSlot {
    std::unique_ptr<Region> region;
    RegionPins pins{};
  };

  static VerilatedContext* configure(VerilatedContext& context) {
    context.threads(1);
    context.randReset(2);
    context.randSeed(1);
    return &context;
  }

  uint64_t await(Lite& host, Channel<uint64_t>& response) {
    response.ready = true;
    for (unsigned waited = 0; waited < kTimeoutCycles; waited++) {
      idle_cycles_ = 0;
      tick();
      for (auto* request : {&host.ar, &host.aw, &host.w}) request->valid &= !request->ready;
      if (response.valid) return response.payload;
    }
    throw std::runtime_error("the shell does not answer the host");
  }

  void tick() {
    GET_REGION_INPUTS(model_.region0, slots_[0].pins);
    GET_REGION_INPUTS(model_.region1, slots_[1].pins);
    for (RegionSlot& slot : slots_) settle(slot);
    PUT_REGION_OUTPUTS(model_.region0, slots_[0].pins);
    PUT_REGION_OUTPUTS(model_.region1, slots_[1].pins);
    MOVE_RESPONSES(put, model_.memory, 0, bus_);
    PUT_LITE_REQUESTS(model_.fence, hosts_[kFences]);
    PUT_LITE_REQUESTS(model_.host, hosts_[kWindows]);
    model_.clk_i = 0;
    model_.eval();
    if (!model_.rst_i) sample();
    model_.clk_i = 1;
    model_.eval();
    for (RegionSlot& slot : slots_) {
      if (slot.region) slot.region->rise(cycle_);
    }
    cycle_++;
  }

  void settle(RegionSlot& slot) {
    RegionPins& pins = slot.pins;
    if (slot.region) return slot.region->settle(pins, cycle_);
    Axi& memory = pins.memory;
    for (bool* flag : {&memory.ar.valid, &memory.aw.valid, &memory.w.valid, &pins.control.r.valid, &pins.interrupt}) {
      *flag = noise_() % 2;
    }
  }

  // Takes the shell's outputs before a rising edge.
  void sample() {
    GET_LITE_RESPONSES(model_.fence, hosts_[kFences]);
    GET_LITE_RESPONSES(model_.host, hosts_[kWindows]);
    MOVE_REQUESTS(get, model_.memory, 0, bus_);
    checker_.observe(bus_);
    channel_.step(bus_, cycle_);
    new_requests_ |= model_.irq_request_o & ~last_requests_;
    last_requests_ = model_.irq_request_o;

    bool is_busy = !checker_.is_idle();
    for (const RegionSlot& slot : slots_) is_busy |= slot.region && !slot.pins.reset && slot.pins.busy;
    idle_cycles_ = is_busy ? 0 : idle_cycles_ + 1;
  }

  VerilatedContext context_;
  Vcard model_;
  std::array<RegionSlot, kRegions> slots_;
  std::array<Lite, 2> hosts_{};
  MemoryChannel channel_;
  Axi bus_{};
  AxiChecker checker_{"the memory", kBusBytes};
  std::minstd_rand noise_;
  uint64_t cycle_ = 0, idle_cycles_ = 0;
  uint32_t last_requests_ = 0, new_requests_ = 0;
};
