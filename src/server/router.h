// Decides what a request means. No sockets.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>

#include "base/clock.h"
#include "server/http.h"
#include "server/jwt.h"
#include "server/throttle.h"
#include "store/records.h"
#include "sync/session.h"

namespace sakia {

// An authenticated request, still without its body.
struct Call {
  enum class Route : uint8_t { kStream, kWriteCheckpoint, kCheckpointRequest };

  Route route{};
  Token token;
  std::string client_id;  // From the query.
};

struct StreamJob {
  SyncRequest request;
  Time expires;
};

// Safe to share between threads.
class Router {
 public:
  using Admission = std::variant<Reply, Call>;
  using Action = std::variant<Reply, StreamJob, WriteCheckpointRequest>;

  Router(TokenVerifier verifier, const Clock& clock) : verifier_(std::move(verifier)), clock_(clock) {}

  // Looks at the headers alone, so that no stranger's body is ever kept or parsed.
  Admission Admit(const RequestHead& head);

  static Action Interpret(Call call, std::string_view body);

  static Reply Answer(const WriteCheckpointRequest& request, const Result<uint64_t>& number);

 private:
  TokenVerifier verifier_;
  const Clock& clock_;
  Throttle refusal_log_;
};

}  // namespace sakia
