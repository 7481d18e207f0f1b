// Branch -> an output, keyed by the synced table's side of each match, and the route that finds those keys.
#pragma once

#include "rules/branches.h"
#include "rules/flat_query.h"
#include "rules/program.h"

namespace sakia::rules {

struct PlannedBranch {
  Output output;
  Route route;  // Its keys are in the order of the output's. Its definition and indexes are still unset.
};

// Everything is put in an order that follows from content rather than from the query's wording, so that
// branches which mean the same tend to come out the same, and can be shared.
PlannedBranch PlanBranch(const FlatQuery& query, const Branch& branch);

}  // namespace sakia::rules
