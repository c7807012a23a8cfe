#pragma once

#include <poll.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace yoke {

struct Message {
  enum class Kind : uint32_t {
    /// The handshake of joining.cpp. This number is "yoke" in ASCII.
    hello = 0x656B6F79,
    welcome,
    /// A key and value of the Store.
    value_for_all,
    value_for_rank_0,
    /// The key is the sender's milestone, and the value says whether it has been active.
    heartbeat,
    /// The job has failed, or a rank is turned away. The value is the message for the user.
    failure,
    goodbye,
    challenge
  };
  Kind kind;
  std::string key = {}, value = {};
};

/// Owns a file descriptor.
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
  /// What to wait for before the next `pump`.
  pollfd poll_request() const;
  /// The numeric address of this end; empty if the socket is not a network one.
  std::string own_address() const;

 private:
  void flush();

  Socket socket_;
  std::string incoming_, outgoing_;
  size_t sent_ = 0;
};

}  // namespace yoke
