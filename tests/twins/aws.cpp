// libfpga_mgmt.so.1 with a slot of an F2, or of an F1 with its XDMA nodes. An image's logic is in the
// file /agfi/ID.
#include <chrono>
#include <memory>

#include "dma.h"

namespace {

using Clock = std::chrono::steady_clock;
constexpr uint32_t kFetchMetrics = 1 << 1, kForceShellReload = 1 << 3;
constexpr int kLoaded = 0, kCleared = 1, kBadId = 5, kGeneralFailure = 14, kSoftwareProblem = 24;

struct [[gnu::packed]] Function {
  uint16_t vendor, device, subsystem_device, subsystem_vendor, domain;
  uint8_t bus, slot, function;
  bool is_burstable[5];
  uint64_t size[5];
};

struct Info {
  int status, status_q, slot;
  char id[64];
  uint16_t pci_ids[4];
  Function functions[2];
  uint32_t shell_version;
  char metrics[504];
};
static_assert(sizeof(Function) == 58 && sizeof(Info) == 708);

struct Fpga {
  bool is_initialised = false, is_wedged = false;
  std::unique_ptr<Card> card;
  string id = "none";
  // By handle.
  std::map<int, int> bars;
  int next_handle = 0;
  Clock::time_point outage_end;
  // With the trait `clearing`, a new image clears memory until its registers have been read this often.
  int reads_until_cleared = 0;

  Fpga() {
    if (const string left = read_file("/slot"); !left.empty()) load(left);
  }

  void load(const string& agfi) {
    card = std::make_unique<Card>();
    card->load(0, read_file("/agfi/" + agfi));
    write_file("/slot", id = agfi);
    reads_until_cleared = has_trait("clearing") ? 9 : 0;
  }

  bool has(int handle, int bar) { return rule(bars.contains(handle) && bars[handle] == bar, "a stale handle, or the wrong BAR"); }

  // After a timeout, reads give all ones and writes vanish.
  int data(int handle, uint64_t offset, void* bytes, size_t size, size_t alignment, bool is_write) {
    Turn turn(turns());
    if (!has(handle, 4) || !rule(offset % alignment == 0, "an unaligned access to BAR4")) return -EINVAL;
    rule(reads_until_cleared == 0, "an access to BAR4 while the image cleared memory");
    if (strikes("timeout", 20011)) outage_end = Clock::now() + std::chrono::milliseconds(4);
    is_wedged |= size != 8 && is_asked("wedge");
    const bool answers = !is_wedged && Clock::now() >= outage_end && card->transfer(offset, bytes, size, is_write);
    if (!answers && !is_write) std::memset(bytes, 0xFF, size);
    return 0;
  }

  int registers(int handle, uint64_t offset, uint32_t& word, bool is_write) {
    Turn turn(turns());
    if (!has(handle, 0)) return -EINVAL;
    if (reads_until_cleared > 0) return reads_until_cleared--, word = ~0u, 0;
    return card->access(0, offset, word, is_write), 0;
  }
};

Fpga& fpga() { return the<Fpga>(); }
bool is_ready(int slot) { return rule(fpga().is_initialised && slot == 1, "a call before init, or on an empty slot"); }

}  // namespace

Card* card_for_dma(unsigned number) { return number == 3 ? fpga().card.get() : nullptr; }
Node* open_node(const string& path, int flags) { return DmaNode::open(path, flags); }

EXPORTED int fpga_mgmt_init() {
  rule(!fpga().is_initialised, "a second init");
  return fpga().is_initialised = true, 0;
}

EXPORTED const char* fpga_mgmt_strerror(int code) { return code == kBadId ? "invalid-afi-id" : code == 0 ? "ok" : "internal-error"; }

EXPORTED int fpga_pci_get_all_slot_specs(Function (*specs)[2], int count) {
  if (!is_ready(1) || !rule(count == 8, "room for another number of slots")) return kSoftwareProblem;
  specs[1][0] = {0x1D0F, 0xF0A1, 0, 0, 0, 0x34, 0, 0, {}, {}};
  specs[1][1] = {0x1D0F, uint16_t(has_trait("f1") ? 0x1041 : 0x9248), 0, 0, 0, 0x34, 0, 1, {}, {}};
  return 0;
}

EXPORTED int fpga_mgmt_describe_local_image(int slot, Info* info, uint32_t flags) {
  if (!is_ready(slot)) return kSoftwareProblem;
  *info = {};
  info->status = fpga().card ? kLoaded : kCleared;
  fpga().id.copy(info->id, 63);
  const uint64_t watts[] = {37, 52, 39};
  if (flags & kFetchMetrics) std::memcpy(reinterpret_cast<char*>(info) + (has_trait("f1") ? 548 : 484), watts, sizeof watts);
  return 0;
}

EXPORTED int fpga_mgmt_load_local_image_sync_flags(int slot, char* agfi, uint32_t flags, uint32_t, uint32_t, Info*) {
  Turn turn(turns());
  if (!is_ready(slot)) return kSoftwareProblem;
  rule(fpga().bars.empty() && DmaNode::open_count == 0, "a load with a BAR attached or a node open");
  if (read_file(string("/agfi/") + agfi).empty()) return kBadId;
  if (flags & kForceShellReload && !has_trait("f1")) return kSoftwareProblem;
  note(flags & kForceShellReload ? "load with the shell" : "load");
  fpga().is_wedged = false;
  if (!strikes("load", 5)) return fpga().load(agfi), 0;
  // In turn: the old image stays, the slot is left empty, and the failure is admitted.
  static unsigned failures = 0;
  if (failures % 3 != 0) fpga().card.reset(), fpga().id = "none";
  return failures++ % 3 == 2 ? kGeneralFailure : 0;
}

EXPORTED int fpga_pci_attach(int slot, int function, int bar, uint32_t flags, int* handle) {
  Turn turn(turns());
  if (!is_ready(slot) || !rule(function == 0 && fpga().card, "an attach to an empty slot") ||
      !rule(bar == 4 || (bar == 0 && flags == 0), "write-combining on registers")) {
    return -EINVAL;
  }
  fpga().bars[*handle = fpga().next_handle++] = bar;
  return 0;
}

EXPORTED int fpga_pci_detach(int handle) {
  Turn turn(turns());
  return rule(fpga().bars.erase(handle), "a stale handle") ? 0 : -EINVAL;
}

EXPORTED int fpga_pci_peek(int handle, uint64_t offset, uint32_t* word) { return fpga().registers(handle, offset, *word, false); }
EXPORTED int fpga_pci_poke(int handle, uint64_t offset, uint32_t word) { return fpga().registers(handle, offset, word, true); }
EXPORTED int fpga_pci_peek64(int handle, uint64_t offset, uint64_t* word) { return fpga().data(handle, offset, word, 8, 8, false); }
EXPORTED int fpga_pci_poke8(int handle, uint64_t offset, uint8_t byte) { return fpga().data(handle, offset, &byte, 1, 1, true); }

EXPORTED int fpga_pci_write_burst(int handle, uint64_t offset, uint32_t* words, uint64_t count) {
  return fpga().data(handle, offset, words, 4 * count, 4, true);
}

EXPORTED int fpga_pci_get_dma_device_num(int driver, int slot, int* number) {
  return *number = 3, is_ready(slot) && rule(driver == 1 && has_trait("f1"), "a search for XDMA on F2") ? 0 : -ENOENT;
}
