// `sakia migrate` and `sakia teardown`: making and removing what Sakia stores.
#pragma once

#include "cli/config.h"

namespace sakia {

Status MigrateUp(const ServiceConfig& config);
// Removes the storage's schema, if it holds no stream.
Status MigrateDown(const ServiceConfig& config);
// Drops the source's replication slots and all stored data. Refuses while a process replicates.
Status TearDown(const ServiceConfig& config);

}  // namespace sakia
