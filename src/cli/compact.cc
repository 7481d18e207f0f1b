#include "cli/compact.h"

#include "base/json_writer.h"
#include "compact/compactor.h"

namespace sakia {
namespace {

CompactOptions Decode(const Json& arguments) {
  CompactOptions options{{arguments.IsTrue("parameter_indexes"), arguments.IsTrue("bucket_data")},
                         arguments.IsTrue("continuous")};
  for (const Json& name : arguments.ItemsOf("buckets")) options.request.buckets.push_back(name.text);
  return options;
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
  const auto [request, continuous] = Decode(arguments);
  const auto mode = continuous ? Compactor::Mode::kContinuous : Compactor::Mode::kOnce;
  Compactor compactor(store, settings, request, mode, SystemClock());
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

}  // namespace sakia
