// An XDMA card with HWICAP and decouplers, as its nodes show it. What its regions hold outlives a process.
#include <filesystem>

#include "dma.h"

namespace {

constexpr uint64_t kBarSize = 16 << 20, kDecouplers = 0x100000, kResets = 0x180000, kWindows = 0x200000;
constexpr size_t kFifoDepth = 63;

struct Shell {
  Card card;
  unsigned number = 0;
  bool is_decoupled[Card::kRegions] = {}, is_in_reset[Card::kRegions] = {}, needs_reset[Card::kRegions] = {};
  std::vector<uint32_t> fifo, sent;
  // The reads of the control register for which the FIFO is still draining.
  unsigned draining = 0;
  bool is_reset = false, is_stuck = false;

  Shell() {
    card.on_interrupt(EventNode::interrupt_all);
    for (unsigned region = 0; region < Card::kRegions; region++) {
      if (const string logic = read_file(module(region)); !logic.empty()) card.load(region, logic);
    }
  }

  static string module(unsigned region) { return "/module-" + to_string(region); }

  void access(uint64_t offset, uint32_t& word, bool is_write) {
    if (offset >= kWindows) return window((offset - kWindows) / Card::window_size(), offset % Card::window_size(), word, is_write);
    if (card.is_gone) {
      Turn turn(turns());
      if (!has_trait("stays-away") || is_asked("return")) come_back();
      word = UINT32_MAX;
      return;
    }
    if (!is_write && strikes("all-ones", 23)) return void(word = UINT32_MAX);
    if (offset < kDecouplers) return is_write ? write_hwicap(offset, word) : void(word = read_hwicap(offset));
    const unsigned region = offset >> 16 & 7;
    bool& flag = offset >= kResets ? is_in_reset[region] : is_decoupled[region];
    rule(offset % 0x10000 == 0, "an access beside a decoupler");
    // A bitstream that is still unfinished when its region is let go is reported.
    if (is_write && word == 0) finish();
    if (is_write) flag = word;
    word = flag;
    needs_reset[region] &= !is_in_reset[region];
  }

  void window(unsigned region, uint64_t offset, uint32_t& word, bool is_write) {
    if (!rule(region < Card::kRegions && !is_decoupled[region], "an access to a decoupled region, which hangs the host")) return;
    rule(!needs_reset[region] && !is_in_reset[region], "an access to logic that has not come out of a reset");
    if (is_write && offset == 0x200 && word == 1) note("stop " + to_string(region));
    card.access(region, offset, word, is_write);
  }

  uint32_t read_hwicap(uint64_t offset) {
    if (offset == 0x114) return kFifoDepth - fifo.size();
    if (offset == 0x110) return !is_stuck && draining == 0;
    rule(offset == 0x10C, "a read of an unknown HWICAP register");
    if (is_stuck || draining == 0) return is_stuck;
    if (--draining == 0) {
      sent.insert(sent.end(), fifo.begin(), fifo.end());
      fifo.clear();
      if (Configuration::is_whole(sent)) finish();
    }
    return 1;
  }

  void write_hwicap(uint64_t offset, uint32_t word) {
    if (offset == 0x100) {
      if (fifo.size() < kFifoDepth) fifo.push_back(word);
    } else if (rule(offset == 0x10C, "a write to an unknown HWICAP register") && word == 1) {
      rule(is_reset, "a load without a reset of HWICAP");
      is_stuck = sent.empty() && strikes("load", 40);
      draining = 2;
    } else if (word & 8) {
      fifo.clear(), sent.clear();
      draining = 0, is_stuck = false, is_reset = true;
    }
  }

  // HWICAP says nothing of how it went.
  void finish() {
    if (sent.empty()) return;
    Configuration found;
    const bool is_whole = Configuration::decode(sent, found);
    sent.clear(), is_reset = false;
    if (!is_whole || !rule(is_decoupled[found.region], "a load into a region that is not decoupled")) return;
    const string old = read_file(module(found.region));
    if (found.logic.starts_with("clear")) {
      rule(found.logic == "clear" + old, "the clearing bitstream of another module");
      write_file(module(found.region), "");
      card.unload(found.region);
      return note("clear " + to_string(found.region));
    }
    rule(old.empty() || !has_trait("ultrascale"), "a module on top of one that was not cleared");
    write_file(module(found.region), found.logic);
    card.load(found.region, found.logic);
    needs_reset[found.region] = has_trait("reset");
    note("load " + to_string(found.region));
  }

  // As after a rescan, it has other nodes.
  void come_back() {
    for (const char* folder : {"/dev", "/sys/class/xdma"}) {
      const std::vector entries(std::filesystem::directory_iterator(in_root(folder)), {});
      for (const auto& entry : entries) {
        string name = entry.path().filename();
        if (name.starts_with("xdma0_")) std::filesystem::rename(entry, in_root(folder) + "/" + name.replace(4, 1, "5"));
      }
    }
    number = 5;
    card.is_gone = false;
  }
};

struct UserNode : Node {
  unsigned number;

  void* map(size_t size, off64_t at) override {
    if (at + size > kBarSize) return errno = EINVAL, MAP_FAILED;
    return Registers::map(size, 4, [at, number = number](uint64_t offset, uint32_t& word, bool is_write) {
      if (number == the<Shell>().number) return the<Shell>().access(at + offset, word, is_write);
      word = UINT32_MAX;
    });
  }
};

}  // namespace

Card* card_for_dma(unsigned number) {
  Shell& shell = the<Shell>();
  return number == shell.number ? &shell.card : nullptr;
}

Node* open_node(const string& path, int flags) {
  if (!path.starts_with("/dev/xdma")) return nullptr;
  if (path.find("_events_") != string::npos) return new EventNode;
  if (!path.ends_with("_user")) return DmaNode::open(path, flags);
  auto* node = new UserNode;
  node->number = std::stoi(path.substr(9));
  return node;
}
