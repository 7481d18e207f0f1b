// Flat query -> branches: its condition as an OR of ANDs, with each term a filter or a match.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <vector>

#include "rules/flat_query.h"
#include "rules/reporter.h"

namespace sakia::rules {

// One side of a match.
struct Side {
  Source source;
  Expr value;
};

// An inner join of the sources that it mentions.
struct Branch {
  std::map<Source, std::vector<Expr>> filters;
  std::vector<std::array<Side, 2>> matches;  // Each equates two different sources.
};

// The query's rows are the union of its branches' rows. Adds a json_each to `query` for each IN or && between
// two sources. Nothing if an error was reported.
std::optional<std::vector<Branch>> SplitIntoBranches(FlatQuery& query, Reporter& reporter);

}  // namespace sakia::rules
