// Postgres 14 and later as a Source: COPY for tables, pgoutput for the log.
#pragma once

#include <memory>

#include "postgres/options.h"
#include "source/source.h"

namespace sakia {

// Does not connect yet.
std::unique_ptr<Source> MakePostgresSource(PostgresOptions options);

}  // namespace sakia
