// Postgres as a SourceConsole.
#pragma once

#include <memory>

#include "postgres/options.h"
#include "source/console.h"

namespace sakia {

// Does not connect yet.
std::unique_ptr<SourceConsole> MakePostgresConsole(PostgresOptions options);

}  // namespace sakia
