// Makes a sync config the newest stored one. Any process may do so: those that replicate follow the store.
#pragma once

#include <set>
#include <string>

#include "source/source.h"
#include "store/store.h"

namespace sakia {

// A config that shares a definition with the one that serves is built in that same stream, so only what is
// new gets copied, and clients keep their other buckets. Any other gets a stream of its own. Either way the
// old config serves until the new one is ready, and one that was still being built is given up. Deploying the
// newest config again changes nothing.
//
// Returns the stream, which is none of `lost`.
// kInvalid:       `config` does not compile.
// kMisconfigured: another config is serving, and this one needs a copy of a table that cannot be copied.
// kFenced:        another deploy or takeover came between. Try again.
Result<StreamRecord> Deploy(Store& store, Source& source, const std::string& config,
                            const std::set<StreamId>& lost = {});

}  // namespace sakia
