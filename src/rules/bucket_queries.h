// The queries of bucket_definitions. They come already cut in two, as the planner cuts those of streams: a
// data query is outputs and a parameter query is routes, and the two meet in named keys.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "rules/flat_query.h"
#include "rules/program.h"
#include "rules/reporter.h"

namespace sakia::rules {

// Outputs and routes list their keys in this order, whatever order a query names them in.
using KeyNames = std::set<std::string>;

struct ParameterQuery {
  KeyNames keys;
  std::optional<int> priority;  // From the column `_priority`.
  std::vector<Route> routes;
};

// Each gives nothing if it reported an error.
std::optional<ParameterQuery> PlanParameterQuery(FlatQuery query, Reporter& reporter);
std::optional<std::vector<Output>> PlanDataQuery(FlatQuery query, const KeyNames& keys, Reporter& reporter);

}  // namespace sakia::rules
