// An XDMA card for a QEMU guest, with the RTL of the shell `xdma-u200` on it.
//
// Usage: card PROXY_SOCKET QTEST_SOCKET GUEST_MEMORY FOLDER
//
// The first three are descriptors, and the folder has the regions' libraries. A broken rule ends the program
// with a message. Each line on standard input is a command:
//
//   report            Does nothing.
//   stall, bus-error  Spoils the next transfer from the card.
//   vanish            Takes the card off the bus, so that every read gives all ones.
//   return            Brings the card back, as after power-on.
//
// The answer to each is a line of JSON, with what the card has counted since the last command.
#include <poll.h>
#include <sys/mman.h>

#include <iostream>

#include "hwicap.h"
#include "xdma.h"

namespace {

// Where shell.tcl puts each part in the user BAR.
constexpr uint32_t kHwicapEnd = 0x1'0000, kFencesStart = 0x10'0000, kWindowsStart = 0x20'0000;

class Card {
 public:
  Card(Qemu& qemu, std::span<uint8_t> guest_memory, const std::string& folder)
      : dma_{guest_memory, bytes_}, function_(qemu), hwicap_(shell_, folder) {}

  uint32_t serve(const Access& access) {
    if (access.is_configuration) return function_.access_configuration(access);
    if (access.size != 4 || access.address % 4 != 0) throw std::runtime_error("an access that is not of one word");
    if (const auto offset = function_.offset_in(PciFunction::kUserBar, access.address)) {
      return serve_user_bar(*offset, access);
    }
    const uint32_t offset = function_.offset_in(PciFunction::kXdmaBar, access.address).value();
    if (offset >= PciFunction::kTableStart && offset < PciFunction::kTableEnd) {
      return function_.access_table(offset, access);
    }
    if (!access.is_write) return xdma_.read(offset);
    xdma_.write(offset, access.value);
    return 0;
  }

  void spoil_next_transfer(DmaSystem::Fault fault) { dma_.fault = fault; }

  void step() {
    if (!shell_.is_idle()) shell_.run(32);
    xdma_.step();
  }

  bool is_idle() const { return shell_.is_idle() && !xdma_.has_work(); }

 private:
  uint32_t serve_user_bar(uint32_t offset, const Access& access) {
    if (offset < kHwicapEnd) {
      if (!access.is_write) return hwicap_.read(offset);
      hwicap_.write(offset, access.value);
      return 0;
    }
    if (offset < kFencesStart) throw std::runtime_error("an access to a gap in the user BAR");
    const Shell::Port port = offset < kWindowsStart ? Shell::kFences : Shell::kWindows;
    if (!access.is_write) return shell_.read(port, offset);
    shell_.write(port, offset, access.value);
    return 0;
  }

  std::vector<uint8_t> bytes_ = std::vector<uint8_t>(size_t(1) << MEMORY_BITS);
  MemorySystem memory_{
      .bytes = bytes_.data(),
      .base = 0,
      .size = bytes_.size(),
      .bus_bytes = kBusBytes,
      .channels = 1,
      .stripe_bytes = kBusBytes,
      .period = 4,
      .latency = 64,
      .is_ddr4 = true,
      .stall_percent = 0,
      .is_one_bus = false,
      .fault = MemorySystem::Fault::kNone,
      .random = std::minstd_rand(),
  };
  DmaSystem dma_;
  PciFunction function_;
  Shell shell_{memory_};
  Hwicap hwicap_;
  Xdma xdma_{function_, dma_, shell_};
};

// The guest has little enough memory that a physical address is an offset in this file.
std::span<uint8_t> map_guest_memory(int file) {
  const size_t size = lseek(file, 0, SEEK_END);
  void* bytes = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (bytes == MAP_FAILED) throw std::runtime_error("cannot map the guest's memory");
  return {static_cast<uint8_t*>(bytes), size};
}

void report() {
  const char* separator = "";
  std::cout << "{";
  for (const auto& [name, number] : std::exchange(counters, {})) {
    std::cout << std::exchange(separator, ", ") << '"' << name << "\": " << number;
  }
  std::cout << "}" << std::endl;
}

void run(int proxy, int qtest, int guest_memory, const std::string& folder) {
  Qemu qemu(proxy, qtest);
  const std::span<uint8_t> memory = map_guest_memory(guest_memory);
  auto card = std::make_unique<Card>(qemu, memory, folder);
  while (true) {
    pollfd inputs[] = {{proxy, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
    poll(inputs, 2, !card || card->is_idle() ? -1 : 0);
    if (inputs[0].revents != 0) {
      if (const auto access = qemu.receive()) qemu.reply(card ? card->serve(*access) : UINT32_MAX);
    }
    if (inputs[1].revents != 0) {
      std::string command;
      if (!std::getline(std::cin, command)) return;
      if (command == "stall" && card) card->spoil_next_transfer(DmaSystem::Fault::kStall);
      if (command == "bus-error" && card) card->spoil_next_transfer(DmaSystem::Fault::kBusError);
      if (command == "vanish") card.reset();
      if (command == "return") card = std::make_unique<Card>(qemu, memory, folder);
      report();
    }
    if (card) card->step();
  }
}

}  // namespace

int main(int count, char** arguments) {
  try {
    if (count != 5) throw std::runtime_error("usage: card PROXY_SOCKET QTEST_SOCKET GUEST_MEMORY FOLDER");
    run(std::stoi(arguments[1]), std::stoi(arguments[2]), std::stoi(arguments[3]), arguments[4]);
  } catch (Qemu::Disconnected) {
  } catch (const std::exception& failure) {
    std::cerr << "The card has stopped: " << failure.what() << std::endl;
    return 1;
  }
}
