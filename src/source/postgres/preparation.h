// What a database holds, and what it still needs before it can be replicated.
#pragma once

#include "postgres/connection.h"
#include "source/console.h"

namespace sakia::postgres {

// As SourceConsole::Schema and Prepare.
Result<std::vector<TableSchema>> ReadSchema(Connection& connection);
Result<Preparation> FindMissingSteps(Connection& connection);

}  // namespace sakia::postgres
