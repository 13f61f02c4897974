// The AXI checker passes sound traffic, and names each breach. Prints what it said of each run.
#include "checker.h"

#include <cstdio>
#include <vector>

static void observe(const char* name, const std::vector<Axi>& cycles) {
  AxiChecker checker("the port", 8);
  try {
    for (const Axi& cycle : cycles) checker.observe(cycle);
    std::printf("%s: %s\n", name, checker.is_idle() ? "idle" : "busy");
  } catch (const std::exception& breach) {
    std::printf("%s: %s\n", name, breach.what());
  }
}

static Axi ar(uint64_t address, uint64_t length, bool ready = true) {
  Axi bus{};
  bus.ar = {true, ready, {address, length}};
  return bus;
}

static Axi aw(uint64_t length) {
  Axi bus{};
  bus.aw = {true, true, {0, length}};
  return bus;
}

static Axi w(bool last, uint8_t data = 0, bool ready = true) {
  Axi bus{};
  bus.w = {true, ready, {{data}, 0xFF, last}};
  return bus;
}

static Axi r(bool last) {
  Axi bus{};
  bus.r = {true, true, {{}, 0, last}};
  return bus;
}

static Axi b() {
  Axi bus{};
  bus.b = {true, true, 0};
  return bus;
}

int main() {
  observe("sound", {ar(4080, 1, false), ar(4080, 1), r(false), r(true), w(false), aw(1), w(true), b()});
  observe("unanswered", {aw(0), w(true)});
  observe("withdrawn", {ar(0, 0, false), Axi{}});
  observe("changed", {w(true, 1, false), w(true, 2)});
  observe("crossing", {ar(4088, 1)});
  observe("misaligned", {ar(4, 0)});
  observe("unasked", {r(true)});
  observe("short read", {ar(0, 1), r(true)});
  observe("long write", {aw(0), w(false)});
  observe("early", {aw(1), w(false), b()});
}
