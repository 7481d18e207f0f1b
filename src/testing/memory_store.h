// A Store made of plain maps, quick enough to crash thousands of times in a test.
#pragma once

#include <memory>

#include "store/store.h"

namespace sakia {

// It passes the contract suite. Unlike the embedded store, it keeps a partition for each parameter index.
std::unique_ptr<Store> MakeMemoryStore(const Clock& clock);

}  // namespace sakia
