// The HTTP server that clients talk to.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/status.h"
#include "server/http.h"
#include "server/jwt.h"
#include "store/records.h"

namespace sakia {

class Hub;

struct ServerOptions {
  std::string host = "0.0.0.0";
  uint16_t port = 8080;
  size_t max_connections = 20'000;  // Sync streams.
  size_t threads = 0;               // Zero for one a core.
  AuthOptions auth;
  std::vector<std::string> admin_tokens;
};

// Validates or deploys a sync config.
struct AdminRequest {
  bool deploys = false;
  std::string config;
};

// Calls `done` once, on any thread.
using AnswerAdmin = std::function<void(AdminRequest, std::function<void(Reply)> done)>;

// Calls `done` once, later and on any thread, with the client's number. kLimit if too many are waiting.
using IssueWriteCheckpoint =
    std::function<void(const WriteCheckpointRequest&, std::function<void(Result<uint64_t>)> done)>;

class Server {
 public:
  // Listens, and serves on threads of its own. `hub` and `clock` must outlive the server.
  // kMisconfigured: the address cannot be used, or a key is wrong.
  static Result<std::unique_ptr<Server>> Start(const ServerOptions& options, Hub& hub,
                                               IssueWriteCheckpoint issue, AnswerAdmin admin,
                                               const Clock& clock);

  // Closes every connection and joins the threads, promptly. A `done` that is called later does nothing.
  virtual ~Server() = default;

  virtual uint16_t port() const = 0;
};

}  // namespace sakia
