#include "server/websocket.h"

#include <boost/beast/http/rfc7230.hpp>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/bytes.h"
#include "server/compression.h"

namespace sakia {
namespace {

// A frame's first byte.
constexpr uint8_t kFinal = 0x80;
constexpr uint8_t kDeflated = 0x40;
constexpr uint8_t kReserved = 0x30;
constexpr uint8_t kOpcode = 0x0f;
enum Opcode : uint8_t { kContinuation = 0, kBinary = 2, kClose = 8, kPing = 9, kPong = 10 };

// Its second.
constexpr uint8_t kMasked = 0x80;
constexpr uint8_t kLongestShort = 125;
constexpr uint8_t kSizeIn16Bits = 126;
constexpr uint8_t kSizeIn64Bits = 127;

std::string AcceptanceOf(const std::string& key) {
  const std::string text = key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  SHA1(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  return Base64(std::string(digest.begin(), digest.end()));
}

// Deflate has one window size, so an offer that limits it is passed over.
bool OffersDeflate(std::string_view extensions) {
  return std::ranges::any_of(boost::beast::http::ext_list(extensions), [](const auto& offer) {
    return offer.first == "permessage-deflate" &&
           std::none_of(offer.second.begin(), offer.second.end(),
                        [](const auto& parameter) { return parameter.first == "server_max_window_bits"; });
  });
}

void PutHeader(uint8_t first_byte, size_t size, Outbox& out) {
  std::string header(1, static_cast<char>(first_byte | kFinal));
  if (size <= kLongestShort) {
    AppendFixed(header, static_cast<uint8_t>(size));
  } else if (size <= UINT16_MAX) {
    AppendFixed(header += kSizeIn16Bits, static_cast<uint16_t>(size));
  } else {
    AppendFixed(header += kSizeIn64Bits, uint64_t{size});
  }
  out.Put(header);
}

void PutControl(Opcode opcode, std::string_view payload, Outbox& out) {
  PutHeader(opcode, payload.size(), out);
  out.Put(payload);
}

Status Malformed(std::string_view how) { return Error(Code::kInvalid, "a WebSocket frame {}", how); }

}  // namespace

std::optional<ApiError> WebSocket::Refusal(const RequestHead& head) {
  constexpr size_t kKeyBytes = 16;
  const bool sound = head.method == "GET" && head.websocket.version == "13" &&
                     FromBase64(head.websocket.key).value_or("").size() == kKeyBytes;
  if (sound) return std::nullopt;
  return ApiError::BadRequest(
      "A WebSocket begins with a GET, Sec-WebSocket-Version 13 and a Sec-WebSocket-Key.");
}

WebSocket::WebSocket(const RequestHead& head, Outbox& out)
    : deflates_(OffersDeflate(head.websocket.extensions)) {
  out.Put(
      fmt::format("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                  "Sec-WebSocket-Accept: {}\r\n",
                  AcceptanceOf(head.websocket.key)));
  // Each message is compressed by itself, so that a connection holds no window.
  if (deflates_)
    out.Put(
        "Sec-WebSocket-Extensions: permessage-deflate; server_no_context_takeover; "
        "client_no_context_takeover\r\n");
  out.Put("\r\n");
}

Result<std::optional<std::string>> WebSocket::Read(std::string& input, size_t max_bytes, Outbox& out) {
  std::string_view rest = input;
  Result<std::optional<std::string>> message = ReadFrames(rest, max_bytes, out);
  input.erase(0, input.size() - rest.size());
  return message;
}

Result<std::optional<std::string>> WebSocket::ReadFrames(std::string_view& input, size_t max_bytes,
                                                         Outbox& out) {
  for (;;) {
    if (!frame_) {
      SAKIA_ASSIGN(frame_, ReadHeader(input, max_bytes));
      if (!frame_) return std::nullopt;
    }
    const uint8_t opcode = frame_->first_byte & kOpcode;
    std::string& payload = opcode >= kClose ? control_ : *message_;
    const std::string_view arrived = input.substr(0, frame_->size - frame_->received);
    for (const char byte : arrived) payload += static_cast<char>(byte ^ frame_->mask[frame_->received++ % 4]);
    input.remove_prefix(arrived.size());
    if (frame_->received < frame_->size) return std::nullopt;

    const bool final = (std::exchange(frame_, std::nullopt)->first_byte & kFinal) != 0;
    if (opcode == kClose) return Error(Code::kCancelled, "the client has closed the WebSocket");
    if (opcode == kPing) PutControl(kPong, control_, out);
    control_.clear();
    if (opcode >= kClose || !final) continue;
    std::string message = *std::exchange(message_, std::nullopt);
    if (!message_is_deflated_) return message;
    Result<std::string> inflated = Inflate(std::move(message), max_bytes);
    if (!inflated.ok()) return inflated.status().WithContext("a WebSocket message");
    return *std::move(inflated);
  }
}

Result<std::optional<WebSocket::Frame>> WebSocket::ReadHeader(std::string_view& input, size_t max_bytes) {
  if (input.size() < 2) return std::nullopt;
  ByteReader in(input);
  const auto first = in.Fixed<uint8_t>();
  const auto second = in.Fixed<uint8_t>();
  if ((second & kMasked) == 0) return Malformed("from a client must be masked");
  uint64_t size = second ^ kMasked;
  if (size > kLongestShort) size = size == kSizeIn16Bits ? in.Fixed<uint16_t>() : in.Fixed<uint64_t>();
  Frame frame{first, size, std::string(in.Bytes(4))};
  if (!in.ok()) return std::nullopt;
  input = in.rest();

  const uint8_t opcode = first & kOpcode;
  const bool deflated = (first & kDeflated) != 0;
  if ((first & kReserved) != 0 || (deflated && (!deflates_ || opcode != kBinary)))
    return Malformed("uses an extension that was not agreed");
  if (opcode == kClose || opcode == kPing || opcode == kPong) {
    if ((first & kFinal) == 0 || size > kLongestShort)
      return Malformed("for control is too long, or in parts");
    return frame;
  }
  if (opcode != (message_ ? kContinuation : kBinary))
    return Malformed("must begin or continue a binary message");
  if (!message_) {
    message_.emplace();
    message_is_deflated_ = deflated;
  }
  if (size > max_bytes - message_->size())
    return Error(Code::kLimit, "a WebSocket message is over the limit of {} KiB", max_bytes >> 10);
  return frame;
}

size_t WebSocket::Write(std::string_view prefix, Line line, Outbox& out) const {
  const bool deflated = deflates_ && line && line->size() >= kWorthCompressing;
  if (deflated) {
    std::string blocks = Deflate(std::string(std::exchange(prefix, "")) + *line);
    blocks.resize(blocks.size() - 4);  // The receiver puts the marker back.
    line = std::make_shared<const std::string>(std::move(blocks));
  }
  const size_t size = prefix.size() + (line ? line->size() : 0);
  PutHeader(deflated ? kBinary | kDeflated : kBinary, size, out);
  out.Put(prefix);
  if (line) out.Put(std::move(line));
  return size;
}

void WebSocket::Close(Closing why, Outbox& out) {
  std::string code;
  AppendFixed(code, static_cast<uint16_t>(why));
  PutControl(kClose, code, out);
}

}  // namespace sakia
