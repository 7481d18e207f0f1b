// For work that mostly waits on a server.
#pragma once

#include <functional>

#include "base/status.h"

namespace sakia {

// Calls `work` for each number below `count`, on up to `threads` threads, of which the caller's is one. After
// a failure no more calls begin. Returns when all have ended.
Status ForEachInParallel(size_t count, size_t threads, const std::function<Status(size_t)>& work);

}  // namespace sakia
