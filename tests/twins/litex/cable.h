// The cables between the driver and a simulated LiteX board. The network cable ends in a UDP socket on
// loopback, and injects seeded faults. The JTAG cable is a file that the stand-in for openFPGALoader writes.
#pragma once

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>

#include <deque>
#include <optional>
#include <random>
#include <utility>

#include "../twin.h"

constexpr uint32_t kBoardAddress = 0xC0A8AD02;
constexpr uint16_t kBoardPort = 16716;

// `host` is the other end as the board sees it. 127.0.0.1 is 192.168.173.1 there, and 127.0.1.1 is
// 192.168.174.1, which is outside the board's subnet.
struct Datagram {
  uint32_t host;
  uint16_t port;
  string bytes;
};

class Faults {
 public:
  void set(const string& names) { names_ = "," + names + ","; }

  // Each fault that is switched on strikes one datagram in 50.
  bool strike(const string& name) {
    if (names_.find("," + name + ",") == string::npos || random() % 50 != 0) return false;
    note_once("struck: " + name);
    return true;
  }

  std::minstd_rand random{18};

 private:
  string names_;
};

// One direction of the network cable.
class Direction {
 public:
  void put(const Datagram& datagram, Faults& faults) {
    if (faults.strike("drop")) return;
    if (!overtaken_ && faults.strike("reorder")) {
      overtaken_ = datagram;
      return;
    }
    arrived.push_back(datagram);
    if (faults.strike("repeat")) arrived.push_back(datagram);
    flush();
    // A late repeat can be hundreds of datagrams old, and from an earlier session.
    if (history_.size() < 256) history_.push_back(datagram);
    history_[faults.random() % history_.size()] = datagram;
    if (faults.strike("late")) arrived.push_back(history_[faults.random() % history_.size()]);
  }

  void flush() {
    if (overtaken_) arrived.push_back(*std::exchange(overtaken_, std::nullopt));
  }

  std::deque<Datagram> arrived;

 private:
  std::optional<Datagram> overtaken_;
  std::vector<Datagram> history_;
};

class Cable {
 public:
  // Prints the socket's address for the test.
  Cable() : socket_(socket(AF_INET, SOCK_DGRAM, 0)) {
    sockaddr_in own = address_of(kBoardAddress - 1, 0);
    socklen_t size = sizeof own;
    auto* generic = reinterpret_cast<sockaddr*>(&own);
    if (bind(socket_, generic, size) != 0 || getsockname(socket_, generic, &size) != 0) abort();
    printf("127.0.0.1:%u\n", ntohs(own.sin_port));
    fflush(stdout);
  }

  // If a bitstream is waiting, calls `configure` with what follows its preamble.
  template <class Configure>
  void serve_load(Configure configure) {
    const string bitstream = read_file("/bitstream"), preamble = "\xFF\xFF\xBD\xB3";
    if (bitstream.empty()) return;
    faults.set(read_file("/faults"));
    configure(bitstream.substr(bitstream.find(preamble) + preamble.size()));
    unlink(in_root("/bitstream").c_str());
  }

  // Sleeps for up to a millisecond, unless a datagram comes.
  void wait() {
    pollfd readable{socket_, POLLIN, 0};
    if (poll(&readable, 1, 1) == 0) to_board_.flush();
  }

  std::optional<Datagram> receive() {
    char bytes[2048];
    sockaddr_in from;
    socklen_t size = sizeof from;
    for (ssize_t length; (length = recvfrom(socket_, bytes, sizeof bytes, MSG_DONTWAIT,
                                            reinterpret_cast<sockaddr*>(&from), &size)) >= 0;) {
      to_board_.put({ntohl(from.sin_addr.s_addr) + kOffset, ntohs(from.sin_port), string(bytes, length)}, faults);
    }
    if (to_board_.arrived.empty()) return std::nullopt;
    const Datagram first = to_board_.arrived.front();
    to_board_.arrived.pop_front();
    return first;
  }

  void send(const Datagram& datagram) {
    // This also keeps a faulty board from sending anywhere but to loopback.
    if (!rule(datagram.host >> 8 == kBoardAddress >> 8, "a reply to a host outside the subnet")) return;
    to_host_.put(datagram, faults);
    for (const Datagram& each : std::exchange(to_host_.arrived, {})) {
      const sockaddr_in to = address_of(each.host, each.port);
      sendto(socket_, each.bytes.data(), each.bytes.size(), 0, reinterpret_cast<const sockaddr*>(&to), sizeof to);
    }
  }

  Faults faults;

 private:
  static constexpr uint32_t kOffset = kBoardAddress - 1 - INADDR_LOOPBACK;

  static sockaddr_in address_of(uint32_t host, uint16_t port) {
    return {AF_INET, htons(port), {htonl(host - kOffset)}, {}};
  }

  int socket_;
  Direction to_board_, to_host_;
};
