// Runs one region against the simulator's memory model and AXI checker, without a shell.
//
// Usage: bench MEMORY_FILE BASE LATENCY STALL_PERCENT SEED. It takes commands on its standard input, with
// decimal numbers, and answers each with one number:
//
//   write OFFSET WORD, read OFFSET   An access to the region's window.
//   allow FIRST END IS_WRITABLE      Lets the region reach these addresses, as the shell's guard would.
//   forbid                           Takes all of those back.
//   fail-read, fail-write            Makes the next such beat get an error response.
//   one-bus                          Lets memory carry a read or a write in a cycle, and not both.
//   run CYCLES                       Runs until an interrupt, and answers 1 if there was one.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <iostream>
#include <utility>
#include <vector>

#include "Vmodel.h"
#include "checker.h"
#include "memory.h"
#include "ports.h"

class Bench {
 public:
  explicit Bench(MemorySystem& memory) : model_(configure(context_, memory)), channel_(memory, 0) {
    model_.base_i = 0;
    model_.hold_i = 0;
    model_.rst_i = 1;
    for (int cycle = 0; cycle < 4; cycle++) tick();
    model_.rst_i = 0;
  }

  uint32_t read(uint32_t offset) {
    control_.ar = {true, false, offset};
    return uint32_t(await(control_.r));
  }

  void write(uint32_t offset, uint32_t word) {
    control_.aw = {true, false, offset};
    control_.w = {true, false, uint64_t(0xF) << 32 | word};
    await(control_.b);
  }

  bool run(uint64_t cycles) {
    while (cycles-- > 0 && !has_interrupt_) tick();
    if (has_interrupt_ && !checker_.is_idle()) throw std::runtime_error("it finished with the bus in use");
    return std::exchange(has_interrupt_, false);
  }

  struct Range {
    uint64_t first, end;
    bool is_writable;
  };
  std::vector<Range> allowed;

 private:
  // Registers start as noise, so that a design cannot lean on zeros.
  static VerilatedContext* configure(VerilatedContext& context, MemorySystem& memory) {
    context.threads(1);
    context.randReset(2);
    context.randSeed(1 + memory.random() % 1000000);
    return &context;
  }

  uint64_t await(Channel<uint64_t>& response) {
    response.ready = true;
    for (int waited = 0; waited < 100000; waited++) {
      tick();
      for (auto* request : {&control_.ar, &control_.aw, &control_.w}) request->valid &= !request->ready;
      if (response.valid) return response.payload;
    }
    throw std::runtime_error("it does not answer on its control port");
  }

  void check_allowed(const Channel<Burst>& request, bool is_write) const {
    for (uint64_t beat = 0; request.fires() && beat <= request.payload.length; beat++) {
      const uint64_t address = request.payload.address + beat * kBusBytes;
      bool is_allowed = false;
      for (const Range& range : allowed) {
        is_allowed |= address + kBusBytes > range.first && address < range.end && (range.is_writable || !is_write);
      }
      if (!is_allowed) throw std::runtime_error("it went outside its buffers, to " + std::to_string(address));
    }
  }

  void tick() {
    model_.clk_i = 0;
    PUT_LITE_REQUESTS(model_.control, control_);
    MOVE_RESPONSES(put, model_.memory, 0, bus_);
    model_.eval();
    if (!model_.rst_i) {
      GET_LITE_RESPONSES(model_.control, control_);
      MOVE_REQUESTS(get, model_.memory, 0, bus_);
      has_interrupt_ |= model_.interrupt_o;
      checker_.observe(bus_);
      checker_.observe(control_);
      check_allowed(bus_.ar, false);
      check_allowed(bus_.aw, true);
      channel_.step(bus_, cycle_);
    }
    model_.clk_i = 1;
    model_.eval();
    cycle_++;
  }

  VerilatedContext context_;
  Vmodel model_;
  MemoryChannel channel_;
  AxiChecker checker_{"the region", kBusBytes};
  Axi bus_{};
  Lite control_{};
  uint64_t cycle_ = 0;
  bool has_interrupt_ = false;
};

int main(int, char** arguments) {
  const int file = open(arguments[1], O_RDWR);
  struct stat status;
  if (file < 0 || fstat(file, &status) != 0) return 2;
  MemorySystem memory{};
  memory.bytes = static_cast<uint8_t*>(mmap(nullptr, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  memory.base = std::stoull(arguments[2]);
  memory.size = status.st_size;
  memory.bus_bytes = kBusBytes;
  memory.channels = 1;
  memory.stripe_bytes = kBusBytes;
  memory.latency = std::stoull(arguments[3]);
  memory.stall_percent = std::stoul(arguments[4]);
  memory.random.seed(std::stoul(arguments[5]));

  Bench bench(memory);
  const auto number = [] {
    uint64_t value = 0;
    std::cin >> value;
    return value;
  };
  for (std::string command; std::cin >> command;) {
    uint64_t answer = 0;
    if (command == "write") {
      const uint64_t offset = number();
      bench.write(offset, number());
    } else if (command == "read") {
      answer = bench.read(number());
    } else if (command == "allow") {
      bench.allowed.push_back({number(), number(), number() != 0});
    } else if (command == "forbid") {
      bench.allowed.clear();
    } else if (command == "one-bus") {
      memory.is_one_bus = true;
    } else if (command == "fail-read") {
      memory.fault = MemorySystem::Fault::kRead;
    } else if (command == "fail-write") {
      memory.fault = MemorySystem::Fault::kWrite;
    } else {
      answer = bench.run(number());
    }
    std::cout << answer << std::endl;
  }
}
