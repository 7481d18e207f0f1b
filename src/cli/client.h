// `sakia client`: syncs as one user, verifies checksums and prints the rows.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "base/status.h"
#include "cli/token.h"
#include "server/server.h"

namespace sakia {

struct ClientOptions {
  std::string url;    // If empty, where the config's server listens.
  std::string token;  // If empty, one is made from `identity` for each connection.
  TokenOptions identity;
  std::string parameters = "{}";
  std::vector<std::string> subscriptions;  // NAME or NAME=JSON.
  bool skip_defaults = false;
  bool follow = false;
  std::chrono::seconds timeout{60};  // For each wait for the server.
};

// The members of the request that are the same for every connection, as JSON without its braces.
Result<std::string> RequestFields(const ClientOptions& options);

// Prints `table id json` lines, or `table id null` for a row that has gone. Returns after the first complete
// checkpoint or, when following, only on an error. `server` stands in for what `options` leaves empty.
Status RunClient(const ClientOptions& options, const ServerOptions& server);

}  // namespace sakia
