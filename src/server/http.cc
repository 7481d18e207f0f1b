#include "server/http.h"

#include <boost/beast/core/string.hpp>
#include <boost/beast/http/status.hpp>

#include <algorithm>
#include <charconv>
#include <utility>

namespace sakia {
namespace {

// The status line and the headers that every reply has.
void PutCommonHead(Outbox& out, int status, const Framing& framing) {
  namespace http = boost::beast::http;
  out.Put(
      fmt::format("HTTP/1.1 {} {}\r\n"
                  "Access-Control-Allow-Origin: *\r\n"
                  "Access-Control-Expose-Headers: Content-Type\r\n"
                  "Cache-Control: no-store\r\n"
                  "Connection: {}\r\n",
                  status, std::string_view(http::obsolete_reason(static_cast<http::status>(status))),
                  framing.keep_alive ? "keep-alive" : "close"));
}

// Takes what comes before the next `separator` off `text`, and returns it without blanks around.
std::string_view TakeField(std::string_view& text, char separator) {
  std::string_view field = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  field.remove_prefix(std::min(field.find_first_not_of(" \t"), field.size()));
  return field.substr(0, field.find_last_not_of(" \t") + 1);
}

double QualityIn(std::string_view parameters) {
  double quality = 1;
  while (!parameters.empty()) {
    const std::string_view parameter = TakeField(parameters, ';');
    if (boost::beast::iequals(parameter.substr(0, 2), "q="))
      std::from_chars(parameter.data() + 2, parameter.end(), quality);
  }
  return quality;
}

}  // namespace

void PutReply(Outbox& out, const Reply& reply, const Framing& framing) {
  PutCommonHead(out, reply.status, framing);
  out.Put(reply.extra_headers);
  if (reply.status != 204)
    out.Put(fmt::format("Content-Type: {}\r\nContent-Length: {}\r\n", reply.content_type, reply.body.size()));
  out.Put("\r\n");
  if (!framing.omit_body) out.Put(std::make_shared<const std::string>(reply.body));
}

void PutStreamHead(Outbox& out, std::string_view content_type, std::string_view content_encoding,
                   const Framing& framing) {
  PutCommonHead(out, 200, framing);
  // SDKs compare the whole content type, so it has no charset.
  out.Put(fmt::format("Content-Type: {}\r\nX-Accel-Buffering: no\r\n", content_type));
  if (!content_encoding.empty()) out.Put(fmt::format("Content-Encoding: {}\r\n", content_encoding));
  out.Put(framing.chunked ? "Transfer-Encoding: chunked\r\n\r\n" : "\r\n");
}

void PutChunk(Outbox& out, std::span<const Line> parts, bool last, const Framing& framing) {
  size_t size = 0;
  for (const Line& part : parts) size += part->size();
  const bool framed = framing.chunked && size > 0;
  if (framed) out.Put(fmt::format("{:x}\r\n", size));
  for (const Line& part : parts) out.Put(part);
  if (framed) out.Put("\r\n");
  if (framing.chunked && last) out.Put("0\r\n\r\n");
}

std::string_view Preferred(std::string_view header, std::initializer_list<std::string_view> names, Tie tie) {
  const std::string_view* best = nullptr;
  double best_quality = 0;
  while (!header.empty()) {
    std::string_view item = TakeField(header, ',');
    const std::string_view given = TakeField(item, ';');
    const auto* name =
        std::ranges::find_if(names, [&](auto one) { return boost::beast::iequals(one, given); });
    if (name == names.end()) continue;
    const double quality = QualityIn(item);
    const bool wins_tie = tie == Tie::kByNames && best != nullptr && name < best;
    if (quality > best_quality || (quality == best_quality && wins_tie)) {
      best = name;
      best_quality = quality;
    }
  }
  return best == nullptr ? "" : *best;
}

}  // namespace sakia
