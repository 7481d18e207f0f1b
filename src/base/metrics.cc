#include "base/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <array>
#include <vector>

namespace sakia {
namespace {

struct Description {
  const char* name;
  const char* help;
  const char* kind = nullptr;  // A label, for those that share a name.
};

constexpr const char* kErrors = "sakia_errors_total";
constexpr const char* kErrorsHelp = "Refusals and failures.";

// In the order of their enums. The official service's names are kept, for its users' dashboards.
constexpr auto kCounters = std::to_array<Description>({
    {"powersync_operations_synced_total", "Operations sent to clients."},
    {"powersync_data_synced_bytes_total", "Bytes of sync streams, before compression."},
    {"powersync_data_sent_bytes_total", "Bytes of sync streams, after compression."},
    {"powersync_rows_replicated_total", "Rows and row changes read from the source."},
    {"powersync_transactions_replicated_total", "Source transactions that changed a synced table."},
    {"powersync_chunks_replicated_total", "Batches read from the source."},
    {"powersync_data_replicated_bytes_total", "Bytes of rows and log read from the source."},
    {"sakia_fence_invalidations_total", "Times that compaction made every client's lookups be read again."},
    {"sakia_checkpoints_overtaken_total", "Times that compaction or a deploy moved a client on midway."},
    {kErrors, kErrorsHelp, "token"},
    {kErrors, kErrorsHelp, "request"},
    {kErrors, kErrorsHelp, "capacity"},
    {kErrors, kErrorsHelp, "serving"},
    {kErrors, kErrorsHelp, "replication"},
    {kErrors, kErrorsHelp, "compaction"},
});

constexpr auto kGauges = std::to_array<Description>({
    {"powersync_concurrent_connections", "Open sync streams."},
    {"powersync_replication_lag_seconds", "How far the served data is behind the source."},
    {"powersync_operation_storage_size_bytes", "Size of the stored buckets."},
    {"powersync_parameter_storage_size_bytes", "Size of the parameter indexes."},
    {"powersync_replication_storage_size_bytes", "Size of what is remembered of source rows."},
    {"sakia_retained_wal_bytes", "Log that the source keeps for our replication slots."},
    {"sakia_source_silence_seconds", "Time since the source last answered."},
    {"sakia_checkpoint_age_seconds", "Time since the served checkpoint last moved."},
    {"sakia_stuck", "1 while /probes/sync fails."},
    {"sakia_backfill_tables", "Tables that have yet to be copied."},
    {"sakia_backfill_progress_ratio", "How much of the running backfill is done; 1 if there is none."},
    {"sakia_compaction_backlog_buckets", "Buckets that are due for compaction."},
    {"sakia_alerts", "Current errors and warnings."},
});

constexpr auto kLatencies = std::to_array<Description>({
    {"sakia_commit_to_checkpoint_seconds", "From a source commit until its checkpoint is durable."},
    {"sakia_commit_to_client_seconds", "From a source commit until a connected client is sent all of it."},
});

static_assert(kCounters.size() == static_cast<size_t>(Counter::kCount));
static_assert(kGauges.size() == static_cast<size_t>(Gauge::kCount));
static_assert(kLatencies.size() == static_cast<size_t>(Latency::kCount));

class Metrics {
 public:
  Metrics() {
    const prometheus::Histogram::BucketBoundaries seconds = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1,
                                                             0.25,  0.5,    1,     2.5,  10,    60,   600};
    for (const auto& counter : kCounters) counters_.push_back(Add(prometheus::BuildCounter(), counter));
    for (const auto& gauge : kGauges) gauges_.push_back(Add(prometheus::BuildGauge(), gauge));
    for (const auto& latency : kLatencies)
      latencies_.push_back(Add(prometheus::BuildHistogram(), latency, seconds));
  }

  prometheus::Counter& operator[](Counter counter) { return *counters_[static_cast<size_t>(counter)]; }
  prometheus::Gauge& operator[](Gauge gauge) { return *gauges_[static_cast<size_t>(gauge)]; }
  prometheus::Histogram& operator[](Latency latency) { return *latencies_[static_cast<size_t>(latency)]; }
  const prometheus::Registry& registry() const { return registry_; }

 private:
  template <typename Metric, typename... Arguments>
  Metric* Add(prometheus::detail::Builder<Metric> builder, const Description& description,
              const Arguments&... arguments) {
    prometheus::Labels labels;
    if (description.kind != nullptr) labels["kind"] = description.kind;
    return &builder.Name(description.name)
                .Help(description.help)
                .Register(registry_)
                .Add(labels, arguments...);
  }

  prometheus::Registry registry_;
  std::vector<prometheus::Counter*> counters_;
  std::vector<prometheus::Gauge*> gauges_;
  std::vector<prometheus::Histogram*> latencies_;
};

Metrics& TheMetrics() {
  static Metrics metrics;
  return metrics;
}

}  // namespace

void Count(Counter counter, uint64_t amount) { TheMetrics()[counter].Increment(static_cast<double>(amount)); }
void SetGauge(Gauge gauge, double value) { TheMetrics()[gauge].Set(value); }
void MoveGauge(Gauge gauge, double by) { TheMetrics()[gauge].Increment(by); }

void ObserveSince(Latency latency, PreciseTime start) {
  TheMetrics()[latency].Observe(std::max(0.0, Seconds(PreciseNow() - start)));
}

double ValueOf(Counter counter) { return TheMetrics()[counter].Value(); }
double ValueOf(Gauge gauge) { return TheMetrics()[gauge].Value(); }

std::string MetricsText(const std::map<std::string, std::string>& target) {
  prometheus::Registry info;
  prometheus::BuildGauge().Name("target_info").Help("This process.").Register(info).Add(target).Set(1);
  const prometheus::TextSerializer serializer;
  return serializer.Serialize(info.Collect()) + serializer.Serialize(TheMetrics().registry().Collect());
}

}  // namespace sakia
