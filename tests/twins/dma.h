// The XDMA driver's h2c and c2h nodes, for the twins of xdma and of F1.
#pragma once

#include <sys/uio.h>

#include "card.h"
#include "nodes.h"

// Null while there is no memory to reach.
Card* card_for_dma(unsigned number);

class DmaNode : public Node {
 public:
  static inline std::atomic<int> open_count = 0;

  static Node* open(const string& path, int flags) {
    unsigned number, channel;
    char direction[4];
    if (sscanf(path.c_str(), "/dev/xdma%u_%3[hc2]_%u", &number, direction, &channel) != 3) return nullptr;
    const bool is_to_card = direction[0] == 'h';
    rule((flags & O_ACCMODE) != (is_to_card ? O_RDONLY : O_WRONLY), "a channel opened for the wrong direction");
    return new DmaNode(number, is_to_card, direction + (" " + to_string(channel)));
  }

  ~DmaNode() override { open_count--; }

  ssize_t read(void* bytes, size_t size, off64_t at) override { return transfer(bytes, size, at, false); }
  ssize_t write(const void* bytes, size_t size, off64_t at) override { return transfer(bytes, size, at, true); }

  int control(unsigned long request, void* argument) override {
    if (request != 0x80047106) return fail(ENOTTY);
    return *static_cast<int*>(argument) = alignment(), 0;
  }

 private:
  DmaNode(unsigned number, bool is_to_card, string name) : number_(number), is_to_card_(is_to_card), name_(name) {
    open_count++;
  }

  static int alignment() { return has_trait("any-alignment") ? 1 : 64; }

  ssize_t transfer(const void* bytes, size_t size, off64_t at, bool is_write) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
    if (!rule(is_write == is_to_card_ && size > 0, "a transfer of nothing, or the wrong way") ||
        !rule(uintptr_t(bytes) % alignment() == uint64_t(at) % alignment(), "addresses that are out of line") ||
        !rule(sigismember(&blocked, SIGINT), "a transfer that a signal could abort")) {
      return fail(EINVAL);
    }
    if (!is_writable(bytes)) return note_once("read-only pages"), fail(EFAULT);
    Card* card = card_for_dma(number_);
    if (!card) return fail(EBUSY);
    if (is_asked("vanish-in-transfer")) card->is_gone = true;
    // The driver does not know that its card has dropped off the bus, and waits for it in vain.
    if (card->is_gone) return note("waited for a card that is gone"), fail(ETIMEDOUT);
    if (strikes("timeout", 101)) return fail(strikes("timeout", 2) ? ETIMEDOUT : 512);
    if (size > 1 && strikes("short", 3)) size = (size + 1) / 2;
    note_once(name_);
    return card->transfer(at, bytes, size, is_write) ? ssize_t(size) : fail(EIO);
  }

  // The driver pins pages for writing in both directions. This writes a byte onto itself.
  static bool is_writable(const void* bytes) {
    const iovec byte{const_cast<void*>(bytes), 1};
    return process_vm_readv(getpid(), &byte, 1, &byte, 1, 0) == 1;
  }

  unsigned number_;
  bool is_to_card_;
  string name_;
};
