// Deletes what has outlived its use, in small batches.
#pragma once

#include "base/clock.h"
#include "compact/stats.h"
#include "store/store.h"

namespace sakia {

// Purges what deploys have left behind, and checkpoint requests older than `request_retention`.
Status CleanUp(Store& store, Duration request_retention, const Pace& pace, CleanupStats& stats);

}  // namespace sakia
