// HTTP/1.1 messages, apart from any socket.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "server/api_error.h"
#include "server/outbox.h"

namespace sakia {

// What a request decides about the form of its reply.
struct Framing {
  bool chunked = true;  // False for HTTP/1.0, which nginx speaks to its backends by default.
  bool keep_alive = false;
  bool omit_body = false;
};

// Headers that repeat are joined with commas, where they are lists.
struct RequestHead {
  std::string method;
  std::string target;
  std::string authorization;
  std::string content_type;
  std::string accept;
  std::string accept_encoding;
  std::string user_agent;
  bool expects_continue = false;
  Framing framing;

  struct WebSocket {
    bool wanted = false;
    std::string key;
    std::string version;
    std::string extensions;
  } websocket;
};

struct Reply {
  static Reply Of(const ApiError& error) { return {error.status, error.ToJson()}; }

  int status = 200;
  std::string body;
  // These two are literals. Each header line is ended by CRLF.
  std::string_view content_type = "application/json";
  std::string_view extra_headers;
};

void PutReply(Outbox& out, const Reply& reply, const Framing& framing);
// Begins a reply whose body is still to come. `content_encoding` may be empty.
void PutStreamHead(Outbox& out, std::string_view content_type, std::string_view content_encoding,
                   const Framing& framing);
// More of that body.
void PutChunk(Outbox& out, std::span<const Line> parts, bool last, const Framing& framing);

// Which of `names` an Accept or Accept-Encoding header rates highest, or empty if it accepts none of them.
enum class Tie : uint8_t { kByHeader, kByNames };
std::string_view Preferred(std::string_view header, std::initializer_list<std::string_view> names, Tie tie);

}  // namespace sakia
