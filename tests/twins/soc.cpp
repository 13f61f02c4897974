// A Zynq or ZynqMP, as its sysfs, configfs and device nodes show it.
#include <sys/stat.h>

#include <filesystem>
#include <utility>

#include "card.h"
#include "nodes.h"

namespace {

const char kManager[] = "/sys/class/fpga_manager/fpga0/", kOverlays[] = "/sys/kernel/config/device-tree/overlays/";
constexpr uint64_t kLine = 64, kDecouplers = 0x7000'0000;

uint64_t pool_base() { return std::stoull(read_file("/sys/class/u-dma-buf/almacl/phys_addr"), nullptr, 16); }
uint64_t first_window() { return has_trait("zynqmp") ? 0xA000'0000 : 0x4000'0000; }

struct Soc {
  const uint64_t base = pool_base();
  Card card{base};
  // The processor's view of the pool, which meets memory only in a sync.
  char* cache = nullptr;
  bool is_decoupled[Card::kRegions] = {};
  string flags = "0x7";
  unsigned next_uio = 3;
  // By overlay: its region and its UIO device's number.
  std::map<string, std::pair<unsigned, unsigned>> applied;
  std::map<unsigned, int> uio_users;
  // By overlay: what its `dtbo` file reads as, which is nothing if the kernel has refused it.
  std::map<string, string> trees;

  Soc() { card.on_interrupt(EventNode::interrupt_all); }

  void access(uint64_t address, uint32_t& word, bool is_write) {
    if (address >= kDecouplers && address < kDecouplers + 0x80000) {
      bool& flag = is_decoupled[address >> 16 & 7];
      word = flag = is_write ? word : flag;
      return;
    }
    const uint64_t region = (address - first_window()) / Card::window_size();
    if (rule(region < Card::kRegions && !is_decoupled[region], "an access that hangs the processor")) {
      card.access(region, address % Card::window_size(), word, is_write);
    }
  }

  // The region, or -1. Only an overlay has the kernel work the bridges.
  int load(const string& name, bool is_overlay) {
    const string file = read_file("/lib/firmware/" + name);
    std::vector<uint32_t> words(file.size() / 4);
    std::memcpy(words.data(), file.data(), 4 * words.size());
    Configuration found;
    write_file(string(kManager) + "state", "write error\n");
    if (!rule(!file.empty(), "a firmware name with no file") || !Configuration::decode(words, found)) return -1;
    // AMD's kernel takes the flags from sysfs, also for an overlay that states its own.
    rule(has_trait("mainline") || flags == (has_trait("partial") ? "1" : "0"), "a load with the flags that another left");
    flags = "0x7";
    rule(is_overlay || !has_trait("partial") || is_decoupled[found.region], "a load into a region that is not decoupled");
    card.unload(found.region);
    if (strikes("load", 5)) return -1;
    card.is_gone = false;
    card.load(found.region, found.logic);
    write_file(string(kManager) + "state", "operating\n");
    return found.region;
  }

  void apply(const string& folder, const string& tree) {
    // The status says this after a refusal too.
    write_file(folder + "/status", "applied\n");
    if (has_trait("foreign-overlay")) return write_file(string(kManager) + "state", "operating\n");
    const size_t name = tree.find("almacl/");
    const int region = rule(tree.starts_with("\xD0\x0D\xFE\xED"), "no overlay") ? load(&tree[name], true) : -1;
    if (region < 0) return;
    for (const auto& [_, other] : applied) rule(int(other.first) != region, "a second overlay on a region");
    applied[folder] = {region, next_uio};
    const string device = "uio" + to_string(next_uio++), maps = "/sys/class/uio/" + device + "/maps/map";
    // The window is its second map.
    for (const auto& [map, address] : {std::pair{"0", 0x1000ull}, {"1", first_window() + region * Card::window_size()}}) {
      std::filesystem::create_directories(in_root(maps + map));
      write_file(maps + map + "/addr", hexadecimal(address));
      write_file(maps + map + "/size", hexadecimal(Card::window_size()));
    }
    write_file("/dev/" + device, "");
    trees[folder] = tree;
  }

  void remove(const string& folder) {
    trees.erase(folder);
    if (const auto overlay = applied.extract(folder)) {
      const auto [region, uio] = overlay.mapped();
      rule(uio_users[uio] == 0, "an overlay removed under an open UIO device");
      card.unload(region);
    }
    // This takes an earlier process's too.
    const std::vector devices(std::filesystem::directory_iterator(in_root("/sys/class/uio")), {});
    for (const auto& device : devices) {
      bool is_live = false;
      for (const auto& [_, other] : applied) is_live |= device.path().filename() == "uio" + to_string(other.second);
      if (!is_live) std::filesystem::remove_all(device);
    }
  }

  void sync(const string& command, bool is_for_device) {
    const uint64_t value = std::stoull(command, nullptr, 16), start = value >> 32, size = value & 0xFFFF'FFF0;
    if (!rule(command.size() == 18 && (value & 3) == 1 && start + size <= Card::kUsualMemory, "a bad sync") ||
        !rule((value >> 2 & 3) != (is_for_device ? 2 : 1), "a sync in the wrong direction")) {
      return;
    }
    const uint64_t first = start / kLine * kLine, end = (start + size + kLine - 1) / kLine * kLine;
    const bool was_gone = card.is_gone.exchange(false);
    card.transfer(base + first, cache + first, end - first, is_for_device);
    card.is_gone = was_gone;
  }

  static string hexadecimal(unsigned long long number) {
    char text[32];
    snprintf(text, sizeof text, "0x%016llx\n", number);
    return text;
  }
};

struct Attribute : Node {
  std::function<bool(const string&)> store;

  explicit Attribute(decltype(store) store) : store(store) {}
  ssize_t write(const void* bytes, size_t size, off64_t) override {
    return store({static_cast<const char*>(bytes), size}) ? ssize_t(size) : fail(EIO);
  }
};

// A write succeeds whatever happens. The tree can be read back only whole, in one call.
struct OverlayNode : Node {
  const string folder;

  explicit OverlayNode(const string& folder) : folder(folder) {}
  ssize_t write(const void* bytes, size_t size, off64_t) override {
    the<Soc>().apply(folder, {static_cast<const char*>(bytes), size});
    return size;
  }
  ssize_t read(void* bytes, size_t size, off64_t) override {
    const string& tree = the<Soc>().trees[folder];
    return size < tree.size() ? fail(EIO) : ssize_t(tree.copy(static_cast<char*>(bytes), size));
  }
};

void* map_physical(size_t size, uint64_t start) {
  return Registers::map(size, 4, [start](uint64_t offset, uint32_t& word, bool is_write) {
    the<Soc>().access(start + offset, word, is_write);
  });
}

struct MemoryNode : Node {
  void* map(size_t size, off64_t at) override { return note_once("/dev/mem"), map_physical(size, at); }
};

// It masks its interrupt after each.
struct UioNode : EventNode {
  const unsigned number;
  bool is_masked = true, is_pending = false;

  explicit UioNode(unsigned number) : number(number) { count(1); }
  ~UioNode() override { count(-1); }

  void count(int users) {
    Turn turn(turns());
    the<Soc>().uio_users[number] += users;
  }

  void interrupt() override {
    is_pending = is_masked;
    if (!std::exchange(is_masked, true)) EventNode::interrupt();
  }

  ssize_t write(const void* bytes, size_t size, off64_t) override {
    if (has_trait("no-interrupt")) return fail(EIO);
    Turn turn(turns());
    is_masked = !rule(size == 4 && *static_cast<const uint32_t*>(bytes) == 1, "a bad write to a UIO device");
    if (is_pending) interrupt();
    return size;
  }

  void* map(size_t size, off64_t at) override {
    const string map = "/sys/class/uio/uio" + to_string(number) + "/maps/map" + to_string(at / getpagesize());
    if (!rule(size <= std::stoull(read_file(map + "/size"), nullptr, 16), "a mapping past its map")) return MAP_FAILED;
    return map_physical(size, std::stoull(read_file(map + "/addr"), nullptr, 16));
  }
};

struct PoolNode : Node {
  const bool is_uncached;

  explicit PoolNode(int flags) : is_uncached((flags & O_SYNC) == O_SYNC) {}

  void* map(size_t size, off64_t) override {
    Soc& soc = the<Soc>();
    if (is_uncached) {
      return Registers::map(size, 1, [&soc](uint64_t offset, uint32_t& value, bool is_write) {
        soc.card.transfer(soc.base + offset, &value, 1, is_write);
      });
    }
    if (!soc.cache) soc.cache = static_cast<char*>(has_trait("coherent") ? soc.card.mapping() : stale_cache());
    return lent_memory = soc.cache;
  }

  static void* stale_cache() {
    return std::memset(aligned_alloc(4096, Card::kUsualMemory), 0xC5, Card::kUsualMemory);
  }
};

}  // namespace

Node* open_node(const string& path, int flags) {
  const auto is = [&](const char* name) { return path == string(kManager) + name; };
  if (path == "/dev/almacl") return new PoolNode(flags);
  if (path == "/dev/mem") return rule(flags & O_SYNC, "/dev/mem opened with the cache on"), new MemoryNode;
  if (path.starts_with("/dev/uio")) return new UioNode(std::stoi(path.substr(8)));
  if (is("flags")) return new Attribute([](const string& value) { return the<Soc>().flags = value, true; });
  if (is("firmware")) return new Attribute([](const string& name) { return the<Soc>().load(name, false) >= 0; });
  if (path.starts_with(kOverlays) && path.ends_with("/dtbo")) return new OverlayNode(path.substr(0, path.size() - 5));
  if (path.find("/sync_for_") == string::npos) return nullptr;
  return new Attribute([path](const string& command) {
    return !strikes("timeout", 101) && (the<Soc>().sync(command, path.ends_with("device")), true);
  });
}

EXPORTED int mkdir(const char* path, mode_t mode) noexcept {
  const int outcome = REAL(mkdir)(path, mode);
  if (const string folder = within_root(path); outcome == 0 && folder.starts_with(kOverlays)) {
    write_file(folder + "/dtbo", "");
    write_file(folder + "/status", "unapplied\n");
  }
  return outcome;
}

EXPORTED int rmdir(const char* path) noexcept {
  if (const string folder = within_root(path); folder.starts_with(kOverlays) && access(path, F_OK) == 0) {
    the<Soc>().remove(folder);
    for (const char* name : {"/dtbo", "/status"}) unlink((string(path) + name).c_str());
  }
  return REAL(rmdir)(path);
}
