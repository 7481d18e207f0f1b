// The HTTP and WebSocket server.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/status.h"
#include "server/authenticator.h"
#include "server/routes.h"

namespace sakia {

struct ServerOptions {
  std::string host = "0.0.0.0";
  uint16_t port = 8080;
  size_t max_connections = 20'000;  // Sync streams.
  size_t threads = 0;               // Zero for one a core.
  AuthOptions auth;
  std::vector<std::string> admin_tokens;
};

class Server {
 public:
  // Listens, and serves on threads of its own. What `routes` refer to, and `clock`, must outlive the server.
  // kMisconfigured: the address cannot be used, or a key is wrong.
  static Result<std::unique_ptr<Server>> Start(const ServerOptions& options, Routes routes,
                                               FetchUrl fetch_keys, const Clock& clock);

  // Closes every connection and joins the threads, promptly. A `done` that is called later does nothing.
  virtual ~Server() = default;

  virtual uint16_t port() const = 0;
};

}  // namespace sakia
