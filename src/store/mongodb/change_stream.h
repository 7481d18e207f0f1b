// The MongoDB store's change signal: a change stream over the `stamp` of streams and write checkpoints.
#pragma once

#include "mongodb/driver.h"
#include "store/signals.h"

namespace sakia::mongodb {

// `database` must outlive the feed.
Result<std::unique_ptr<SignalFeed>> WatchStamps(Database& database);

}  // namespace sakia::mongodb
