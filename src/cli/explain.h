// `sakia explain`: which buckets and rows a user gets from each stream, and through which lookups.
#pragma once

#include <string>

#include "base/json.h"
#include "cli/client.h"
#include "cli/config.h"
#include "cli/terminal.h"
#include "store/store.h"

namespace sakia {

// For RunOnStore. `all` lists every lookup and bucket, and not only the largest.
Result<std::string> EncodeExplain(const ClientOptions& options, bool all);

Status RunExplain(Store& store, const ServiceConfig& config, const Json& arguments, const Listener& tell);

}  // namespace sakia
