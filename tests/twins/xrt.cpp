// XRT's shim with two Alveo cards. It is compiled against XRT's own headers, so its prototypes and
// structs are the real ones. An image's logic is its bitstream section.
//
// It behaves as XRT 2.14 to 2.17 do. The trait `large-windows` makes it 2.13, or 2.18 and later.
#include <memory>
#include <array>
#include <chrono>
#include <thread>

#include "card.h"

#pragma GCC visibility push(default)
#include <experimental/xrt-next.h>
#include <xclbin.h>
#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>
#pragma GCC visibility pop

namespace {

struct Ip {
  string name;
  uint64_t range;
  unsigned region;
  Card* card;
  const void* owner = nullptr;
};

struct Bank {
  uint64_t base, size;
  Card* card = nullptr;
};

struct Alveo {
  string uuid = string(16, 0);
  // Instances that start in one bank share a card, whose memory is all of their banks and no other.
  std::map<int, Card> cards;
  std::vector<Bank> banks;
  std::vector<Ip> ips;
  // The size of each buffer, by its address. A group of banks overlaps its members, so all share this.
  std::map<uint64_t, uint64_t> taken;
  int buffers = 0, contexts = 0;

  void load(const axlf* image) {
    const auto section = [&](axlf_section_kind kind) {
      const axlf_section_header* header = xclbin::get_axlf_section(image, kind);
      return string(reinterpret_cast<const char*>(image) + header->m_sectionOffset, header->m_sectionSize);
    };
    const string topology = section(ASK_GROUP_TOPOLOGY), layout = section(IP_LAYOUT), links = section(CONNECTIVITY);
    const auto* memories = reinterpret_cast<const mem_topology*>(topology.data());
    const auto* kernels = reinterpret_cast<const ip_layout*>(layout.data());
    const auto* connections = reinterpret_cast<const connectivity*>(links.data());
    for (const mem_data* bank = memories->m_mem_data; int(banks.size()) < memories->m_count; bank++) {
      banks.push_back({bank->m_base_address, bank->m_size << 10, nullptr});
    }
    const ip_data* ip = kernels->m_ip_data;
    for (int index = 0; index < kernels->m_count; index++, ip++) {
      if (ip->m_type != IP_KERNEL) continue;
      std::set<int> reach;
      const connection* link = connections->m_connection;
      for (int left = connections->m_count; left > 0; left--, link++) {
        if (link->m_ip_layout_index == index) reach.insert(link->mem_data_index);
      }
      const Bank &first = banks[*reach.begin()], &last = banks[*reach.rbegin()];
      Card* card = &cards.try_emplace(*reach.begin(), first.base, last.base + last.size - first.base).first->second;
      for (Bank& bank : banks) {
        if (bank.base >= first.base && bank.base + bank.size <= last.base + last.size) bank.card = card;
      }
      const unsigned region = ips.size();
      card->load(region, section(BITSTREAM));
      // The driver's order is not the image's.
      ips.insert(ips.begin(), {reinterpret_cast<const char*>(ip->m_name), range(section(EMBEDDED_METADATA)), region, card});
    }
    uuid.assign(reinterpret_cast<const char*>(image->m_header.uuid), 16);
  }

  static uint64_t range(const string& xml) {
    const size_t at = xml.find("range=\"", xml.find("mode=\"slave\""));
    return at == string::npos ? 64 << 10 : std::stoull(xml.substr(at + 7), nullptr, 16);
  }
};

struct Device {
  unsigned index;
  // The shim's handle is another pointer than the device's.
  Device* shim = this;
  Alveo& alveo() const { return the<std::array<Alveo, 2>>()[index]; }
};

struct Buffer {
  Alveo& alveo;
  Bank& bank;
  uint64_t address;
  std::vector<char> host_copy;

  bool holds(size_t size, size_t offset) const { return rule(size > 0 && offset + size <= host_copy.size(), "a range past a buffer"); }
};

Device& of_shim(xclDeviceHandle shim) { return **static_cast<Device**>(shim); }
int fail(int error) { return errno = error, -1; }

std::atomic<unsigned> register_accesses;

// On the request `slow-dma`, the next transfer lasts until another thread has reached a register.
void wait_for_register_access() {
  const unsigned before = register_accesses;
  note("transferring");
  for (int tries = 0; register_accesses == before; tries++) {
    if (!rule(tries < 10'000, "a transfer that kept every other thread from the registers")) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

int access(xclDeviceHandle shim, uint32_t index, uint32_t offset, uint32_t& word, bool is_write) {
  Turn turn(turns());
  register_accesses++;
  const std::vector<Ip>& ips = of_shim(shim).alveo().ips;
  if (index < ips.size() && ips[index].range > 64 << 10 && !has_trait("large-windows")) return -EINVAL;
  if (!rule(index < ips.size() && ips[index].owner == shim, "a register access without an exclusive context") ||
      !rule(offset % 4 == 0 && offset < ips[index].range, "a register outside the IP's range")) {
    return -EINVAL;
  }
  return ips[index].card->access(ips[index].region, offset, word, is_write), 0;
}

void check_teardown() {
  Turn turn(turns());
  for (const Alveo& alveo : the<std::array<Alveo, 2>>()) {
    if (!rule(alveo.buffers == 0, "a buffer at exit, which crashes XRT")) abort();
  }
}

}  // namespace

unsigned xclProbe() { return has_trait("two-cards") ? 2 : 1; }

xrtDeviceHandle xrtDeviceOpen(unsigned index) {
  if (!rule(index < xclProbe(), "the opening of an absent card, which prints a banner")) return nullptr;
  return index == 0 && has_trait("first-is-broken") ? nullptr : new Device{index};
}

int xrtDeviceClose(xrtDeviceHandle handle) {
  Turn turn(turns());
  auto* device = static_cast<Device*>(handle);
  for (const Ip& ip : device->alveo().ips) rule(ip.owner != &device->shim, "a device closed under a context");
  // Under emulation all handles to a card are one object, and closing any of them stops the simulator.
  if (has_trait("emulated") && rule(device->alveo().buffers == 0, "a handle closed while the emulator was in use")) {
    device->alveo() = {};
  }
  return delete device, 0;
}

xclDeviceHandle xrtDeviceToXclDevice(xrtDeviceHandle device) { return &static_cast<Device*>(device)->shim; }

int xclGetDeviceInfo2(xclDeviceHandle shim, xclDeviceInfo2* info) {
  *info = {};
  strcpy(info->mName, has_trait("emulated") ? "xilinx_u280_gen3x16_xdma_1_202211_1" : "xilinx_u280_gen3x16_xdma_base_1");
  info->mDDRSize = Card::kUsualMemory;
  info->mOnChipTemp = 41;
  info->mPciSlot = (0x3B + of_shim(shim).index) << 8 | 1;
  return 0;
}

int xrtDeviceLoadXclbin(xrtDeviceHandle device, const axlf* image) {
  Turn turn(turns());
  Alveo& alveo = static_cast<Device*>(device)->alveo();
  if (!rule(uintptr_t(image) % 8 == 0 && strcmp(image->m_magic, "xclbin2") == 0, "no xclbin") ||
      !rule((image->m_header.m_mode == XCLBIN_HW_EMU) == has_trait("emulated"), "an image for another target")) {
    return fail(EINVAL);
  }
  // The driver skips an image whose UUID it already has, whatever state the logic is in.
  if (std::memcmp(alveo.uuid.data(), image->m_header.uuid, 16) == 0) return 0;
  if (has_trait("in-use") || !rule(alveo.contexts == 0, "a load under an open context")) return fail(EBUSY);
  if (!rule(alveo.buffers == 0, "a load with live buffers")) return fail(EPERM);
  alveo = {};
  if (strikes("load", 5)) return fail(ETIMEDOUT);
  alveo.load(image);
  note("load");
  // It can be set after a success too.
  return errno = ENOENT, 0;
}

int xrtDeviceGetXclbinUUID(xrtDeviceHandle device, xuid_t out) {
  return std::memcpy(out, static_cast<Device*>(device)->alveo().uuid.data(), 16), 0;
}

int xclIPName2Index(xclDeviceHandle shim, const char* name) {
  const std::vector<Ip>& ips = of_shim(shim).alveo().ips;
  const auto found = std::find_if(ips.begin(), ips.end(), [&](const Ip& ip) { return ip.name == name; });
  return found == ips.end() ? -ENOENT : found - ips.begin();
}

int xclOpenContext(xclDeviceHandle shim, const xuid_t uuid, unsigned index, bool is_shared) {
  Turn turn(turns());
  Alveo& alveo = of_shim(shim).alveo();
  if (!rule(std::memcmp(alveo.uuid.data(), uuid, 16) == 0 && index < alveo.ips.size(), "a context on another image") ||
      !rule(!is_shared && !alveo.ips[index].owner, "a context that is not exclusive")) {
    return EINVAL;
  }
  return alveo.ips[index].owner = shim, alveo.contexts++, 0;
}

int xclCloseContext(xclDeviceHandle shim, const xuid_t, unsigned index) {
  Turn turn(turns());
  Alveo& alveo = of_shim(shim).alveo();
  if (!rule(alveo.ips.at(index).owner == shim, "the closing of another's context")) return -EINVAL;
  return alveo.ips[index].owner = nullptr, alveo.contexts--, 0;
}

int xclRegRead(xclDeviceHandle shim, uint32_t index, uint32_t offset, uint32_t* word) { return access(shim, index, offset, *word, false); }
int xclRegWrite(xclDeviceHandle shim, uint32_t index, uint32_t offset, uint32_t word) { return access(shim, index, offset, word, true); }

xrtBufferHandle xrtBOAlloc(xrtDeviceHandle device, size_t size, xrtBufferFlags flags, xrtMemoryGroup group) {
  Turn turn(turns());
  [[maybe_unused]] static const int teardown = atexit(check_teardown);
  Alveo& alveo = static_cast<Device*>(device)->alveo();
  if (!rule(flags == 0 && group < alveo.banks.size() && alveo.banks[group].card, "a buffer in an unused bank")) return nullptr;
  Bank& bank = alveo.banks[group];
  const uint64_t pages = (size + 4095) / 4096 * 4096;
  // From the top, so that no address is what a client would guess.
  uint64_t end = bank.base + bank.size;
  for (auto other = alveo.taken.rbegin(); other != alveo.taken.rend(); ++other) {
    if (other->first < end && other->first + other->second + pages > end) end = other->first;
  }
  if (end < bank.base + pages) return nullptr;
  alveo.taken[end - pages] = pages;
  alveo.buffers++;
  note_once("bank " + to_string(group));
  return new Buffer{alveo, bank, end - pages, std::vector<char>(size, char(0xB0))};
}

int xrtBOFree(xrtBufferHandle handle) {
  Turn turn(turns());
  const std::unique_ptr<Buffer> buffer(static_cast<Buffer*>(handle));
  buffer->alveo.taken.erase(buffer->address);
  return buffer->alveo.buffers--, 0;
}

uint64_t xrtBOAddress(xrtBufferHandle buffer) { return static_cast<Buffer*>(buffer)->address; }

int xrtBOWrite(xrtBufferHandle handle, const void* bytes, size_t size, size_t offset) {
  auto& buffer = *static_cast<Buffer*>(handle);
  return buffer.holds(size, offset) ? std::memcpy(&buffer.host_copy[offset], bytes, size), 0 : fail(EINVAL);
}

int xrtBORead(xrtBufferHandle handle, void* bytes, size_t size, size_t offset) {
  auto& buffer = *static_cast<Buffer*>(handle);
  return buffer.holds(size, offset) ? std::memcpy(bytes, &buffer.host_copy[offset], size), 0 : fail(EINVAL);
}

int xrtBOSync(xrtBufferHandle handle, xclBOSyncDirection direction, size_t size, size_t offset) {
  auto& buffer = *static_cast<Buffer*>(handle);
  if (!buffer.holds(size, offset) || strikes("timeout", 101)) return fail(ETIMEDOUT);
  if (is_asked("slow-dma")) wait_for_register_access();
  const bool is_write = direction == XCL_BO_SYNC_BO_TO_DEVICE;
  return buffer.bank.card->transfer(buffer.address + offset, &buffer.host_copy[offset], size, is_write) ? 0 : fail(EIO);
}
