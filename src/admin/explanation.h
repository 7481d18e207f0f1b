// Says what a user syncs, and why.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "rules/resolver.h"
#include "store/store.h"

namespace sakia {

// Lines for people: for each default stream and subscription of the config that is being served, its lookups,
// and its buckets with their rows. `question` is the body that the client would send, with its token's
// `claims`. Only each stream's ten largest are listed, unless `all` is true. kStale if no config is being
// served.
Result<std::vector<std::string>> Explain(Store& store, const Json& question, std::string_view default_schema,
                                         const rules::Limits& limits);

}  // namespace sakia
