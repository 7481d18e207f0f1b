// The ports of `sakia start`, and all that answers on them.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "admin/admin_api.h"
#include "admin/probes.h"
#include "cli/config.h"
#include "replicate/write_checkpoints.h"
#include "sync/hub.h"

namespace sakia {

// Make it before anything writes to the store, and destroy it after.
class Endpoints {
 public:
  // All of these must outlive it.
  struct Parts {
    const ServiceConfig& config;
    Store& store;
    Source& source;
    SourceConsole& console;
    const Monitor& monitor;
    const Probes& probes;
  };

  // `on_deployed` runs, on any thread, after a deploy through the API.
  Endpoints(const Parts& parts, bool serves_clients, std::function<void()> on_deployed);
  ~Endpoints();

  Status Listen();
  // Finds any checkpoint whose signal was lost. It may wait on the store.
  void Poll();

 private:
  Status ListenForRequests();
  Status ListenForScrapes(uint16_t port);

  const Parts parts_;
  std::optional<Hub> hub_;
  std::optional<WriteCheckpointIssuer> issuer_;
  std::optional<AdminApi> admin_;
  std::unique_ptr<Server> server_;
  std::unique_ptr<Server> metrics_server_;
};

}  // namespace sakia
