// The MongoDB storage of the PowerSync Service, as far as compacting its parameter indexes takes.
// docs/compaction.md gives the layouts.
#pragma once

#include "mongodb/options.h"
#include "store/parameter_indexes.h"

namespace sakia {

// Does not connect yet. Its calls are kMisconfigured if the database is not such a storage, or is in a
// version that this release does not know. With `dry_run` they write nothing, and count as if they had.
Result<std::unique_ptr<ForeignStore>> OpenPowerSyncStore(const MongoOptions& address, bool dry_run);

}  // namespace sakia
