// Says what a user syncs, and why.
#pragma once

#include <string>
#include <vector>

#include "rules/resolver.h"
#include "store/store.h"

namespace sakia {

struct ExplainOptions {
  std::string default_schema;
  rules::Limits limits;
  size_t most_listed = 0;  // Of each stream's lookups, and of its buckets, largest first.
};

// Lines for people: for each default stream and subscription of the config that is being served, its lookups,
// and its buckets with their rows. kUnavailable if no config is being served.
Result<std::vector<std::string>> Explain(Store& store, const rules::Request& request,
                                         const ExplainOptions& options);

}  // namespace sakia
