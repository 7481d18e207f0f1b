// What an operator can tune in compaction.
#pragma once

#include <string>
#include <vector>

#include "base/clock.h"
#include "compact/schedule.h"

namespace sakia {

struct CompactionSettings {
  // Continuous compaction stays this far behind the newest checkpoint, so that it seldom overtakes a reader.
  Duration lag = std::chrono::seconds(30);
  Schedule schedule;
  // The share of the time that each kind of continuous compaction may spend working.
  double duty_cycle = 0.2;
  Duration checkpoint_request_retention = std::chrono::hours(1);
};

struct CompactionRequest {
  bool parameter_indexes = true;
  bool bucket_data = true;
  std::vector<std::string> buckets;  // By full name. Empty means all that have changed.
};

}  // namespace sakia
