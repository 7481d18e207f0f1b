// `sakia compact`.
#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "base/json.h"
#include "cli/config.h"
#include "cli/terminal.h"
#include "compact/settings.h"
#include "store/store.h"

namespace sakia {

struct CompactOptions {
  CompactionRequest request;
  bool continuous = false;
  bool powersync_storage = false;
  bool dry_run = false;
};

// Splits at the commas between names, and not at those inside one.
std::vector<std::string> SplitBucketNames(std::string_view list);

// For RunOnStore.
Result<std::string> EncodeCompact(const CompactOptions& options);

// Tells of its progress, and ends with a report. kCancelled if `stop` cut it short.
Status RunCompact(Store& store, const CompactionSettings& settings, const Json& arguments,
                  const std::stop_token& stop, const Listener& tell);

// The same, in this terminal, for the PowerSync Service's own parameter indexes.
Status CompactPowerSyncStorage(const ServiceConfig& config, const CompactOptions& options);

}  // namespace sakia
