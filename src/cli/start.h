// `sakia start`: puts the parts together, and runs them until a signal.
#pragma once

#include "cli/config.h"

namespace sakia {

// Returns the process's exit code.
int RunStart(const ServiceConfig& config);

}  // namespace sakia
