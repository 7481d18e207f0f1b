// The only source of randomness. The simulation links its own.
#pragma once

#include <cstdint>

namespace sakia {

// Fit for secrets.
uint64_t RandomNumber();

}  // namespace sakia
