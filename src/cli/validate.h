// `sakia validate`: every problem of both config files, at once.
#pragma once

#include "cli/config.h"

namespace sakia {

// Prints the problems to standard output. kInvalid if any is an error.
Status RunValidate(const ConfigFlags& flags);

}  // namespace sakia
