// Decides what a request means. No sockets.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "base/clock.h"
#include "server/http.h"
#include "server/jwt.h"
#include "server/server.h"
#include "server/throttle.h"
#include "store/records.h"
#include "sync/session.h"

namespace sakia {

// An authenticated request, still without its body.
struct Call {
  enum class Route : uint8_t { kStream, kWriteCheckpoint, kCheckpointRequest, kValidate, kDeploy };

  Route route{};
  Token token;            // Unless it is for an admin route.
  std::string client_id;  // From the query.
  bool body_is_yaml = false;
};

struct StreamJob {
  SyncRequest request;
  Time expires;
};

// Safe to share between threads.
class Router {
 public:
  using Admission = std::variant<Reply, Call>;
  using Action = std::variant<Reply, StreamJob, WriteCheckpointRequest, AdminRequest>;

  Router(TokenVerifier verifier, std::span<const std::string> admin_tokens, const Clock& clock);

  // Looks at the headers alone, so that no stranger's body is ever kept or parsed.
  Admission Admit(const RequestHead& head);

  static Action Interpret(Call call, std::string_view body);

  static Reply Answer(const WriteCheckpointRequest& request, const Result<uint64_t>& number);

 private:
  Admission AdmitAdmin(Call::Route route, const RequestHead& head) const;

  TokenVerifier verifier_;
  // Digests of the headers that are let in, so that the time of a comparison tells nothing of a token.
  std::set<Digest> admin_headers_;
  const Clock& clock_;
  Throttle refusal_log_;
};

}  // namespace sakia
