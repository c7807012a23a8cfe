#pragma once

#include <poll.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace yoke {

struct Message {
  enum class Kind : uint32_t {
    hello = 0x656B6F79,
    welcome,
    for_all,
    for_first,
    beat,
    verdict,
    goodbye,
    challenge
  };
  Kind kind;
  std::string key = {}, value = {};
};

/// Closes a file descriptor.
struct Socket {
  int descriptor = -1;

  explicit Socket(int opened = -1) : descriptor(opened) {}
  Socket(Socket&& other) noexcept { std::swap(descriptor, other.descriptor); }
  Socket& operator=(Socket&& other) noexcept {
    std::swap(descriptor, other.descriptor);
    return *this;
  }
  ~Socket();
};

/// Messages over a connected, non-blocking socket. No call waits.
class Link {
 public:
  Link() = default;
  explicit Link(Socket socket) : socket_(std::move(socket)) {}

  void send(const Message& message);
  /// Sends and receives what the socket allows, until `most_held` bytes are waiting to be taken.
  void pump(size_t most_held = SIZE_MAX);
  /// The next whole message. Those that came before the link closed can still be taken.
  std::optional<Message> take();

  bool is_open() const { return socket_.descriptor >= 0; }
  bool is_sending() const { return is_open() && sent_ < outgoing_.size(); }
  size_t held_bytes() const { return incoming_.size(); }
  pollfd interest() const;
  /// Numeric; empty if the socket is not a network one.
  std::string own_address() const;

 private:
  void flush();

  Socket socket_;
  std::string incoming_, outgoing_;
  size_t sent_ = 0;
};

}  // namespace yoke
