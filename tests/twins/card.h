// The logic and the memory behind a twin: a virtual board, or the RTL.
#pragma once

#include <dlfcn.h>

#include <atomic>

#include "twin.h"

class Card {
 public:
  static constexpr unsigned kRegions = 8;
  static constexpr uint64_t kUsualMemory = 32 << 20;

  static uint64_t window_size() { return setting("TWIN_BOARD").starts_with("rtl") ? 1 << 20 : 64 << 10; }

  // Off the bus, it reads as all ones.
  std::atomic<bool> is_gone = false;

  explicit Card(uint64_t base = 0, uint64_t size = kUsualMemory) {
    const string spec = setting("TWIN_BOARD") + ",regions=8,memory-base=" + to_string(base) + ",memory=" + to_string(size);
    board_ = find<void*(const char*)>("card_open")(spec.c_str());
  }
  Card(const Card&) = delete;
  ~Card() { find<void(void*)>("card_close")(board_); }

  bool load(unsigned region, const string& logic) {
    logic_[region] = logic;
    return find<bool(void*, size_t, const char*, size_t)>("card_load")(board_, region, logic.data(), logic.size());
  }

  void unload(unsigned region) { logic_[region].clear(); }

  void access(unsigned region, uint64_t offset, uint32_t& word, bool is_write) {
    static const auto call = find<bool(void*, size_t, uint64_t, uint32_t*, bool)>("card_register");
    if (is_asked("vanish")) is_gone = true;
    if (is_asked("reprogram")) load(region, logic_[region]);
    const bool answers = !is_gone && (is_write || !strikes("all-ones", 23)) &&
                         rule(region < kRegions && !logic_[region].empty(), "an access to a region with no logic") &&
                         call(board_, region, offset, &word, is_write);
    if (!answers && !is_write) word = UINT32_MAX;
  }

  bool transfer(uint64_t address, const void* bytes, size_t size, bool is_write) {
    static const auto call = find<bool(void*, uint64_t, const void*, size_t, bool)>("card_memory");
    const bool is_done = !is_gone && call(board_, address, bytes, size, is_write);
    // A fault that nothing but a check of the data can find.
    if (is_done && !is_write && size > 4000 && strikes("flip", 3)) static_cast<char*>(const_cast<void*>(bytes))[size / 2] ^= 4;
    return is_done;
  }

  void* mapping() { return find<void*(void*)>("card_mapping")(board_); }

  void on_interrupt(void (*handler)()) { find<void(void*, void (*)())>("card_on_interrupt")(board_, handler); }

 private:
  // Opened locally, since it has a copy of the driver's symbols.
  template <class Function>
  static Function* find(const char* name) {
    static void* library = dlopen(setting("TWIN_CARD_LIBRARY").c_str(), RTLD_NOW | RTLD_LOCAL);
    return reinterpret_cast<Function*>(dlsym(library, name));
  }

  void* board_;
  string logic_[kRegions];
};

// What the tests' bitstreams hold after the sync word: the region, the logic's size, and the logic.
struct Configuration {
  unsigned region;
  string logic;

  // The place of the first word after the padding.
  static size_t start_of(const std::vector<uint32_t>& words) {
    size_t at = 0;
    while (at < words.size() && words[at] == UINT32_MAX) at++;
    return at;
  }

  static bool is_whole(const std::vector<uint32_t>& words) {
    const size_t at = start_of(words);
    return at + 3 <= words.size() && words.size() == at + 3 + (size_t(words[at + 2]) + 3) / 4;
  }

  static bool decode(const std::vector<uint32_t>& words, Configuration& found) {
    const size_t at = start_of(words);
    if (!rule(at + 3 <= words.size() && words[at] == 0xAA995566, "no sync word, or one in the wrong byte order")) return false;
    const size_t size = words[at + 2];
    if (!rule(is_whole(words), "a bitstream with words missing")) return false;
    found = {words[at + 1], {}};
    for (size_t byte = 0; byte < size; byte++) found.logic += char(words[at + 3 + byte / 4] >> (24 - 8 * (byte % 4)));
    return true;
  }
};
