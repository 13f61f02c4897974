// The host's network card, at the level of the bytes on a gigabit link. It speaks ARP, IPv4 and UDP, and checks
// every frame from the board.
#pragma once

#include "cable.h"

class Ethernet {
 public:
  // The host learns the board's hardware address as a real one does.
  explicit Ethernet(Cable& cable) : cable_(cable) { ask_for_board(); }

  bool knows_board() const { return !board_mac_.empty(); }
  bool is_sending() const { return !outgoing_.empty(); }

  void send(const Datagram& datagram) {
    const size_t size = datagram.bytes.size();
    string ip = big(0x4500, 2) + big(28 + size, 2) + big(0x4000, 4) + big(0x4011, 2) + big(0, 2) +
                big(datagram.host, 4) + big(kBoardAddress, 4);
    ip.replace(10, 2, big(checksum(ip), 2));
    const string udp = big(datagram.port, 2) + big(kBoardPort, 2) + big(8 + size, 2) + big(0, 2);
    send_frame(board_mac_ + kHostMac + big(kIp, 2) + ip + udp + datagram.bytes, cable_.faults.strike("corrupt"));
  }

  // The next byte for the board, or a negative number while the link is idle.
  int next_byte() {
    if (outgoing_.empty()) return -1;
    const int byte = outgoing_.front();
    outgoing_.pop_front();
    return byte;
  }

  // Takes what the board sends in one cycle.
  void take_byte(bool is_valid, uint8_t byte) {
    if (is_valid) {
      rule(!incoming_.empty() || gap_ >= kGap, "too short a gap between frames");
      incoming_ += char(byte);
    } else if (!incoming_.empty()) {
      receive_frame(std::exchange(incoming_, {}));
    }
    gap_ = is_valid ? 0 : gap_ + 1;
  }

 private:
  static constexpr unsigned kIp = 0x800, kArp = 0x806, kGap = 12, kShortestFrame = 60;
  static inline const string kHostMac = "\x02HOST!", kPreamble = "\x55\x55\x55\x55\x55\x55\x55\xD5";

  static string big(uint32_t value, int size) {
    string bytes;
    while (size-- > 0) bytes += char(value >> 8 * size);
    return bytes;
  }

  static uint32_t field(const string& bytes, size_t at, size_t size) {
    uint32_t value = 0;
    for (uint8_t byte : bytes.substr(at, size)) value = value << 8 | byte;
    return value;
  }

  static uint16_t checksum(const string& header) {
    uint32_t sum = 0;
    for (size_t at = 0; at < header.size(); at += 2) sum += field(header, at, 2);
    while (sum > 0xFFFF) sum = (sum & 0xFFFF) + (sum >> 16);
    return ~sum;
  }

  static string check_sequence(const string& frame) {
    uint32_t crc = ~0u;
    for (uint8_t byte : frame) {
      crc ^= byte;
      for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (-(crc & 1) & 0xEDB88320);
    }
    return big(__builtin_bswap32(~crc), 4);
  }

  void ask_for_board() {
    const string everyone(6, '\xFF'), header = big(1, 2) + big(kIp, 2) + big(0x0604, 2) + big(1, 2);
    const string addresses = kHostMac + big(kBoardAddress - 1, 4) + everyone + big(kBoardAddress, 4);
    send_frame(everyone + kHostMac + big(kArp, 2) + header + addresses, false);
  }

  void send_frame(string frame, bool is_corrupted) {
    frame.resize(std::max<size_t>(frame.size(), kShortestFrame));
    frame += check_sequence(frame);
    if (is_corrupted) frame[cable_.faults.random() % frame.size()] ^= 0x10;
    for (uint8_t byte : kPreamble + frame) outgoing_.push_back(byte);
    outgoing_.insert(outgoing_.end(), kGap, -1);
  }

  void receive_frame(const string& wire) {
    if (!rule(wire.starts_with(kPreamble) && wire.size() >= 8 + kShortestFrame + 4, "a fragment of a frame")) return;
    const string frame = wire.substr(8, wire.size() - 12), packet = frame.substr(14);
    if (!rule(wire.ends_with(check_sequence(frame)), "a frame with a wrong checksum")) return;
    if (field(frame, 12, 2) == kArp) {
      board_mac_ = packet.substr(8, 6);
      rule(field(packet, 6, 2) == 2, "an ARP request, whose answer could be stuck behind datagrams");
      return;
    }
    const size_t size = field(packet, 24, 2);
    const bool is_sound = frame.starts_with(kHostMac) && field(frame, 12, 2) == kIp &&
                          checksum(packet.substr(0, 20)) == 0 && field(packet, 2, 2) == 20 + size &&
                          packet.size() == std::max<size_t>(20 + size, kShortestFrame - 14) && packet[9] == 17 &&
                          field(packet, 12, 4) == kBoardAddress && field(packet, 20, 2) == kBoardPort;
    if (!rule(is_sound, "a frame that is not a datagram from the board's port")) return;
    cable_.send({field(packet, 16, 4), uint16_t(field(packet, 22, 2)), packet.substr(28, size - 8)});
  }

  Cable& cable_;
  string board_mac_, incoming_;
  std::deque<int> outgoing_;
  uint64_t gap_ = kGap;
};
