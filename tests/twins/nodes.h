// Device and sysfs nodes. Preloaded, this takes over the C library's calls on those files under
// ALMACL_ROOT for which `open_node` has a node.
#pragma once

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>

#include "registers.h"

#define REAL(function) \
  [] { static const auto real = reinterpret_cast<decltype(&::function)>(dlsym(RTLD_NEXT, #function)); return real; }()

inline int fail(int error) {
  errno = error;
  return -1;
}

struct Node {
  virtual ~Node() = default;
  // What the program polls. It is not read.
  virtual int descriptor(int of_file) { return of_file; }
  virtual ssize_t read(void*, size_t, off64_t) { return fail(EINVAL); }
  virtual ssize_t write(const void*, size_t, off64_t) { return fail(EINVAL); }
  virtual int control(unsigned long, void*) { return fail(ENOTTY); }
  virtual void* map(size_t, off64_t) { return errno = ENODEV, MAP_FAILED; }
};

// A node that can be polled for an interrupt.
struct EventNode : Node {
  const int events = eventfd(0, EFD_CLOEXEC);

  EventNode() {
    Turn turn(turns());
    the<std::set<EventNode*>>().insert(this);
  }
  ~EventNode() override {
    Turn turn(turns());
    the<std::set<EventNode*>>().erase(this);
  }
  virtual void interrupt() { eventfd_write(events, 1); }

  int descriptor(int of_file) override { return REAL(close)(of_file), events; }

  ssize_t read(void* bytes, size_t size, off64_t) override {
    if (!rule(size == 4, "a read of events that is not of 4 bytes")) return fail(EPROTO);
    eventfd_t count;
    eventfd_read(events, &count);
    note_once("interrupted");
    *static_cast<uint32_t*>(bytes) = 1;
    return 4;
  }

  static void interrupt_all() {
    Turn turn(turns());
    for (EventNode* node : the<std::set<EventNode*>>()) node->interrupt();
  }
};

// Null for an ordinary file.
Node* open_node(const string& path, int flags);

inline std::atomic<Node*> nodes[4096];
inline Node* node_of(int fd) { return fd >= 0 && fd < 4096 ? nodes[fd].load() : nullptr; }

// The path from the root on, or nothing for one outside it.
inline string within_root(const string& path) {
  const string root = setting("ALMACL_ROOT");
  return path.starts_with(root + "/") ? path.substr(root.size()) : "";
}

EXPORTED int open64(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int fd = REAL(open64)(path, flags, va_arg(rest, mode_t));
  va_end(rest);
  if (Node* node = fd < 0 ? nullptr : open_node(within_root(path), flags)) {
    fd = node->descriptor(fd);
    nodes[fd] = node;
  }
  return fd;
}

EXPORTED int close(int fd) {
  if (node_of(fd)) delete nodes[fd].exchange(nullptr);
  return REAL(close)(fd);
}

EXPORTED ssize_t read(int fd, void* bytes, size_t size) {
  return node_of(fd) ? node_of(fd)->read(bytes, size, 0) : REAL(read)(fd, bytes, size);
}

EXPORTED ssize_t write(int fd, const void* bytes, size_t size) {
  return node_of(fd) ? node_of(fd)->write(bytes, size, 0) : REAL(write)(fd, bytes, size);
}

EXPORTED ssize_t pread64(int fd, void* bytes, size_t size, off64_t at) {
  return node_of(fd) ? node_of(fd)->read(bytes, size, at) : REAL(pread64)(fd, bytes, size, at);
}

EXPORTED ssize_t pwrite64(int fd, const void* bytes, size_t size, off64_t at) {
  return node_of(fd) ? node_of(fd)->write(bytes, size, at) : REAL(pwrite64)(fd, bytes, size, at);
}

EXPORTED int ioctl(int fd, unsigned long request, ...) noexcept {
  va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  return node_of(fd) ? node_of(fd)->control(request, argument) : REAL(ioctl)(fd, request, argument);
}

EXPORTED void* mmap64(void* hint, size_t size, int protection, int flags, int fd, off64_t at) noexcept {
  if (!node_of(fd)) return REAL(mmap64)(hint, size, protection, flags, fd, at);
  rule((flags & MAP_SHARED) && at % getpagesize() == 0, "a private or unaligned mapping");
  return node_of(fd)->map(size, at);
}

// Memory that a twin goes on using after the program has unmapped it.
inline std::atomic<void*> lent_memory;

EXPORTED int munmap(void* start, size_t size) noexcept {
  if (start == lent_memory) return 0;
  Registers::forget(start);
  return REAL(munmap)(start, size);
}
