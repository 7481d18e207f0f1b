// HTTP/1.1 messages, apart from any socket.
#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/api_error.h"
#include "sync/session.h"

namespace sakia {

// What a request decides about the form of its reply.
struct Framing {
  bool chunked = true;  // False for HTTP/1.0, which nginx speaks to its backends by default.
  bool keep_alive = false;
  bool omit_body = false;
};

struct RequestHead {
  std::string method;
  std::string target;
  std::string authorization;
  std::string content_type;
  std::string user_agent;
  bool expects_continue = false;
  Framing framing;
};

struct Reply {
  static Reply Of(const ApiError& error) { return {error.status, error.ToJson()}; }

  int status = 200;
  std::string json;
  std::string_view extra_headers;  // A literal, each line ended by CRLF.
};

// The bytes that a connection has yet to send. Lines are shared, never copied. Each Put requires empty().
class Outbox {
 public:
  void PutContinue();
  void PutReply(const Reply& reply, const Framing& framing);

  struct StreamPart {
    bool first = false;  // The reply's headers go before it.
    bool last = false;   // The body ends cleanly after it.
  };
  // One chunk of an NDJSON reply, made of lines(). Fill those first; there may be none.
  void PutLines(StreamPart part, const Framing& framing);
  std::vector<Line>& lines() { return lines_; }

  bool empty() const { return unsent_ == 0; }

  // Points `pieces` at the next bytes, in order, and returns how many it used.
  size_t Gather(std::span<iovec> pieces) const;
  void Consume(size_t bytes);

 private:
  std::string_view Piece(size_t index) const;

  // The pieces are `prefix_`, each line, and `suffix_`.
  std::string prefix_;
  std::vector<Line> lines_;
  std::string_view suffix_;
  size_t piece_ = 0;
  size_t sent_of_piece_ = 0;
  size_t unsent_ = 0;
};

}  // namespace sakia
