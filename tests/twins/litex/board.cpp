// Simulates a whole LiteX design on the other end of a network cable. build.py makes the model.
//
// The model of the shell has no region of its own. Its "bitstream" holds the region's library from an image for
// the rtl board, so that the shell is compiled only once. The model of a netlist ignores its bitstream.
//
// TWIN_LATENCY_US is the time that the host takes to answer a datagram. When the test asks for "clock", the
// simulated time in nanoseconds is noted.
#include <dlfcn.h>
#include <sys/mman.h>

#include <memory>

#include "../../../almaif-rtl/simulator/pins.h"
#include "Vmodel.h"
#include "ethernet.h"

namespace {

constexpr uint64_t kSystemPeriod = 1'000'000 / CLOCK_MHZ, kEthernetPeriod = 8000;
// These count the system's cycles. The clocks stop after kQuietCycles without work.
constexpr unsigned kResetCycles = 20, kStartCycles = 500, kQuietCycles = 600, kPollCycles = 200;

std::unique_ptr<Region> region;
RegionPins region_pins;

MakeRegion open_region(const string& library) {
  static std::map<string, MakeRegion> opened;
  if (!opened.contains(library)) {
    const int file = memfd_create("region", 0);
    if (write(file, library.data(), library.size()) != ssize_t(library.size())) abort();
    void* handle = dlopen(("/proc/self/fd/" + to_string(file)).c_str(), RTLD_NOW);
    opened[library] = reinterpret_cast<MakeRegion>(dlsym(handle, "almaif_make_region"));
  }
  return opened[library];
}

class Board {
 public:
  explicit Board(Cable& cable) : cable_(cable) {
    context_.threads(1);
    // Registers and the SDRAM start with random values.
    context_.randReset(2);
    context_.randSeed(1);
  }

  void configure(const string& logic) {
    region.reset(logic.starts_with("\177ELF") ? open_region(logic)("") : nullptr);
    Verilated::threadContextp(&context_);
    model_.reset();
    ethernet_.reset();
    model_ = std::make_unique<Vmodel>(&context_);
    model_->rx_dv = model_->sys_clk = model_->eth_clk = 0;
    model_->reset = 1;
    run(kResetCycles);
    model_->reset = 0;
    run(kStartCycles);
    ethernet_.emplace(cable_);
    for (int polls = 0; polls < 10 && !ethernet_->knows_board(); polls++) run(kPollCycles);
    rule(ethernet_->knows_board(), "no answer to ARP");
  }

  // Simulates a short while, or sleeps if there is nothing to do.
  void step() {
    if (is_asked("clock")) note(to_string(time_ / 1000));
    while (const auto datagram = cable_.receive()) {
      if (ethernet_) in_host_.push_back({time_ + latency_, *datagram});
    }
    if (in_host_.empty() && quiet_cycles_ > kQuietCycles) return cable_.wait();
    for (; !in_host_.empty() && in_host_.front().first <= time_; in_host_.pop_front()) {
      ethernet_->send(in_host_.front().second);
      quiet_cycles_ = 0;
    }
    run(kPollCycles);
  }

 private:
  void run(unsigned cycles) {
    while (cycles > 0) {
      time_ = std::min(next_system_edge_, next_ethernet_edge_);
      if (time_ == next_ethernet_edge_) {
        next_ethernet_edge_ += kEthernetPeriod / 2;
        model_->eth_clk ^= 1;
        if (!model_->eth_clk && ethernet_) exchange_bytes();
      }
      if (time_ == next_system_edge_) {
        next_system_edge_ += kSystemPeriod / 2;
        model_->sys_clk ^= 1;
        cycles -= model_->sys_clk;
        quiet_cycles_ = region && region_pins.busy ? 0 : quiet_cycles_ + model_->sys_clk;
      }
      model_->eval();
    }
  }

  void exchange_bytes() {
    const int byte = ethernet_->next_byte();
    model_->rx_dv = byte >= 0;
    model_->rx_data = byte >= 0 ? byte : 0;
    ethernet_->take_byte(model_->tx_en, model_->tx_data);
    if (model_->tx_en || ethernet_->is_sending()) quiet_cycles_ = 0;
  }

  Cable& cable_;
  VerilatedContext context_;
  std::unique_ptr<Vmodel> model_;
  std::optional<Ethernet> ethernet_;
  // The datagrams that the host has yet to send, each with its time. Times are in picoseconds.
  std::deque<std::pair<uint64_t, Datagram>> in_host_;
  const uint64_t latency_ = std::stoull(setting("TWIN_LATENCY_US", "0")) * 1'000'000;
  uint64_t time_ = 0, next_system_edge_ = 0, next_ethernet_edge_ = 0;
  uint64_t quiet_cycles_ = kQuietCycles + 1;
};

}  // namespace

// Simulates one cycle of the region for region.sv, which says what the arguments hold.
extern "C" void region_cycle(int flags, long long base, int address, int data, long long read_data, int* out_flags,
                             int* out_data, long long* read_burst, long long* write_burst, long long* write_data) {
  Lite& control = region_pins.control;
  Axi& memory = region_pins.memory;
  bool is_last_read;
  for (bool* input : {&region_pins.reset, &control.ar.valid, &control.aw.valid, &control.w.valid, &control.r.ready,
                      &control.b.ready, &memory.ar.ready, &memory.aw.ready, &memory.w.ready, &memory.r.valid,
                      &is_last_read, &memory.b.valid}) {
    *input = flags & 1;
    flags >>= 1;
  }
  region_pins.base = base;
  control.ar.payload = control.aw.payload = address;
  control.w.payload = uint64_t(flags) << 32 | uint32_t(data);
  memcpy(memory.r.payload.data.data(), &read_data, sizeof read_data);
  memory.r.payload.last = is_last_read;
  region->settle(region_pins, 0);

  *out_flags = memory.w.payload.strobe;
  for (bool output : {control.ar.ready, control.aw.ready, control.w.ready, control.r.valid, control.b.valid,
                      memory.ar.valid, memory.aw.valid, memory.w.valid, bool(memory.w.payload.last), memory.r.ready,
                      memory.b.ready}) {
    *out_flags = *out_flags << 1 | output;
  }
  *out_data = control.r.payload;
  *read_burst = memory.ar.payload.address << 8 | memory.ar.payload.length;
  *write_burst = memory.aw.payload.address << 8 | memory.aw.payload.length;
  memcpy(write_data, memory.w.payload.data.data(), sizeof *write_data);
  region->rise(0);
}

int main() {
  Cable cable;
  Board board(cable);
  for (;;) {
    cable.serve_load([&](const string& logic) { board.configure(logic); });
    board.step();
  }
}
