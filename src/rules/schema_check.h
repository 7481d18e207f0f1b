// Checks the tables and columns that a query names against those that the source has.
#pragma once

#include <span>

#include "rules/flat_query.h"

namespace sakia::rules {

// What is missing is only a warning, since a migration may be about to add it.
void CheckAgainstSchema(const FlatQuery& query, std::span<const KnownTable> tables, Reporter& reporter);

}  // namespace sakia::rules
