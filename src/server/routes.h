// What a server answers, and who does the work.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "server/http.h"
#include "store/records.h"

namespace sakia {

class Hub;

// Behind the routes that take a client's token.
struct SyncBackend {
  Hub& hub;
  // Calls `done` once, on any thread, with the client's number. kLimit if too many are waiting.
  std::function<void(const WriteCheckpointRequest&, std::function<void(Result<uint64_t>)> done)> issue;
};

// A GET or HEAD that needs no token. `answer` runs on a server thread, so it must not wait.
struct OpenRoute {
  std::string path;
  std::function<Reply()> answer;
};

struct AdminRequest {
  std::string body;
  bool is_yaml = false;  // Otherwise it is said to be JSON.
};

// Takes an admin token. `answer` must not wait either, and calls `done` once, on any thread.
struct AdminRoute {
  std::string method;
  std::string path;
  std::function<void(AdminRequest, std::function<void(Reply)> done)> answer;
};

struct Routes {
  std::optional<SyncBackend> sync;
  std::vector<OpenRoute> open;
  std::vector<AdminRoute> admin;
};

}  // namespace sakia
