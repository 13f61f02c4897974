// The card's two connections to QEMU.
//
// The device `x-pci-proxy-dev` forwards the guest's accesses on one socket. Its own interrupts need KVM, but a
// message-signalled interrupt is only a write to an address, and QEMU's `qtest` socket can make those.
#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

// An access by the guest. For a BAR, the address is the guest's physical one.
struct Access {
  bool is_configuration, is_write;
  uint64_t address, value;
  unsigned size;
};

class Qemu {
 public:
  // Thrown when QEMU has ended.
  struct Disconnected {};

  Qemu(int proxy, int qtest) : proxy_(proxy), qtest_(qtest) {}

  // Reads one message. If that is an access, the guest waits until `reply` is called.
  std::optional<Access> receive() {
    const auto header = take<Header>();
    if (header.command == kConfigurationWrite || header.command == kConfigurationRead) {
      const auto body = take<ConfigurationAccess>(header.size);
      return Access{true, header.command == kConfigurationWrite, body.address, body.value, body.size};
    }
    if (header.command == kBarWrite || header.command == kBarRead) {
      const auto body = take<BarAccess>(header.size);
      return Access{false, header.command == kBarWrite, body.address, body.value, body.size};
    }
    // The rest describe the guest's memory and KVM's interrupts, or reset the card at power-on.
    std::vector<char> ignored(header.size);
    read_exactly(ignored.data(), ignored.size());
    if (header.command == kReset) reply(0);
    return std::nullopt;
  }

  void reply(uint64_t value) {
    const struct {
      Header header;
      uint64_t value;
    } message{{kReply, sizeof value}, value};
    send_all(proxy_, &message, sizeof message);
  }

  // Writes a word to a physical address of the guest, without waiting for it to arrive.
  void post_write(uint64_t address, uint32_t word) {
    const std::string line = "writel " + std::to_string(address) + " " + std::to_string(word) + "\n";
    send_all(qtest_, line.data(), line.size());
    // QEMU answers each line, and would block if nobody took the answers.
    char answers[256];
    recv(qtest_, answers, sizeof answers, MSG_DONTWAIT);
  }

 private:
  enum Command : int32_t { kReply = 1, kConfigurationWrite, kConfigurationRead, kBarWrite, kBarRead, kReset = 7 };

  struct Header {
    Command command;
    uint64_t size;
  };

  struct ConfigurationAccess {
    uint32_t address, value, size;
  };

  struct BarAccess {
    uint64_t address, value;
    uint32_t size;
    bool is_memory;
  };

  template <class Message>
  Message take(size_t size = sizeof(Message)) {
    if (size != sizeof(Message)) throw std::runtime_error("this QEMU speaks another version of the proxy's protocol");
    Message message;
    read_exactly(&message, size);
    return message;
  }

  void read_exactly(void* target, size_t size) {
    if (size > 0 && recv(proxy_, target, size, MSG_WAITALL) != ssize_t(size)) throw Disconnected{};
  }

  static void send_all(int socket, const void* bytes, size_t size) {
    if (send(socket, bytes, size, MSG_NOSIGNAL) != ssize_t(size)) throw Disconnected{};
  }

  int proxy_, qtest_;
};
