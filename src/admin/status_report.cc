#include "admin/status_report.h"

#include "base/metrics.h"
#include "base/version.h"

namespace sakia {
namespace {

JsonText CopyJson(const CopyReport& copy) {
  return JsonText::Object({{"table", copy.table},
                           {"rows", copy.rows},
                           {"fraction_done", copy.fraction_done},
                           {"seconds_left", copy.seconds_left}});
}

JsonText StreamJson(const StreamHealth& stream, const SourceConsole& source) {
  const StreamRecord& record = stream.record;
  const bool copies = stream.standing && stream.standing->copy;
  const LogHealth log = stream.log.value_or(LogHealth());
  return JsonText::Object({
      {"id", Number(record.id)},
      {"serving", record.active.has_value()},
      {"deploying", record.building.has_value()},
      {"slot_name", record.log_name},
      {"position", If(record.active.has_value(), source.Format(record.checkpoint.position))},
      {"tables", stream.tables.size()},
      {"tables_copied", stream.tables_copied()},
      {"copy", copies ? std::optional(CopyJson(*stream.standing->copy)) : std::nullopt},
      {"retained_bytes", If(stream.log.has_value(), log.retained_bytes)},
      {"spare_bytes", log.spare_bytes},
  });
}

JsonText HistoryJson(const std::deque<HealthSample>& samples) {
  const auto series = [&](double HealthSample::* part) {
    return JsonText::List(samples, [&](const HealthSample& sample) { return sample.*part; });
  };
  return JsonText::Object({
      {"at", JsonText::List(samples,
                            [](const HealthSample& sample) { return sample.at.time_since_epoch().count(); })},
      {"lag_seconds", series(&HealthSample::lag_seconds)},
      {"rows_replicated", series(&HealthSample::rows_replicated)},
      {"operations_synced", series(&HealthSample::operations_synced)},
      {"clients", series(&HealthSample::clients)},
      {"backlog", series(&HealthSample::backlog)},
  });
}

std::string_view StateOf(const Monitor& monitor, const Health& health) {
  if (monitor.WhyStuck()) return "stuck";
  const auto serves = [](const StreamHealth& stream) { return stream.record.active.has_value(); };
  const auto builds = [](const StreamHealth& stream) { return stream.record.building.has_value(); };
  if (std::ranges::none_of(health.streams, serves)) return "starting";
  return std::ranges::any_of(health.streams, builds) ? "deploying" : "serving";
}

}  // namespace

JsonText ProblemJson(const Alert& alert) {
  return JsonText::Object({{"level", alert.level == LogLevel::kError ? "fatal" : "warning"},
                           {"message", alert.message},
                           {"ts", If(alert.since != Time(), IsoTime(alert.since))}});
}

JsonText StatusJson(const Monitor& monitor, const SourceConsole& source, std::string_view storage,
                    bool in_server) {
  const Health health = monitor.health();
  return JsonText::Object({
      {"version", kVersion},
      {"source", source.Address()},
      {"storage", storage},
      {"state", If(in_server, StateOf(monitor, health))},
      {"lag_seconds", If(in_server, Seconds(health.lag))},
      {"clients", If(in_server, ValueOf(Gauge::kConnections))},
      {"streams", JsonText::List(health.streams,
                                 [&](const StreamHealth& stream) { return StreamJson(stream, source); })},
      {"backlog", JsonText::Object({{"due", health.backlog.due},
                                    {"queued", health.backlog.queued},
                                    {"more", health.backlog.queued == Backlog::kMostCounted}})},
      {"problems", JsonText::List(monitor.Problems(), ProblemJson)},
      {"history", If(in_server, HistoryJson(health.history))},
  });
}

}  // namespace sakia
