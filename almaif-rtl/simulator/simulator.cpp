// The main program of the rtl board's simulator. It serves the driver's requests on a socket, which is its
// standard input. src/boards/rtl/simulator.rs is the other end, and describes the protocol.
#include <dlfcn.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <map>

#include "board.h"

namespace {

enum class Operation : uint32_t { kRead, kWrite, kLoad, kBlank, kRevision };
enum class Message : uint32_t { kReply, kInterrupt, kFailure };

// Raise this with each new setting, so that the driver can tell a simulator that would ignore it.
constexpr uint8_t kRevision = 1;

struct Request {
  Operation operation;
  uint32_t region, offset, length;
};

// Thrown when the driver has closed the socket.
struct Disconnected {};

void send(Message kind, const std::string& payload = {}) {
  const uint32_t head[] = {uint32_t(kind), uint32_t(payload.size())};
  const std::string bytes = std::string(reinterpret_cast<const char*>(head), sizeof head) + payload;
  if (write(STDIN_FILENO, bytes.data(), bytes.size()) != ssize_t(bytes.size())) throw Disconnected{};
}

void receive(void* target, size_t length) {
  for (size_t done = 0; done < length;) {
    const ssize_t count = read(STDIN_FILENO, static_cast<char*>(target) + done, length - done);
    if (count <= 0) throw Disconnected{};
    done += count;
  }
}

// Loads a region's library from memory. Its file is never closed: the dynamic loader identifies a library
// by its path, so a reused descriptor number would return the wrong library.
MakeRegion open_library(const std::string& content) {
  static std::map<std::string, MakeRegion> opened;
  MakeRegion& make = opened[content];
  if (!make) {
    const int file = memfd_create("region", MFD_CLOEXEC);
    if (write(file, content.data(), content.size()) != ssize_t(content.size())) {
      throw std::runtime_error("there is no room for the image");
    }
    void* library = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW | RTLD_LOCAL);
    make = library ? reinterpret_cast<MakeRegion>(dlsym(library, "almaif_make_region")) : nullptr;
    if (!make) throw std::runtime_error(std::string("cannot load the image: ") + dlerror());
  }
  return make;
}

void serve(Board& board, const std::string& waves) {
  static unsigned loads = 0;
  Request request;
  receive(&request, sizeof request);
  if (request.operation == Operation::kRevision) return send(Message::kReply, std::string(1, kRevision));
  std::string bytes(request.length, 0);
  if (request.operation != Operation::kRead) receive(bytes.data(), bytes.size());
  if (request.operation == Operation::kBlank) board.blank(request.region);
  if (request.operation == Operation::kLoad) {
    const std::string file = "/load" + std::to_string(++loads) + "-region" + std::to_string(request.region) + ".vcd";
    board.load(request.region, open_library(bytes), waves.empty() ? "" : waves + file);
    return send(Message::kReply);
  }
  for (uint32_t at = 0, word; at < request.length; at += sizeof word) {
    if (request.operation == Operation::kRead) {
      word = board.read(request.region, request.offset + at);
      std::memcpy(&bytes[at], &word, sizeof word);
    } else {
      std::memcpy(&word, &bytes[at], sizeof word);
      board.write(request.region, request.offset + at, word);
    }
  }
  send(Message::kReply, request.operation == Operation::kRead ? bytes : "");
}

void simulate(const std::map<std::string, std::string>& settings) {
  const auto number = [&](const char* name) { return std::stoull(settings.at(name)); };
  // A driver of an earlier release does not pass the newer settings.
  const auto number_or = [&](const char* name, uint64_t usual) { return settings.contains(name) ? number(name) : usual; };
  void* bytes = mmap(nullptr, number("size"), PROT_READ | PROT_WRITE, MAP_SHARED, STDOUT_FILENO, 0);
  if (bytes == MAP_FAILED) throw std::runtime_error("cannot map the board's memory");
  // Standard output was the board's memory. Send what a datapath prints to standard error instead.
  dup2(STDERR_FILENO, STDOUT_FILENO);
  setvbuf(stdout, nullptr, _IOLBF, 0);
  MemorySystem memory{
      .bytes = static_cast<uint8_t*>(bytes),
      .base = number("base"),
      .size = number("size"),
      .bus_bytes = kBusBytes,
      .channels = CHANNELS,
      .stripe_bytes = unsigned(number_or("stripe", kBusBytes)),
      .period = number("period"),
      .latency = number("latency"),
      .is_ddr4 = number_or("ddr4", 0) != 0,
      .stall_percent = unsigned(number("stall")),
      .is_one_bus = number("one-bus") != 0,
      .fault = MemorySystem::Fault(number("fault")),
      .random = std::minstd_rand(number("seed")),
  };
  Board board(memory, number("window"));
  while (true) {
    // Flush the waveforms first, so that they are complete when the host sees the completion.
    if (board.take_interrupt()) {
      board.flush_waves();
      send(Message::kInterrupt);
    }
    pollfd input{STDIN_FILENO, POLLIN, 0};
    if (poll(&input, 1, board.is_idle() ? -1 : 0) > 0) {
      serve(board, settings.at("waves"));
    } else {
      board.run(32);
    }
  }
}

}  // namespace

int main(int count, char** arguments) {
  // Detach from the application. It must not find a child process that it did not start, nor lose its
  // board to a Ctrl-C that it handles itself.
  if (const pid_t child = fork(); child != 0) return child < 0;
  setsid();
  closefrom(STDERR_FILENO + 1);
  prctl(PR_SET_NAME, "almacl-rtl");
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  signal(SIGPIPE, SIG_IGN);

  std::map<std::string, std::string> settings;
  for (int index = 1; index + 1 < count; index += 2) settings[arguments[index]] = arguments[index + 1];
  try {
    try {
      simulate(settings);
    } catch (const std::exception& failure) {
      send(Message::kFailure, failure.what());
    }
  } catch (Disconnected) {
  }
}
