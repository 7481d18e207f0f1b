// `sakia compact`. On the embedded store it runs in whichever process owns the folder: this one, or a server.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/config.h"
#include "cli/control_socket.h"
#include "compact/settings.h"
#include "store/store.h"

namespace sakia {

struct CompactOptions {
  CompactionRequest request;
  bool continuous = false;
};

// Splits at the commas between names, and not at those inside one.
std::vector<std::string> SplitBucketNames(std::string_view list);

// Prints progress and a final report. A signal stops it cleanly, which is no error.
Status RunCompact(const ServiceConfig& config, const CompactOptions& options);

// Lets other processes' `sakia compact` use `store`, until destroyed. The references must outlive the result,
// which is null for a store that they can open themselves.
Result<std::unique_ptr<ControlServer>> ServeCompaction(const ServiceConfig& config, Store& store);

}  // namespace sakia
