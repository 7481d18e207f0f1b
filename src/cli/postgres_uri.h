// Postgres connection URIs, as libpq spells them.
#pragma once

#include <optional>
#include <string>

#include "cli/config_section.h"
#include "postgres/options.h"

namespace sakia {

// Fills in what `text`, the section's `uri`, gives, and returns its sslmode. Problems are recorded in
// `section`.
std::optional<std::string> ReadPostgresUri(const ConfigSection& section, std::string text,
                                           PostgresOptions& options);

}  // namespace sakia
