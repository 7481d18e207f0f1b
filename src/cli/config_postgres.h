// A Postgres connection in the service config.
#pragma once

#include "cli/config_section.h"
#include "postgres/options.h"

namespace sakia {

// Reads `uri`, then the keys that override its parts, then TLS. Problems are recorded through `section`.
PostgresOptions ReadPostgresOptions(const ConfigSection& section);

}  // namespace sakia
