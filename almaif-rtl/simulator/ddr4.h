// The timing of a DDR4 memory channel: one rank of a 64-bit DIMM, and its controller. It stores no data.
// Every access moves one line of 64 bytes. Times are in ticks of the memory's clock.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <deque>

namespace ddr4 {

using Ticks = int64_t;
enum Direction { kRead, kWrite };

constexpr unsigned kLineBytes = 64;
constexpr unsigned kGroups = 4, kBanks = 16, kLinesPerRow = 128;

// The speed bin DDR4-2400 17-17-17 for 8 Gb x4 devices, as on an Alveo U200, under JEDEC's names. tFAW is
// left out: for these devices it is four times tRRD_S, so it never delays an activation.
constexpr Ticks kTicksPerMicrosecond = 1200;
constexpr Ticks CL = 17, CWL = 12, tRCD = 17, tRP = 17, tRAS = 39, tRTP = 9, tWR = 18;
constexpr Ticks tCCD_S = 4, tCCD_L = 6, tRRD_S = 4, tRRD_L = 6, tWTR_S = 3, tWTR_L = 9;
constexpr Ticks tRFC = 420, tREFI = 9360;
// A line's time on the data bus, and the gap there between read data and write data.
constexpr Ticks kBurst = 4, kReadToWriteGap = 2;

// The banks of one rank. It serves accesses in the order given, and leaves rows open. A bank opens its next
// row as early as it can, while other banks move data.
class Rank {
 public:
  // Schedules an access that the controller knows of from `now` on. Returns the end of its data.
  Ticks access(uint64_t line, Direction direction, Ticks now) {
    while (std::max(now, last_command_) >= next_refresh_) refresh();

    // Consecutive lines lie in different bank groups, and then in different banks.
    Bank& bank = banks_[line % kBanks];
    const unsigned group = line % kGroups;
    const uint64_t row = line / kBanks / kLinesPerRow;
    if (bank.row != row) activate(bank, group, row, now);

    const Ticks command = std::max({now, bank.may_access, groups_[group].may_access[direction]});
    const Ticks end = command + (direction == kRead ? CL : CWL) + kBurst;
    delay(bank.may_precharge, direction == kRead ? command + tRTP : end + tWR);
    for (unsigned other = 0; other < kGroups; other++) {
      std::array<Ticks, 2>& may_access = groups_[other].may_access;
      delay(may_access[direction], command + (other == group ? tCCD_L : tCCD_S));
      if (direction == kRead) {
        delay(may_access[kWrite], end + kReadToWriteGap - CWL);
      } else {
        delay(may_access[kRead], end + (other == group ? tWTR_L : tWTR_S));
      }
    }
    last_command_ = command;
    return end;
  }

  // The time of the last read or write command that has been scheduled.
  Ticks last_command() const { return last_command_; }

 private:
  static constexpr uint64_t kNoRow = UINT64_MAX;

  // Each `may_` is the earliest time for that command.
  struct Bank {
    uint64_t row = kNoRow;
    Ticks may_activate = 0, may_access = 0, may_precharge = 0;
  };

  struct Group {
    Ticks may_activate = 0;
    std::array<Ticks, 2> may_access{};
  };

  static void delay(Ticks& time, Ticks until) { time = std::max(time, until); }

  static void precharge(Bank& bank, Ticks now) {
    if (bank.row != kNoRow) bank.may_activate = std::max(now, bank.may_precharge) + tRP;
    bank.row = kNoRow;
  }

  void activate(Bank& bank, unsigned group, uint64_t row, Ticks now) {
    precharge(bank, now);
    const Ticks command = std::max({now, bank.may_activate, groups_[group].may_activate});
    bank.row = row;
    bank.may_access = command + tRCD;
    bank.may_precharge = command + tRAS;
    for (unsigned other = 0; other < kGroups; other++) {
      delay(groups_[other].may_activate, command + (other == group ? tRRD_L : tRRD_S));
    }
  }

  // Closes every row, and then refreshes all banks at once.
  void refresh() {
    Ticks start = next_refresh_;
    for (Bank& bank : banks_) {
      precharge(bank, next_refresh_);
      delay(start, bank.may_activate);
    }
    for (Bank& bank : banks_) bank.may_activate = start + tRFC;
    next_refresh_ += tREFI;
  }

  std::array<Bank, kBanks> banks_;
  std::array<Group, kGroups> groups_;
  Ticks last_command_ = 0, next_refresh_ = tREFI;
};

// Keeps reads in order and writes in order, and alternates between batches of each, because turning the
// data bus round is slow.
class Controller {
 public:
  // Queues an access that reaches the controller at `arrival`. Arrivals must not go back in time.
  void request(Direction direction, uint64_t line, Ticks arrival) { waiting_[direction].push_back({line, arrival}); }

  // Passes to the rank the accesses whose turn has come. Call it as time advances.
  void advance(Ticks now) {
    now_ = now;
    while (rank_.last_command() < now + kLookahead) {
      const Direction other = direction_ == kRead ? kWrite : kRead;
      if (is_ready(other) && (!is_ready(direction_) || batch_ >= kBatchLines)) {
        direction_ = other;
        batch_ = 0;
      }
      if (!is_ready(direction_)) return;
      ends_[direction_].push_back(rank_.access(waiting_[direction_].front().line, direction_, now));
      waiting_[direction_].pop_front();
      batch_++;
    }
  }

  // Whether the oldest `count` accesses of a direction have moved their data.
  bool has_finished(Direction direction, size_t count) const {
    return ends_[direction].size() >= count && ends_[direction][count - 1] <= now_;
  }

  // Forgets the oldest `count` accesses of a direction, which have finished.
  void retire(Direction direction, size_t count) {
    ends_[direction].erase(ends_[direction].begin(), ends_[direction].begin() + count);
  }

  bool has_room_for_writes() const {
    return waiting_[kWrite].size() < kBufferLines || waiting_[kWrite][kBufferLines - 1].arrival > now_;
  }

 private:
  // The controller sees about 16 accesses ahead, which is enough to open a row behind other banks' data.
  static constexpr Ticks kLookahead = 16 * kBurst;
  // While both directions have work, a batch ends after this many lines.
  static constexpr unsigned kBatchLines = 64;
  // The size of the buffer for read data, and of that for write data.
  static constexpr size_t kBufferLines = 128;

  struct Request {
    uint64_t line;
    Ticks arrival;
  };

  bool is_ready(Direction direction) const {
    const bool has_room = direction == kWrite || ends_[kRead].size() < kBufferLines;
    return has_room && !waiting_[direction].empty() && waiting_[direction].front().arrival <= now_;
  }

  Rank rank_;
  std::array<std::deque<Request>, 2> waiting_;
  // When the data of each scheduled access ends.
  std::array<std::deque<Ticks>, 2> ends_;
  Direction direction_ = kRead;
  unsigned batch_ = 0;
  Ticks now_ = 0;
};

}  // namespace ddr4
