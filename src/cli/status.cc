#include "cli/status.h"

#include "admin/status_report.h"
#include "base/human.h"
#include "cli/http_client.h"
#include "cli/store_command.h"

namespace sakia {
namespace {

double NumberIn(const Json& object, std::string_view name) {
  const Json* member = object.Find(name);
  return member ? member->AsReal() : 0;
}

std::string SizeIn(const Json& object, std::string_view name) {
  return HumanSize(static_cast<uint64_t>(NumberIn(object, name)));
}

std::vector<std::string> Describe(const Json& stream) {
  const bool serving = stream.IsTrue("serving");
  std::string role = serving ? "serving" : "retiring";
  if (stream.IsTrue("deploying")) role = serving ? "serving and deploying" : "deploying";
  std::vector<std::string> lines = {fmt::format("{}{}{}, {} of {} tables copied", role, serving ? " at " : "",
                                                stream.TextOf("position"), stream.TextOf("tables_copied"),
                                                stream.TextOf("tables"))};
  if (const Json* copy = stream.Find("copy")) {
    lines.push_back(fmt::format("copying {}: {} rows so far, {:.0f}% done", copy->TextOf("table"),
                                copy->TextOf("rows"), 100 * NumberIn(*copy, "fraction_done")));
    if (copy->Find("seconds_left"))
      lines.back() += fmt::format(", about {} left", HumanTime(NumberIn(*copy, "seconds_left")));
  }
  if (stream.Find("retained_bytes")) {
    lines.push_back(
        fmt::format("slot {} retains {}", stream.TextOf("slot_name"), SizeIn(stream, "retained_bytes")));
    if (stream.Find("spare_bytes"))
      lines.back() += fmt::format(", with {} to spare", SizeIn(stream, "spare_bytes"));
  }
  return lines;
}

Result<std::string> AskServer(const ServerOptions& server, const std::string& url) {
  if (server.admin_tokens.empty())
    return Error(Code::kUnavailable, "the config has no api.tokens to ask it with");
  std::string route = url.empty() ? LocalUrl(server.host, server.port) : url;
  route.erase(route.find_last_not_of('/') + 1).append("/api/sakia/v1/status");
  SAKIA_ASSIGN(const HttpReply reply, Fetch({.url = route,
                                             .token = server.admin_tokens.front(),
                                             .direct = url.empty(),
                                             .reply_timeout = std::chrono::seconds(10)}));
  const Result<Json> body = Json::Parse(reply.body);
  if (body.ok() && body->Find("data")) return body->Find("data")->Dump();
  return Error(Code::kUnavailable,
               "its reply has HTTP status {}. Check the address, and that its api.tokens are these",
               reply.status);
}

}  // namespace

Status RunStatus(const ServiceConfig& config, const std::string& url) {
  // The embedded store's owner needs no token.
  if (!url.empty() || config.storage.folder() == nullptr) {
    const Result<std::string> json = AskServer(config.server, url);
    if (json.ok()) return TellStatus(*json, Print);
    Status failure = json.status().WithContext("cannot ask the server");
    if (!url.empty()) return failure;
    Tell(failure.message());
  }
  return RunOnStore(config, R"({"status":{}})");
}

Result<JsonText> Glance(Store& store, const ServiceConfig& config, const std::stop_token& stop) {
  SAKIA_ASSIGN(const auto console, config.source.OpenConsole());
  const Standings none;
  Monitor monitor(store, *console, none, {config.heartbeat_interval}, SystemClock());
  ConfigureLog(LogLevel::kError, LogFormat::kText);  // Its warnings are in the result.
  monitor.Look(stop);
  return StatusJson(monitor, *console, config.storage.Describe(), /*in_server=*/false);
}

Status TellStatus(std::string_view json, const Listener& tell) {
  SAKIA_ASSIGN(const Json status, Json::Parse(json));
  const auto say = [&](std::string_view label, std::string_view text) {
    tell(Say::kResult, fmt::format("{:<11}{}", label, text));
  };
  say("state",
      status.Find("state") ? status.TextOf("state") : "no server answered, so this is what is stored");
  say("source", status.TextOf("source"));
  say("storage", status.TextOf("storage"));
  if (status.Find("state")) {
    say("lag", HumanTime(NumberIn(status, "lag_seconds")));
    say("clients", status.TextOf("clients"));
  }
  for (const Json& stream : status.ItemsOf("streams")) {
    std::string label = fmt::format("stream {}", stream.TextOf("id"));
    for (const std::string& line : Describe(stream)) say(std::exchange(label, ""), line);
  }
  if (const Json* backlog = status.Find("backlog")) {
    say("backlog", fmt::format("{} due for compaction, of {}{} queued buckets", backlog->TextOf("due"),
                               backlog->TextOf("queued"), backlog->IsTrue("more") ? " or more" : ""));
  }
  for (const Json& problem : status.ItemsOf("problems"))
    say(problem.TextOf("level") == "fatal" ? "error" : "warning", problem.TextOf("message"));
  return status.TextOf("state") == "stuck" ? Error(Code::kUnavailable, "sync is stuck") : Status();
}

}  // namespace sakia
