#include "admin/monitor.h"

#include <algorithm>

#include "base/human.h"
#include "base/metrics.h"

namespace sakia {
namespace {

using namespace std::chrono_literals;

constexpr size_t kHistorySamples = 30min / Monitor::kInterval;
constexpr uint64_t kLooksPerBacklog = 5;
constexpr uint64_t kLooksPerMeasurement = 30;
constexpr size_t kMostHeads = 4096;

// The one that serves or, before any does, the one that is to.
const StreamHealth* Foremost(std::span<const StreamHealth> streams) {
  const StreamHealth* foremost = nullptr;
  for (const StreamHealth& stream : streams) {
    if (foremost == nullptr || stream.record.active || !foremost->record.active) foremost = &stream;
  }
  return foremost;
}

// A job that only starts again has made none.
bool HasProgressed(const StreamHealth& stream, std::span<const StreamHealth> earlier) {
  const auto old =
      std::ranges::find(earlier, stream.record.id, [](const auto& one) { return one.record.id; });
  if (old == earlier.end()) return true;
  return stream.record.resume != old->record.resume || stream.tables != old->tables ||
         (stream.standing && old->standing && stream.standing != old->standing);
}

}  // namespace

Monitor::Monitor(Store& store, SourceConsole& source, const Standings& standings, const Options& options,
                 const Clock& clock)
    : store_(store),
      source_(source),
      standings_(standings),
      options_(options),
      clock_(clock),
      patience_(std::max<Duration>(options.heartbeat_interval, 10s)),
      store_heard_at_(clock.Now()),
      source_heard_at_(store_heard_at_),
      moved_at_(store_heard_at_) {}

void Monitor::Look(const std::stop_token& stop) {
  Result<std::vector<StreamHealth>> streams = ReadStreams();
  std::unique_lock lock(mutex_);
  health_.store = streams.status();
  if (streams.ok()) NoteStreams(*std::move(streams), clock_.Now());
  std::vector<std::string> logs;
  logs.reserve(health_.streams.size());
  for (const StreamHealth& stream : health_.streams) logs.push_back(stream.record.log_name);
  const bool store_answers = health_.store.ok();
  lock.unlock();

  const Result<LogSurvey> survey = source_.SurveyLogs(logs, stop);
  if (stop.stop_requested()) return;
  if (store_answers && options_.measures_storage && looks_ % kLooksPerMeasurement == 0) MeasureStorage();
  const bool counts = store_answers && looks_++ % kLooksPerBacklog == 0;
  const Result<Backlog> backlog = counts ? ReadBacklog() : Backlog();

  lock.lock();
  const Time now = clock_.Now();
  health_.source = survey.status();
  if (survey.ok()) NoteLogs(*survey, now);
  if (counts && backlog.ok()) health_.backlog = *backlog;
  MeasureLag(now);
  Record(now);
}

Result<std::vector<StreamHealth>> Monitor::ReadStreams() {
  const std::map<StreamId, Standing> standings = standings_.All();
  SAKIA_ASSIGN(const auto snapshot, store_.Read());
  SAKIA_ASSIGN(std::vector<StreamRecord> records, snapshot->Streams());
  std::vector<StreamHealth> streams;
  for (StreamRecord& record : records) {
    if (record.retired) continue;
    StreamHealth& stream = streams.emplace_back(StreamHealth{std::move(record)});
    SAKIA_ASSIGN(stream.tables, snapshot->Tables(stream.record.id));
    if (const auto found = standings.find(stream.record.id); found != standings.end())
      stream.standing = found->second;
  }
  return streams;
}

Result<Backlog> Monitor::ReadBacklog() {
  SAKIA_ASSIGN(const Time now, store_.Now());
  SAKIA_ASSIGN(const auto snapshot, store_.Read());
  SAKIA_ASSIGN(const std::vector<QueuedBucket> queue, snapshot->Queue({}, Backlog::kMostCounted));
  const auto first_waiting = std::ranges::upper_bound(queue, now, {}, &QueuedBucket::next_check);
  return Backlog{queue.size(), static_cast<size_t>(first_waiting - queue.begin())};
}

void Monitor::MeasureStorage() {
  const Result<StoreSizes> sizes = store_.Sizes();
  if (!sizes.ok()) return;  // The last figures stand.
  SetGauge(Gauge::kOperationBytes, static_cast<double>(sizes->buckets));
  SetGauge(Gauge::kParameterBytes, static_cast<double>(sizes->parameters));
  SetGauge(Gauge::kRowBytes, static_cast<double>(sizes->rows));
}

void Monitor::NoteStreams(std::vector<StreamHealth> streams, Time now) {
  store_heard_at_ = now;
  for (StreamHealth& stream : streams) {
    if (HasProgressed(stream, health_.streams)) moved_at_ = now;
    for (const StreamHealth& old : health_.streams) {
      if (old.record.id == stream.record.id) stream.log = old.log;
    }
  }
  const StreamHealth* before = Foremost(health_.streams);
  if (const StreamHealth* stream = Foremost(streams); stream != nullptr && stream->record.active) {
    const Checkpoint& stored = stream->record.checkpoint;
    // Another stream may be of another database, whose positions say nothing of the old ones.
    if (before == nullptr || before->record.id != stream->record.id) {
      followed_ = {};
      heads_.clear();
    }
    if (before == nullptr || before->record.checkpoint.op != stored.op) health_.checkpoint_at = now;
    const Position followed =
        std::max(stored.position, stream->standing ? stream->standing->followed : Position());
    if (followed > followed_) health_.keepalive_at = now;
    followed_ = std::max(followed_, followed);
  }
  health_.streams = std::move(streams);
}

void Monitor::NoteLogs(const LogSurvey& survey, Time now) {
  source_heard_at_ = now;
  for (StreamHealth& stream : health_.streams) {
    const auto log = std::ranges::find(survey.logs, stream.record.log_name, &LogHealth::name);
    stream.log = log == survey.logs.end() ? std::nullopt : std::optional(*log);
  }
  if (heads_.size() == kMostHeads)
    std::erase_if(heads_, [i = 0](const auto&) mutable { return i++ % 2 == 1; });
  if (heads_.empty() || heads_.back().second != survey.head) heads_.emplace_back(now, survey.head);
  if (!health_.store.ok()) return;  // Then it is not known which logs are ours.
  std::vector<Alert> alerts;
  alerts.reserve(survey.warnings.size());
  for (const std::string& warning : survey.warnings) alerts.push_back({LogLevel::kWarning, warning});
  log_alerts_.Set(std::move(alerts));
}

void Monitor::MeasureLag(Time now) {
  while (!heads_.empty() && heads_.front().second <= followed_) heads_.pop_front();
  Duration lag = heads_.empty() ? Duration::zero() : now - heads_.front().first;
  // Another process's job stores its place only at each heartbeat, while just other tables change.
  const StreamHealth* stream = Foremost(health_.streams);
  if (stream != nullptr && stream->record.active && !stream->standing) lag -= options_.heartbeat_interval;
  health_.lag = std::max(lag, now - source_heard_at_);
}

void Monitor::Record(Time now) {
  uint64_t retained = 0;
  size_t to_copy = 0;
  double fraction = 1;
  for (const StreamHealth& stream : health_.streams) {
    if (stream.log) retained = std::max(retained, stream.log->retained_bytes);
    const size_t waiting = stream.tables.size() - stream.tables_copied();
    to_copy += waiting;
    if (stream.standing && stream.standing->copy) {
      fraction = std::min(fraction, stream.standing->copy->fraction_done);
    } else if (waiting > 0) {
      fraction =
          std::min(fraction, 1 - (static_cast<double>(waiting) / static_cast<double>(stream.tables.size())));
    }
  }
  SetGauge(Gauge::kRetainedLogBytes, static_cast<double>(retained));
  SetGauge(Gauge::kTablesToBackfill, static_cast<double>(to_copy));
  SetGauge(Gauge::kBackfillFraction, fraction);
  SetGauge(Gauge::kLagSeconds, Seconds(health_.lag));
  SetGauge(Gauge::kCompactionBacklog, static_cast<double>(health_.backlog.due));

  if (health_.history.size() == kHistorySamples) health_.history.pop_front();
  health_.history.push_back({now, Seconds(health_.lag), ValueOf(Counter::kRowsReplicated),
                             ValueOf(Counter::kOperationsSynced), ValueOf(Gauge::kConnections),
                             static_cast<double>(health_.backlog.due)});
}

void Monitor::UpdateGauges() const {
  SetGauge(Gauge::kStuck, WhyStuck() ? 1 : 0);
  SetGauge(Gauge::kAlerts, static_cast<double>(Problems().size()));
  const std::scoped_lock lock(mutex_);
  const Time now = clock_.Now();
  SetGauge(Gauge::kSourceSilenceSeconds, Seconds(now - source_heard_at_));
  SetGauge(Gauge::kCheckpointAgeSeconds, Seconds(now - health_.keepalive_at.value_or(now)));
}

Health Monitor::health() const {
  const std::scoped_lock lock(mutex_);
  return health_;
}

std::optional<std::string> Monitor::WhyStuck() const {
  const std::scoped_lock lock(mutex_);
  const Time now = clock_.Now();
  const auto since = [&](Time then) { return HumanTime(Seconds(now - then)); };
  // A look that is held up by one of the two leaves the other unheard as well.
  const bool store_is_silent = now - store_heard_at_ > patience_ && store_heard_at_ <= source_heard_at_;
  if (store_is_silent) return fmt::format("The storage has not answered for {}.", since(store_heard_at_));
  if (now - source_heard_at_ > patience_)
    return fmt::format("The source has not answered for {}.", since(source_heard_at_));
  if (now - moved_at_ <= patience_) return std::nullopt;
  if (health_.streams.empty()) return "No sync config has been deployed.";
  if (health_.lag <= patience_) return std::nullopt;
  return fmt::format("Replication is behind, and has not moved for {}.", since(moved_at_));
}

std::vector<Alert> Monitor::Problems() const {
  std::vector<Alert> problems = Alerts::All();
  const std::optional<std::string> stuck = WhyStuck();
  const std::scoped_lock lock(mutex_);
  for (const auto& [status, since] :
       {std::pair(health_.store, store_heard_at_), {health_.source, source_heard_at_}}) {
    const auto tells_it = [&](const Alert& alert) { return alert.message.ends_with(status.message()); };
    if (!status.ok() && std::ranges::none_of(problems, tells_it))
      problems.insert(problems.begin(), {LogLevel::kError, std::string(status.message()), since});
  }
  if (stuck) {
    problems.insert(
        problems.begin(),
        {LogLevel::kError, *stuck + " The log of the process that replicates has any cause not shown here.",
         moved_at_});
  }
  return problems;
}

}  // namespace sakia
