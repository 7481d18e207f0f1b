#include "cli/compact.h"

#include "base/json_writer.h"
#include "cli/stop_signal.h"
#include "compact/compactor.h"
#include "store/powersync/powersync_store.h"

namespace sakia {
namespace {

CompactOptions Decode(const Json& arguments) {
  CompactOptions options{{arguments.IsTrue("parameter_indexes"), arguments.IsTrue("bucket_data")},
                         arguments.IsTrue("continuous")};
  for (const Json& name : arguments.ItemsOf("buckets")) options.request.buckets.push_back(name.text);
  return options;
}

Compactor::Mode ModeOf(const CompactOptions& options) {
  return options.continuous ? Compactor::Mode::kContinuous : Compactor::Mode::kOnce;
}

Status Watch(Compactor& compactor, const CompactionRequest& request, const std::stop_token& stop,
             const Listener& tell) {
  std::vector<std::string> shown = CompactionReport().Describe(request);
  std::optional<Status> outcome;
  while (!(outcome = compactor.Wait(std::chrono::seconds(2), stop)) && !stop.stop_requested()) {
    const std::vector<std::string> lines = compactor.report().Describe(request);
    for (const std::string& line : lines) {
      if (std::ranges::find(shown, line) == shown.end()) tell(Say::kProgress, line + " so far");
    }
    shown = lines;
  }
  compactor.Stop();
  for (const std::string& line : compactor.report().Describe(request)) tell(Say::kResult, line);
  return outcome.value_or(Error(Code::kCancelled, "compaction was stopped. The next run goes on from here."));
}

}  // namespace

std::vector<std::string> SplitBucketNames(std::string_view list) {
  std::vector<std::string> names;
  size_t start = 0;
  for (size_t comma = list.find(','); comma != std::string_view::npos; comma = list.find(',', comma + 1)) {
    const std::string_view name = list.substr(start, comma - start);
    const size_t key = name.find('[');
    if (key != std::string_view::npos && !Json::Parse(name.substr(key)).ok()) continue;
    names.emplace_back(name);
    start = comma + 1;
  }
  names.emplace_back(list.substr(start));
  return names;
}

Result<std::string> EncodeCompact(const CompactOptions& options) {
  if (!options.request.parameter_indexes && !options.request.bucket_data) {
    return Error(Code::kInvalid,
                 "both kinds of compaction are turned off. Leave out one of the --no- flags.");
  }
  std::string buckets;
  for (const std::string& name : options.request.buckets)
    buckets += (buckets.empty() ? "" : ",") + JsonString(name);
  return fmt::format(
      R"({{"compact":{{"parameter_indexes":{},"bucket_data":{},"continuous":{},"buckets":[{}]}}}})",
      options.request.parameter_indexes, options.request.bucket_data, options.continuous, buckets);
}

Status RunCompact(Store& store, const CompactionSettings& settings, const Json& arguments,
                  const std::stop_token& stop, const Listener& tell) {
  const CompactOptions options = Decode(arguments);
  Compactor compactor(store, settings, options.request, ModeOf(options), SystemClock());
  return Watch(compactor, options.request, stop, tell);
}

Status CompactPowerSyncStorage(const ServiceConfig& config, const CompactOptions& options) {
  const auto* address = std::get_if<MongoOptions>(&config.storage.place);
  if (address == nullptr) {
    return Error(Code::kMisconfigured,
                 "--powersync-storage works only on `storage.type: mongodb`. Give the config file that the "
                 "PowerSync Service runs with.");
  }
  const std::stop_token stop = StopOnSignal();
  SAKIA_ASSIGN(const auto store, OpenPowerSyncStore(*address, options.dry_run));
  // A continuous run would otherwise keep trying what needs an operator.
  if (const Status first = store->Latest().status(); first.code() == Code::kMisconfigured) return first;
  if (options.dry_run) Tell("this is a dry run, which writes nothing. A real one would say:");
  Compactor compactor(*store, config.compaction, ModeOf(options), SystemClock());
  Status status = Watch(compactor, {.bucket_data = false}, stop, Print);
  if (!stop.stop_requested()) return status;
  Tell(status.message());
  return {};
}

}  // namespace sakia
