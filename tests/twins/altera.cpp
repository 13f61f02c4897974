// An MMD library with one Arria 10 board.
#include <memory>

#include "card.h"

// From a library that only the .fcd file names.
extern "C" int board_support_dependency();

namespace {

constexpr int kKernel = 0x4000, kPll = 0xC000, kMemory = 0;
constexpr uint64_t kPage = 0x1000;

struct Board {
  std::unique_ptr<Card> card;
  int handle = -1, next_handle = 7, handlers = 0, programmings = 0;
  uint32_t page = 0;
  // The reads for which a reset is still going on; -1 before one is asked for.
  int kernel_reset = -1, pll_reset = -1;
  bool is_clock_set = false, has_yielded = false;
  // New settings leave the 1x and 2x clocks out of phase until the PLL is reset again.
  bool is_out_of_phase = false;
  std::map<size_t, uint32_t> pll;

  bool is(int given) { return rule(given == handle && handle >= 0, "a stale handle"); }

  int renew() {
    handlers = 0, page = 0x3FFF'F000, kernel_reset = pll_reset = -1;
    is_clock_set = !has_trait("pll");
    pll.clear();
    return handle = next_handle++;
  }

  int program(const char* data, size_t size) {
    const string fpga_bin(data, size);
    if (!rule(fpga_bin.starts_with("fpga.bin"), "something other than the fpga.bin section")) return -1;
    card.reset();
    if (strikes("load", 5)) return -1;
    card = std::make_unique<Card>();
    card->load(0, fpga_bin.substr(8));
    return renew();
  }

  static void reset(int& reads_left, uint32_t& word, bool is_write) {
    if (is_write) reads_left = 3;
    if (!is_write && reads_left > 0) reads_left--;
    word = reads_left == 0;
  }

  void kernel(size_t offset, uint32_t& word, bool is_write) {
    if (has_trait("flat")) return card->access(0, offset, word, is_write);
    if (offset == 0x20 && is_write) return rule(word % kPage == 0, "an unaligned page"), void(page = word);
    if (offset == 0x30) {
      rule(is_clock_set && !is_out_of_phase, "a reset before the clocks were set and in phase");
      return reset(kernel_reset, word, is_write);
    }
    if (rule(offset / kPage == 1, "an access outside the page") && rule(kernel_reset == 0, "an access before a reset")) {
      card->access(0, page + offset % kPage, word, is_write);
    }
  }

  void clock(size_t offset, uint32_t& word, bool is_write) {
    if (is_write) is_out_of_phase = offset != 0x110;
    if (offset == 0x110) return reset(pll_reset, word, is_write);
    if (!is_write) return void(word = offset == 0 ? (has_trait("stratix-v") ? 0xA0C00001 : 0xA0C00002) : offset == 0x120);
    // The test's images have "240000 11 12 13 14 15 16".
    const decltype(pll) counters{{0xA40, 11}, {0xA80, 12}, {0xB00, 13}, {0xB04, 14}, {0x900, 15}, {0x880, 16}};
    if (offset == 0x800) is_clock_set = rule(pll_reset == 0 && pll == counters, "a clock with the wrong settings");
    pll[offset] = word;
  }

  int transfer(int given, void* operation, size_t size, void* bytes, int interface, size_t offset, bool is_write) {
    Turn turn(turns());
    if (!is(given) || !rule(handlers == 3 && !operation && card, "a transfer before its handlers, or without an image")) return -1;
    if (interface == kMemory) {
      rule(size < 1024 || (uintptr_t(bytes) | offset) % 64 == 0, "an unaligned transfer, which is slow and prints");
      return !strikes("timeout", 101) && card->transfer(offset, bytes, size, is_write) ? 0 : -1;
    }
    if (!rule(size == 4 && offset % 4 == 0 && uintptr_t(bytes) % 4 == 0, "a register access that is not a word")) return -1;
    rule(is_write || has_yielded || !has_trait("yield"), "polling without a yield");
    has_yielded &= is_write;
    uint32_t word = *static_cast<uint32_t*>(bytes);
    if (interface == kPll && has_trait("pll")) clock(offset, word, is_write);
    else if (rule(interface == kKernel, "an unknown interface")) kernel(offset, word, is_write);
    if (!is_write) *static_cast<uint32_t*>(bytes) = word;
    return 0;
  }
};

Board& board() { return the<Board>(); }

template <class Value>
int answer(const Value& value, size_t room, void* out, size_t* size) {
  if (size) *size = sizeof value;
  return rule(room >= sizeof value, "too little room") ? std::memcpy(out, &value, sizeof value), 0 : -1;
}

}  // namespace

EXPORTED int aocl_mmd_get_offline_info(int id, size_t room, void* out, size_t* size) {
  if (id == 0) return answer(has_trait("old") ? "14.1" : "20.3", room, out, size);
  // It lists candidates, of which only the first is there.
  if (id == 2) return answer("acla10_ref0;acla10_ref1;acla10_ref2", room, out, size);
  return answer(id == 1 ? board_support_dependency() : int(id == 5 && has_trait("yield")), room, out, size);
}

EXPORTED int aocl_mmd_open(const char* name) {
  note("open");
  return strcmp(name, "acla10_ref0") == 0 && rule(board().handle < 0, "a second open") ? board().renew() : -1;
}

EXPORTED int aocl_mmd_close(int handle) { return board().is(handle) ? board().handle = -1, 0 : -1; }

EXPORTED int aocl_mmd_get_info(int handle, int id, size_t room, void* out, size_t* size) {
  if (!board().is(handle)) return -1;
  if (id == 5) return answer(48.5f, room, out, size);
  return answer(id == 2 ? kKernel : id == 4 ? kMemory : has_trait("pll") ? kPll : -1, room, out, size);
}

EXPORTED int aocl_mmd_set_status_handler(int handle, void* handler, void*) {
  return board().is(handle) && handler ? board().handlers |= 1, 0 : -1;
}

EXPORTED int aocl_mmd_set_interrupt_handler(int handle, void* handler, void*) {
  return board().is(handle) && handler ? board().handlers |= 2, 0 : -1;
}

EXPORTED int aocl_mmd_yield(int handle) {
  return board().has_yielded = board().is(handle) && rule(has_trait("yield"), "a yield that was not asked for"), 0;
}

EXPORTED int aocl_mmd_read(int handle, void* operation, size_t size, void* bytes, int interface, size_t offset) {
  return board().transfer(handle, operation, size, bytes, interface, offset, false);
}

EXPORTED int aocl_mmd_write(int handle, void* operation, size_t size, void* bytes, int interface, size_t offset) {
  return board().transfer(handle, operation, size, bytes, interface, offset, true);
}

// Every other image cannot be loaded with memory kept.
EXPORTED int aocl_mmd_program(int handle, char* data, size_t size, int mode) {
  if (!board().is(handle) || !rule(!has_trait("old"), "aocl_mmd_program before 18.1")) return -1;
  if (mode == 1 && board().programmings++ % 2 == 0) return -1;
  note_once("program " + to_string(mode));
  return board().program(data, size);
}

EXPORTED int aocl_mmd_reprogram(int handle, char* data, size_t size) {
  if (!board().is(handle) || !rule(has_trait("old"), "aocl_mmd_reprogram since 18.1")) return -1;
  note_once("reprogram");
  return board().program(data, size);
}
