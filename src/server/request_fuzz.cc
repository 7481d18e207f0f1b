// Reads any bytes as an HTTP request that arrives in pieces, and interprets it as each route would. They are
// also read as a body alone.
#include "server/request_body.h"
#include "server/request_reader.h"
#include "server/router.h"
#include "server/websocket.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace sakia;
  using Kind = Call::Kind;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  const auto interpret = [](const RequestHead& head, const std::string& body) {
    for (const Kind kind : {Kind::kStream, Kind::kWriteCheckpoint, Kind::kCheckpointRequest})
      Router::Interpret({kind}, head, body);
  };
  interpret({}, std::string(bytes));

  RequestReader reader;
  std::string input;
  std::string body;
  const size_t piece = 1 + (size % 97);
  for (size_t at = 0; at < size && !reader.done(); at += piece) {
    input += bytes.substr(at, piece);
    if (reader.head() == nullptr && reader.ReadHead(input)) return 0;
    if (reader.head() != nullptr && reader.ReadBody(input, &body)) return 0;
  }
  if (!reader.done()) return 0;
  const Routes routes;
  Router(routes, {}).Admit(*reader.head());
  interpret(*reader.head(), body);
  if (Outbox out; !WebSocket::Refusal(*reader.head())) WebSocket(*reader.head(), out).Write("", nullptr, out);
  return 0;
}
