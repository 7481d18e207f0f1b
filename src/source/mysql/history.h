// Which transactions the server has committed.
//
// A commit is logged, then becomes visible, and is then counted as executed. Until then a session owns its
// id.
#pragma once

#include "source/mysql/connection.h"
#include "source/mysql/gtid_set.h"

namespace sakia::mysql {

// Any snapshot that is taken afterwards holds all of these.
Result<GtidSet> Executed(Connection& connection);

// Waits for the commits that are under way. So the result has every transaction that anyone, in the log or in
// a snapshot, could see before the call.
Result<GtidSet> Settled(Connection& connection);

}  // namespace sakia::mysql
