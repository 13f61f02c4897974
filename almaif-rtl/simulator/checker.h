// A protocol checker for one AXI4 or AXI4-Lite port. It throws at the first violation.
#pragma once

#include <deque>
#include <stdexcept>
#include <string>

#include "pins.h"

class AxiChecker {
 public:
  AxiChecker(std::string name, unsigned bus_bytes) : name_(std::move(name)), bus_bytes_(bus_bytes) {}

  // Checks the signals as they are at a rising clock edge.
  void observe(const Axi& now) {
    check_stable(before_, now);
    require(!now.r.valid || !reads_.empty(), "read data that nobody asked for");
    require(!now.b.valid || responses_due_ > 0, "a write response before the write's last beat");
    if (now.r.fires()) {
      require(now.r.payload.last == (reads_.front() == 1), "RLAST on the wrong beat");
      if (--reads_.front() == 0) reads_.pop_front();
    }
    if (now.b.fires()) responses_due_--;
    if (now.ar.fires()) reads_.push_back(beats_of(now.ar.payload));
    if (now.aw.fires()) writes_.push_back(beats_of(now.aw.payload));
    // AXI allows write data to come before its address, so the two are matched up afterwards.
    if (now.w.fires()) wlast_flags_.push_back(now.w.payload.last);
    for (; !writes_.empty() && !wlast_flags_.empty(); wlast_flags_.pop_front()) {
      require(wlast_flags_.front() == (writes_.front() == 1), "WLAST on the wrong beat");
      if (--writes_.front() == 0) {
        writes_.pop_front();
        responses_due_++;
      }
    }
    before_ = now;
  }

  void observe(const Lite& now) {
    check_stable(lite_before_, now);
    lite_before_ = now;
  }

  void clear() { *this = AxiChecker(name_, bus_bytes_); }

  bool is_idle() const {
    return reads_.empty() && writes_.empty() && wlast_flags_.empty() && responses_due_ == 0;
  }

 private:
  template <class Port>
  void check_stable(const Port& before, const Port& now) const {
    const auto is_stable = [](const auto& then, const auto& channel) {
      return !then.valid || then.ready || (channel.valid && channel.payload == then.payload);
    };
    require(is_stable(before.ar, now.ar), "AR changed while it waited");
    require(is_stable(before.aw, now.aw), "AW changed while it waited");
    require(is_stable(before.w, now.w), "W changed while it waited");
    require(is_stable(before.r, now.r), "R changed while it waited");
    require(is_stable(before.b, now.b), "B changed while it waited");
  }

  uint64_t beats_of(const Burst& burst) const {
    require(burst.address % bus_bytes_ == 0, "a burst that is not aligned to the bus");
    require(burst.address % 4096 + (burst.length + 1) * bus_bytes_ <= 4096, "a burst across 4 KiB");
    return burst.length + 1;
  }

  void require(bool holds, const char* violation) const {
    if (!holds) throw std::runtime_error("the AXI checker saw " + std::string(violation) + " at " + name_);
  }

  std::string name_;
  unsigned bus_bytes_;
  Axi before_{};
  Lite lite_before_{};
  // For each burst in progress, the number of beats that are still to come.
  std::deque<uint64_t> reads_, writes_;
  std::deque<bool> wlast_flags_;
  uint64_t responses_due_ = 0;
};
