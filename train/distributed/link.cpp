#include "train/distributed/link.h"

#include <netdb.h>
#include <unistd.h>

#include <array>
#include <cstring>

namespace yoke {
namespace {

struct MessageHeader {
  Message::Kind kind;
  uint32_t key_bytes;
  uint64_t value_bytes;
};

}  // namespace

Socket::~Socket() {
  if (descriptor >= 0) close(descriptor);
}

void Link::send(const Message& message) {
  const MessageHeader header{message.kind, static_cast<uint32_t>(message.key.size()), message.value.size()};
  outgoing_.append(reinterpret_cast<const char*>(&header), sizeof(header))
      .append(message.key)
      .append(message.value);
  flush();
}

// A failure to send is left for `pump` to find, so that the peer's last messages are still received.
void Link::flush() {
  while (is_sending()) {
    const ssize_t count =
        ::send(socket_.descriptor, &outgoing_[sent_], outgoing_.size() - sent_, MSG_NOSIGNAL);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (count < 0) break;
    sent_ += count;
  }
  outgoing_ = {};
  sent_ = 0;
}

void Link::pump(size_t most_held) {
  flush();
  std::array<char, 1 << 16> piece;
  while (is_open() && incoming_.size() < most_held) {
    const ssize_t count = recv(socket_.descriptor, piece.data(), piece.size(), 0);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (count > 0) {
      incoming_.append(piece.data(), count);
    } else {
      socket_ = Socket();
    }
  }
}

std::optional<Message> Link::take() {
  MessageHeader header{};
  if (incoming_.size() < sizeof(header)) return std::nullopt;
  std::memcpy(&header, incoming_.data(), sizeof(header));
  const size_t value_start = sizeof(header) + header.key_bytes;
  if (incoming_.size() < value_start || incoming_.size() - value_start < header.value_bytes)
    return std::nullopt;
  Message message{header.kind, incoming_.substr(sizeof(header), header.key_bytes),
                  incoming_.substr(value_start, header.value_bytes)};
  incoming_.erase(0, value_start + header.value_bytes);
  return message;
}

pollfd Link::poll_request() const {
  return {socket_.descriptor, static_cast<short>(is_sending() ? POLLIN | POLLOUT : POLLIN), 0};
}

std::string Link::own_address() const {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof(storage);
  std::array<char, NI_MAXHOST> text{};
  if (getsockname(socket_.descriptor, address, &size) == 0 && address->sa_family != AF_UNIX) {
    getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  }
  return text.data();
}

}  // namespace yoke
