// Mapped registers. Their pages have no rights, so each access traps, and is decoded and carried out
// here. Anything but a plain load or store, aligned to its size, is refused, as a bus would.
#pragma once

#include <sys/mman.h>
#include <ucontext.h>

#include <csignal>
#include <functional>

#include "twin.h"

class Registers {
 public:
  using Handler = std::function<void(uint64_t offset, uint32_t& value, bool is_write)>;

  // `width` is the size of the accesses that are allowed.
  static void* map(size_t size, unsigned width, Handler handler) {
    struct sigaction action = {};
    action.sa_sigaction = trap;
    action.sa_flags = SA_SIGINFO | SA_NODEFER;
    sigaction(SIGSEGV, &action, nullptr);
    void* start = mmap(nullptr, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    std::lock_guard guard(the<Table>().lock);
    the<Table>().mappings[static_cast<char*>(start)] = {size, width, std::move(handler)};
    return start;
  }

  static void forget(void* start) {
    std::lock_guard guard(the<Table>().lock);
    the<Table>().mappings.erase(static_cast<char*>(start));
  }

 private:
  struct Mapping {
    size_t size = 0;
    unsigned width = 0;
    Handler handler;
  };

  struct Table {
    std::mutex lock;
    std::map<char*, Mapping> mappings;
  };

  // A width of 0 for any other instruction. A load fills `place`.
  struct Access {
    unsigned width = 0;
    bool is_write = false;
    uint32_t value = 0;
    unsigned long* place = nullptr;
  };

  static void trap(int, siginfo_t* info, void* context) {
    char* address = static_cast<char*>(info->si_addr);
    Mapping mapping;
    uint64_t offset = 0;
    {
      std::lock_guard guard(the<Table>().lock);
      for (const auto& [start, each] : the<Table>().mappings) {
        if (start <= address && address < start + each.size) mapping = each, offset = address - start;
      }
    }
    if (!mapping.handler) return void(signal(SIGSEGV, SIG_DFL));
    Access access = step(static_cast<ucontext_t*>(context)->uc_mcontext);
    if (!rule(access.width == mapping.width && offset % mapping.width == 0, "an access that the bus cannot carry")) abort();
    mapping.handler(offset, access.value, access.is_write);
    if (!access.is_write) *access.place = access.value;
  }

  // Decodes the instruction and moves past it.
#if defined(__x86_64__)
  static Access step(mcontext_t& machine) {
    static constexpr int kByNumber[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                        REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    const auto* code = reinterpret_cast<const uint8_t*>(machine.gregs[REG_RIP]);
    const unsigned prefix = *code >> 4 == 4 ? *code++ : 0, operation = *code++, form = *code++;
    const unsigned mode = form >> 6, base = (form & 7) == 4 ? *code++ & 7 : form & 7;
    code += mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0;
    auto* place = reinterpret_cast<unsigned long*>(&machine.gregs[kByNumber[(prefix & 4) * 2 + (form >> 3 & 7)]]);
    Access access{operation == 0x88 ? 1u : 4u, operation != 0x8B, uint32_t(*place), place};
    if (operation == 0xC7) std::memcpy(&access.value, code, 4), code += 4;
    machine.gregs[REG_RIP] = greg_t(code);
    const bool is_move = operation == 0x88 || operation == 0x89 || operation == 0x8B || operation == 0xC7;
    return is_move && !(prefix & 8) ? access : Access{};
  }
#elif defined(__aarch64__)
  static Access step(mcontext_t& machine) {
    static thread_local unsigned long zero;
    const uint32_t code = *reinterpret_cast<const uint32_t*>(machine.pc);
    machine.pc += 4;
    if ((code & 0x3E800000) != 0x38000000) return {};
    // The forms that move their base register on.
    if ((code & 0x01200400) == 0x400) machine.regs[code >> 5 & 31] += int32_t(code << 11) >> 23;
    zero = 0;
    auto* place = (code & 31) == 31 ? &zero : reinterpret_cast<unsigned long*>(&machine.regs[code & 31]);
    return {1u << (code >> 30), !(code >> 22 & 1), uint32_t(*place), place};
  }
#elif defined(__arm__)
  static Access step(mcontext_t& machine) {
    unsigned long* registers = &machine.arm_r0;
    const uint32_t code = *reinterpret_cast<const uint32_t*>(machine.arm_pc);
    machine.arm_pc += 4;
    const bool is_thumb = machine.arm_cpsr & 0x20, moves_base = !(code >> 24 & 1) || code >> 21 & 1;
    if (is_thumb || (code >> 26 & 3) != 1) return {};
    unsigned long* place = registers + (code >> 12 & 15);
    const Access access{code >> 22 & 1 ? 1u : 4u, !(code >> 20 & 1), uint32_t(*place), place};
    const unsigned long distance = code >> 25 & 1 ? registers[code & 15] << (code >> 7 & 31) : code & 0xFFF;
    if (moves_base) registers[code >> 16 & 15] += code >> 23 & 1 ? distance : -distance;
    return access;
  }
#endif
};
