// Prints the times that the DDR4 model gives for some patterns of accesses, in ticks of its clock.
// test_rtl_memory.py works out what they must be.
#include <cstdio>
#include <initializer_list>

#include "ddr4.h"

namespace {

using ddr4::Controller, ddr4::Direction, ddr4::kRead, ddr4::kWrite, ddr4::Ticks;

// The distances in lines to the next bank of a group, the next line of a row, and the next row of a bank.
constexpr uint64_t kNextBank = 4, kNextColumn = 16, kNextRow = 2048;

struct Access {
  Direction direction;
  uint64_t line;
  Ticks arrival = 0;
};

void show(const char* name, Ticks time) { std::printf("%s: %ld\n", name, long(time)); }

// When the last of the accesses ends, on a rank whose rows are all closed at first.
Ticks end_of(std::initializer_list<Access> accesses) {
  ddr4::Rank rank;
  Ticks end = 0;
  for (const Access& access : accesses) end = rank.access(access.line, access.direction, access.arrival);
  return end;
}

// When a controller has served these numbers of reads and writes, which all wait from the start.
Ticks end_of_stream(uint64_t reads, uint64_t writes, uint64_t stride) {
  Controller controller;
  uint64_t left[] = {reads, writes};
  for (Direction direction : {kRead, kWrite}) {
    for (uint64_t index = 0; index < left[direction]; index++) controller.request(direction, index * stride, 0);
  }
  for (Ticks now = 0;; now++) {
    controller.advance(now);
    for (Direction direction : {kRead, kWrite}) {
      for (; controller.has_finished(direction, 1); left[direction]--) controller.retire(direction, 1);
    }
    if (left[kRead] + left[kWrite] == 0) return now;
  }
}

// How many of 1000 reads finish if nobody takes their data.
Ticks buffered_reads() {
  Controller controller;
  for (uint64_t line = 0; line < 1000; line++) controller.request(kRead, line, 0);
  for (Ticks now = 0; now < 5000; now++) controller.advance(now);
  Ticks count = 0;
  while (controller.has_finished(kRead, count + 1)) count++;
  return count;
}

}  // namespace

int main() {
  show("read", end_of({{kRead, 0}}));
  show("write", end_of({{kWrite, 0}}));
  show("read of an open row", end_of({{kRead, 0}, {kRead, kNextColumn, 100}}));
  show("read of another row", end_of({{kRead, 0}, {kRead, kNextRow, 100}}));
  show("reads in two groups", end_of({{kRead, 0}, {kRead, 1}}));
  show("reads in one group", end_of({{kRead, 0}, {kRead, kNextBank}}));
  show("reads in one row", end_of({{kRead, 0}, {kRead, kNextColumn}}));
  show("reads in two rows of a bank", end_of({{kRead, 0}, {kRead, kNextRow}}));
  show("a late read, then another row", end_of({{kRead, 0}, {kRead, 0, 100}, {kRead, kNextRow, 100}}));
  show("a write, then another row", end_of({{kWrite, 0}, {kRead, kNextRow}}));
  show("a read, then a write", end_of({{kRead, 0}, {kWrite, 0}}));
  show("a write, then a read in its group", end_of({{kWrite, 0}, {kRead, 0}}));
  show("a write, then a read in another group", end_of({{kWrite, 0}, {kRead, 1}}));
  show("read during a refresh", end_of({{kRead, 0}, {kRead, 0, 9400}}));
  show("read after three refreshes", end_of({{kRead, 0}, {kRead, 0, 30000}}));
  show("2000 reads in order", end_of_stream(2000, 0, 1));
  show("4000 reads in order", end_of_stream(4000, 0, 1));
  show("100 reads of different rows", end_of_stream(100, 0, kNextRow));
  show("128 reads and 128 writes", end_of_stream(128, 128, 1));
  show("reads that the buffer holds", buffered_reads());
}
