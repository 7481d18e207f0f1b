// Reads any bytes as WebSocket frames that arrive in pieces, as one RSocket frame, and as a frame's BSON.
#include "server/request_body.h"
#include "server/rsocket_frames.h"
#include "server/websocket.h"

namespace sakia {
namespace {

void ReadPayload(std::string_view bytes) {
  for (const char* type : {"application/json", "application/bson"}) {
    const Result<std::string> json = rsocket::ToJson(bytes, type);
    if (!json.ok()) continue;
    ParseTextField(*json, "token").ok();
    ParseSyncRequest(*json).ok();
  }
}

void ReadFrame(std::string_view message) {
  const Result<rsocket::Frame> frame = rsocket::ParseFrame(message);
  if (!frame.ok()) return;
  ReadPayload(frame->metadata);
  ReadPayload(frame->data);
}

void ReadSocket(std::string_view bytes) {
  constexpr size_t kLimit = 4096;
  Outbox out;
  WebSocket socket({.websocket = {.extensions = "permessage-deflate"}}, out);
  std::string input;
  const size_t piece = 1 + (bytes.size() % 97);
  for (size_t at = 0; at < bytes.size(); at += piece) {
    for (input += bytes.substr(at, piece);;) {
      const Result<std::optional<std::string>> read = socket.Read(input, kLimit, out);
      if (!read.ok()) return;
      const std::optional<std::string>& message = *read;
      if (!message) break;
      SAKIA_CHECK(message->size() <= kLimit);
      ReadFrame(*message);
    }
  }
}

}  // namespace
}  // namespace sakia

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  sakia::ReadSocket(bytes);
  sakia::ReadFrame(bytes);
  sakia::ReadPayload(bytes);
  return 0;
}
