// What opening a store takes when many processes share it.
#pragma once

#include "base/clock.h"

namespace sakia {

struct SharedStoreOptions {
  // Whether to create what is missing. If not, a store that has not been set up is kUnavailable.
  bool set_up = true;
  // Stands in for the server's clock, so that tests can move it. It must outlive the store.
  const Clock* clock = nullptr;
};

}  // namespace sakia
