// The process's metrics. Safe from any thread. The doorway to prometheus-cpp; metrics.cc names and explains
// each.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "base/clock.h"

namespace sakia {

enum class Counter : uint8_t {
  kOperationsSynced,
  kBytesSynced,
  kBytesSent,
  kRowsReplicated,
  kTransactionsReplicated,
  kChunksReplicated,
  kBytesReplicated,
  kFenceInvalidations,
  kCheckpointsOvertaken,
  kTokenErrors,
  kRequestErrors,
  kCapacityErrors,
  kServingErrors,
  kReplicationErrors,
  kCompactionErrors,
  kCount,
};

enum class Gauge : uint8_t {
  kConnections,
  kLagSeconds,
  kOperationBytes,
  kParameterBytes,
  kRowBytes,
  kRetainedLogBytes,
  kSourceSilenceSeconds,
  kCheckpointAgeSeconds,
  kStuck,
  kTablesToBackfill,
  kBackfillFraction,
  kCompactionBacklog,
  kAlerts,
  kCount,
};

enum class Latency : uint8_t { kCommitToCheckpoint, kCommitToClient, kCount };

void Count(Counter counter, uint64_t amount = 1);
void SetGauge(Gauge gauge, double value);
void MoveGauge(Gauge gauge, double by);
// Records the time from `start` until now, or zero if another machine's clock put it in the future.
void ObserveSince(Latency latency, PreciseTime start);

double ValueOf(Counter counter);
double ValueOf(Gauge gauge);

// Every metric, zeros included, in Prometheus's text format. `target` gives the labels of `target_info`.
std::string MetricsText(const std::map<std::string, std::string>& target);

}  // namespace sakia
