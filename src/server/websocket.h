// The server's side of WebSocket (RFC 6455) and of permessage-deflate (RFC 7692). No sockets.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "server/http.h"

namespace sakia {

// One thread at a time.
class WebSocket {
 public:
  enum class Closing : uint16_t {
    kNormal = 1000,
    kGoingAway = 1001,
    kProtocolError = 1002,
    kTooLarge = 1009
  };

  // Why the handshake cannot be accepted, if so.
  static std::optional<ApiError> Refusal(const RequestHead& head);

  // Puts the reply that accepts `head`.
  WebSocket(const RequestHead& head, Outbox& out);

  // Takes frames off the front of `input` until it has a whole binary message, and answers pings. Nothing if
  // that needs more input. kInvalid or kLimit for a bad frame, and kCancelled if the client is closing; then
  // call Close.
  Result<std::optional<std::string>> Read(std::string& input, size_t max_bytes, Outbox& out);

  // One message: a few bytes and then, unless it is null, `line`. Returns its size as sent.
  size_t Write(std::string_view prefix, Line line, Outbox& out) const;
  static void Close(Closing why, Outbox& out);

 private:
  // The frame whose payload is arriving.
  struct Frame {
    uint8_t first_byte;
    uint64_t size;
    std::string mask;
    uint64_t received = 0;
  };

  Result<std::optional<Frame>> ReadHeader(std::string_view& input, size_t max_bytes);
  Result<std::optional<std::string>> ReadFrames(std::string_view& input, size_t max_bytes, Outbox& out);

  bool deflates_ = false;
  std::optional<Frame> frame_;
  std::string control_;
  std::optional<std::string> message_;  // From its first frame on.
  bool message_is_deflated_ = false;
};

}  // namespace sakia
