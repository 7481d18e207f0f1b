// How a new stream takes an older one's place, so that clients never go back in time.
//
// Their commits share no transaction, and a job may be paused past any lease. So before the new stream picks
// its first checkpoint it freezes the old, in the old one's own record, and a frozen stream moves again only
// once it has fenced whichever job froze it.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "replicate/lease.h"
#include "source/source.h"

namespace sakia {

// The one that serves, and the one with the newest config.
bool IsWanted(std::span<const StreamRecord> streams, StreamId stream);

// Stops their jobs, wherever those run. Holding the leases keeps them from thawing.
Result<std::vector<std::unique_ptr<Lease>>> FreezeOlderThan(Store& store, StreamId stream);

// For a job that has read `stream` under its lease. If it is frozen, calls the takeover off and lets it go
// on. kFenced if it is too late for that.
Status Thaw(Store& store, Source& source, StreamRecord& stream);

// Drops the logs of those that are not wanted, and leaves the rest of them to compaction.
Status RetireUnwanted(Store& store, Source& source, std::span<const StreamRecord> streams);

}  // namespace sakia
