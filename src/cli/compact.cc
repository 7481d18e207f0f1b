#include "cli/compact.h"

#include "base/json.h"
#include "base/json_writer.h"
#include "cli/stop_signal.h"
#include "cli/terminal.h"
#include "compact/compactor.h"

namespace sakia {
namespace {

using namespace std::chrono_literals;

enum class Say : char { kProgress = 'p', kResult = 'r', kFailure = 'f', kSuccess = 's' };
using Listener = std::function<void(Say, const std::string&)>;

// Returns kCancelled if `stop` cut it short.
Status Compact(Store& store, const CompactionSettings& settings, const CompactOptions& options,
               const std::stop_token& stop, const Listener& tell) {
  const auto mode = options.continuous ? Compactor::Mode::kContinuous : Compactor::Mode::kOnce;
  Compactor compactor(store, settings, options.request, mode, SystemClock());
  std::vector<std::string> shown = CompactionReport().Describe(options.request);
  std::optional<Status> outcome;
  while (!(outcome = compactor.Wait(2s, stop)) && !stop.stop_requested()) {
    const std::vector<std::string> lines = compactor.report().Describe(options.request);
    for (const std::string& line : lines) {
      if (std::ranges::find(shown, line) == shown.end()) tell(Say::kProgress, line + " so far");
    }
    shown = lines;
  }
  compactor.Stop();
  for (const std::string& line : compactor.report().Describe(options.request)) tell(Say::kResult, line);
  return outcome.value_or(Error(Code::kCancelled, "compaction was stopped. The next run goes on from here."));
}

std::string EncodeOptions(const CompactOptions& options) {
  std::string buckets;
  for (const std::string& name : options.request.buckets)
    buckets += (buckets.empty() ? "" : ",") + JsonString(name);
  return fmt::format(
      R"({{"compact":{{"parameter_indexes":{},"bucket_data":{},"continuous":{},"buckets":[{}]}}}})",
      options.request.parameter_indexes, options.request.bucket_data, options.continuous, buckets);
}

Result<CompactOptions> DecodeOptions(std::string_view line) {
  SAKIA_ASSIGN(const Json json, Json::Parse(line));
  const Json* command = json.Find("compact");
  if (command == nullptr)
    return Error(Code::kInvalid, "the server does not know this command. Use its own release.");
  const auto is_set = [&](std::string_view flag) {
    const Json* value = command->Find(flag);
    return value != nullptr && value->kind == Json::Kind::kTrue;
  };
  CompactOptions options{{is_set("parameter_indexes"), is_set("bucket_data")}, is_set("continuous")};
  if (const Json* buckets = command->Find("buckets")) {
    for (const Json& name : buckets->children) options.request.buckets.push_back(name.text);
  }
  return options;
}

void Answer(Store& store, const CompactionSettings& settings, ControlChannel& channel) {
  const Listener tell = [&](Say kind, const std::string& text) {
    channel.Send(static_cast<char>(kind) + JsonString(text));
  };
  const Result<CompactOptions> options = DecodeOptions(channel.Receive().value_or(""));
  if (!options.ok()) return tell(Say::kFailure, std::string(options.status().message()));

  // The command stops us by hanging up.
  std::stop_source stop;
  const std::jthread watcher([&] {
    while (channel.Receive()) {
    }
    stop.request_stop();
  });
  const Status status = Compact(store, settings, *options, stop.get_token(), tell);
  tell(status.ok() ? Say::kSuccess : Say::kFailure, std::string(status.message()));
  channel.EndReceiving();
}

Status Ask(ControlChannel& channel, const CompactOptions& options, const std::stop_token& stop,
           const Listener& tell) {
  channel.Send(EncodeOptions(options));
  const std::stop_callback on_stop(stop, [&] { channel.EndSending(); });
  for (std::string line; !(line = channel.Receive().value_or("")).empty();) {
    const auto kind = static_cast<Say>(line[0]);
    SAKIA_ASSIGN(const Json text, Json::Parse(std::string_view(line).substr(1)));
    if (kind == Say::kSuccess) return {};
    if (kind == Say::kFailure) return {Code::kUnavailable, text.text};
    tell(kind, text.text);
  }
  return Error(Code::kUnavailable,
               "the server stopped during compaction. Run the command again to go on from there.");
}

void Print(Say kind, const std::string& text) {
  if (kind == Say::kResult) {
    fmt::print("{}\n", text);
  } else {
    Tell(text);
  }
}

Status CompactShared(const ServiceConfig& config, const CompactOptions& options,
                     const std::stop_token& stop) {
  SAKIA_ASSIGN(std::unique_ptr<Store> opened, config.storage.Open(/*set_up=*/false));
  // Left open until the process ends. It has nothing to flush, and MongoDB's driver takes half a second to
  // close.
  static Store* const store = opened.release();
  return Compact(*store, config.compaction, options, stop, Print);
}

Status CompactHereOrThere(const ServiceConfig& config, const CompactOptions& options,
                          const std::stop_token& stop) {
  // An owner that is starting or stopping has the folder, but no socket.
  constexpr int kTries = 100;
  for (int tries = 1;; ++tries) {
    if (const auto channel = ControlChannel::Connect(*config.storage.folder()))
      return Ask(*channel, options, stop, Print);
    const auto store = config.storage.Open(/*set_up=*/false);
    if (store.ok()) {
      SAKIA_ASSIGN(const auto control, ServeCompaction(config, **store));
      return Compact(**store, config.compaction, options, stop, Print);
    }
    if (store.status().code() != Code::kFenced || tries == kTries || !SleepFor(100ms, stop))
      return store.status();
  }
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

Status RunCompact(const ServiceConfig& config, const CompactOptions& options) {
  if (!options.request.parameter_indexes && !options.request.bucket_data) {
    return Error(Code::kInvalid,
                 "both kinds of compaction are turned off. Leave out one of the --no- flags.");
  }
  const std::stop_token stop = StopOnSignal();
  Status status =
      (config.storage.folder() != nullptr ? CompactHereOrThere : CompactShared)(config, options, stop);
  if (!stop.stop_requested()) return status;
  Tell(status.message());
  return {};
}

Result<std::unique_ptr<ControlServer>> ServeCompaction(const ServiceConfig& config, Store& store) {
  if (config.storage.folder() == nullptr) return nullptr;
  return ControlServer::Start(*config.storage.folder(),
                              [&](ControlChannel& channel) { Answer(store, config.compaction, channel); });
}

}  // namespace sakia
