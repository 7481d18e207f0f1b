#include "server/http.h"

#include <iterator>

namespace sakia {
namespace {

std::string_view ReasonPhrase(int status) {
  switch (status) {
    case 200:
      return "OK";
    case 204:
      return "No Content";
    case 400:
      return "Bad Request";
    case 401:
      return "Unauthorized";
    case 404:
      return "Not Found";
    case 408:
      return "Request Timeout";
    case 413:
      return "Content Too Large";
    case 415:
      return "Unsupported Media Type";
    case 422:
      return "Unprocessable Content";
    case 429:
      return "Too Many Requests";
    case 431:
      return "Request Header Fields Too Large";
    case 503:
      return "Service Unavailable";
    default:
      return "Internal Server Error";
  }
}

// The status line and the headers that every reply has.
void AppendCommonHead(std::string& out, int status, const Framing& framing) {
  fmt::format_to(std::back_inserter(out),
                 "HTTP/1.1 {} {}\r\n"
                 "Access-Control-Allow-Origin: *\r\n"
                 "Access-Control-Expose-Headers: Content-Type\r\n"
                 "Cache-Control: no-store\r\n"
                 "Connection: {}\r\n",
                 status, ReasonPhrase(status), framing.keep_alive ? "keep-alive" : "close");
}

}  // namespace

void Outbox::PutContinue() {
  SAKIA_CHECK(empty());
  prefix_ = "HTTP/1.1 100 Continue\r\n\r\n";
  unsent_ = prefix_.size();
}

void Outbox::PutReply(const Reply& reply, const Framing& framing) {
  SAKIA_CHECK(empty() && lines_.empty());
  AppendCommonHead(prefix_, reply.status, framing);
  prefix_ += reply.extra_headers;
  if (reply.status != 204) {
    fmt::format_to(std::back_inserter(prefix_), "Content-Type: application/json\r\nContent-Length: {}\r\n",
                   reply.json.size());
  }
  prefix_ += "\r\n";
  if (!framing.omit_body) prefix_ += reply.json;
  unsent_ = prefix_.size();
}

void Outbox::PutLines(StreamPart part, const Framing& framing) {
  SAKIA_CHECK(empty());
  if (part.first) {
    AppendCommonHead(prefix_, 200, framing);
    // SDKs compare the whole content type, so it has no charset.
    prefix_ += "Content-Type: application/x-ndjson\r\nX-Accel-Buffering: no\r\n";
    prefix_ += framing.chunked ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n";
  }
  size_t size = 0;
  for (const Line& line : lines_) size += line->size();
  if (framing.chunked && size > 0) {
    fmt::format_to(std::back_inserter(prefix_), "{:x}\r\n", size);
    suffix_ = part.last ? "\r\n0\r\n\r\n" : "\r\n";
  } else if (framing.chunked && part.last) {
    suffix_ = "0\r\n\r\n";
  }
  unsent_ = prefix_.size() + size + suffix_.size();
}

size_t Outbox::Gather(std::span<iovec> pieces) const {
  size_t used = 0;
  for (size_t i = piece_; i < lines_.size() + 2 && used < pieces.size(); ++i) {
    const std::string_view bytes = Piece(i).substr(i == piece_ ? sent_of_piece_ : 0);
    if (!bytes.empty()) pieces[used++] = {const_cast<char*>(bytes.data()), bytes.size()};
  }
  return used;
}

void Outbox::Consume(size_t bytes) {
  SAKIA_CHECK(bytes <= unsent_);
  unsent_ -= bytes;
  if (empty()) {
    prefix_.clear();
    lines_.clear();
    suffix_ = {};
    piece_ = sent_of_piece_ = 0;
    return;
  }
  sent_of_piece_ += bytes;
  while (sent_of_piece_ >= Piece(piece_).size()) sent_of_piece_ -= Piece(piece_++).size();
}

std::string_view Outbox::Piece(size_t index) const {
  if (index == 0) return prefix_;
  return index <= lines_.size() ? std::string_view(*lines_[index - 1]) : suffix_;
}

}  // namespace sakia
