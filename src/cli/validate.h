// `sakia validate` and `sakia test-connection`: checks that change nothing.
#pragma once

#include "cli/config.h"

namespace sakia {

// Every problem of both config files, at once, on standard output. kInvalid if any is an error.
Status RunValidate(const ConfigFlags& flags);

// Connects to the storage, and to the source as replication would. It reads no sync config.
Status TestConnection(const ServiceConfig& config);

}  // namespace sakia
