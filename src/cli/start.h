// `sakia start`: wires the source, the store, replication, compaction and the server together.
#pragma once

#include "cli/config.h"

namespace sakia {

struct Roles {
  bool serves = true;      // Clients.
  bool replicates = true;  // And compacts.
};

// Runs until a signal, and returns the exit code.
int RunStart(const ServiceConfig& config, Roles roles);

}  // namespace sakia
