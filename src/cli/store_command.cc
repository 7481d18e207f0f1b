#include "cli/store_command.h"

#include "base/json_writer.h"
#include "cli/compact.h"
#include "cli/explain.h"
#include "cli/status.h"
#include "cli/stop_signal.h"

namespace sakia {
namespace {

Status Execute(Store& store, const ServiceConfig& config, std::string_view command,
               const std::stop_token& stop, const Listener& tell, const OwnStatus& own_status = nullptr) {
  SAKIA_ASSIGN(const Json json, Json::Parse(command));
  if (const Json* arguments = json.Find("compact"))
    return RunCompact(store, config.compaction, *arguments, stop, tell);
  if (const Json* arguments = json.Find("explain")) return RunExplain(store, config, *arguments, tell);
  if (json.Find("status")) {
    SAKIA_ASSIGN(const JsonText status,
                 own_status ? Result<JsonText>(own_status()) : Glance(store, config, stop));
    return TellStatus(status.text(), tell);
  }
  return Error(Code::kInvalid, "the server does not know this command. Use its own release.");
}

void Answer(Store& store, const ServiceConfig& config, const OwnStatus& own_status, ControlChannel& channel) {
  const Listener tell = [&](Say kind, const std::string& text) {
    channel.Send(static_cast<char>(kind) + JsonString(text));
  };
  const std::string command = channel.Receive().value_or("");
  // The command stops us by hanging up.
  std::stop_source stop;
  const std::jthread watcher([&] {
    while (channel.Receive()) {
    }
    stop.request_stop();
  });
  const Status status = Execute(store, config, command, stop.get_token(), tell, own_status);
  tell(status.ok() ? Say::kSuccess : Say::kFailure, std::string(status.message()));
  channel.EndReceiving();
}

Status Ask(ControlChannel& channel, const std::string& command, const std::stop_token& stop) {
  channel.Send(command);
  const std::stop_callback on_stop(stop, [&] { channel.EndSending(); });
  for (std::string line; !(line = channel.Receive().value_or("")).empty();) {
    const auto kind = static_cast<Say>(line[0]);
    SAKIA_ASSIGN(const Json text, Json::Parse(std::string_view(line).substr(1)));
    if (kind == Say::kSuccess) return {};
    if (kind == Say::kFailure) return {Code::kUnavailable, text.text};
    Print(kind, text.text);
  }
  return Error(Code::kUnavailable,
               "the server stopped meanwhile. Run the command again to go on from there.");
}

Status RunShared(const ServiceConfig& config, const std::string& command, const std::stop_token& stop) {
  SAKIA_ASSIGN(std::unique_ptr<Store> opened, config.storage.Open(/*set_up=*/false));
  // Left open until the process ends: it has nothing to flush, and MongoDB's driver is slow to close.
  static Store* const store = opened.release();
  return Execute(*store, config, command, stop, Print);
}

Status RunHereOrThere(const ServiceConfig& config, const std::string& command, const std::stop_token& stop) {
  // An owner that is starting or stopping has the folder, but no socket.
  constexpr int kTries = 100;
  for (int tries = 1;; ++tries) {
    if (const auto channel = ControlChannel::Connect(*config.storage.folder()))
      return Ask(*channel, command, stop);
    const auto store = config.storage.Open(/*set_up=*/false);
    if (store.ok()) {
      SAKIA_ASSIGN(const auto control, ServeCommands(config, **store));
      return Execute(**store, config, command, stop, Print);
    }
    if (store.status().code() != Code::kFenced || tries == kTries ||
        !SleepFor(std::chrono::milliseconds(100), stop))
      return store.status();
  }
}

}  // namespace

Status RunOnStore(const ServiceConfig& config, const std::string& command) {
  const std::stop_token stop = StopOnSignal();
  Status status = (config.storage.folder() != nullptr ? RunHereOrThere : RunShared)(config, command, stop);
  if (!stop.stop_requested()) return status;
  Tell(status.message());
  return {};
}

Result<std::unique_ptr<ControlServer>> ServeCommands(const ServiceConfig& config, Store& store,
                                                     OwnStatus own_status) {
  if (config.storage.folder() == nullptr) return nullptr;
  return ControlServer::Start(*config.storage.folder(),
                              [&, own_status = std::move(own_status)](ControlChannel& channel) {
                                Answer(store, config, own_status, channel);
                              });
}

}  // namespace sakia
