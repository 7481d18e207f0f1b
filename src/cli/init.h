// `sakia init`: from a database's address to files that `sakia start` takes.
#pragma once

#include <string>

#include "base/status.h"

namespace sakia {

struct InitOptions {
  std::string uri;
  std::string
      sslmode;  // If empty: none for a database on this machine, and otherwise as the URI and default say.
};

// Checks the database without changing it, prints the SQL that it still needs, and writes into the working
// directory. It never replaces a file, and writes none if it cannot connect.
Status RunInit(const InitOptions& options);

}  // namespace sakia
