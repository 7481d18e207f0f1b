#include "cli/client.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <span>
#include <thread>

#include "base/json_writer.h"
#include "cli/http_client.h"
#include "cli/replica.h"
#include "cli/terminal.h"

namespace sakia {
namespace {

using namespace std::chrono_literals;
using SteadyClock = std::chrono::steady_clock;

std::string_view StreamName(std::string_view subscription) {
  return subscription.substr(0, subscription.find('='));
}

// kUnavailable if waiting may help.
Status Refusal(int status, const Json* error) {
  const std::string_view code = error ? error->TextOf("code") : "";
  const bool passing = status == 429 || (status >= 500 && code != "PSYNC_S2305");
  return {passing ? Code::kUnavailable : Code::kInvalid,
          error ? fmt::format("[{}] {}", code, error->TextOf("description"))
                : fmt::format("the server answered with HTTP status {}", status)};
}

class Client {
 public:
  Client(const ClientOptions& options, const ServerOptions& server, std::string fixed_fields)
      : options_(options), server_(server), fixed_fields_(std::move(fixed_fields)) {}

  Status Run() {
    std::string told;
    for (;;) {
      Status status = Connect();
      if (done_) return {};
      if (status.code() != Code::kUnavailable) return status;
      const SteadyClock::duration waited = SteadyClock::now() - last_progress_;
      if (waited >= options_.timeout) {
        return status.WithContext(fmt::format("gave up after {} s (--timeout)", options_.timeout.count()));
      }
      if (std::exchange(progressed_, false) || told != status.message()) {
        told = status.message();
        Tell(fmt::format("waiting for the server: {}", told));
      }
      std::this_thread::sleep_for(std::clamp<SteadyClock::duration>(waited / 10, 50ms, 1s));
    }
  }

 private:
  // Always ends in an error; kUnavailable means try again.
  Status Connect() {
    HttpRequest post{
        .url = options_.url.empty() ? LocalUrl(server_.host, server_.port) : options_.url,
        .token = options_.token,
        .json = RequestBody(),
        .direct = options_.url.empty(),
        .reply_timeout = std::max<Duration>(
            1s, options_.timeout - std::chrono::floor<Duration>(SteadyClock::now() - last_progress_)),
        .silence_timeout = 60s};
    post.url.erase(post.url.find_last_not_of('/') + 1).append("/sync/stream");
    if (post.token.empty()) {
      SAKIA_ASSIGN(post.token, MakeToken(server_.auth, options_.identity));
    }
    const Result<HttpReply> outcome =
        FetchLines(post, [this](std::string_view line) { return OnLine(line); });
    if (progressed_) last_progress_ = SteadyClock::now();
    SAKIA_TRY(outcome.status());
    if (outcome->status == 200) return Error(Code::kUnavailable, "the stream ended");
    const Result<Json> body = Json::Parse(outcome->body);
    return Refusal(outcome->status, body.ok() ? body->Find("error") : nullptr);
  }

  std::string RequestBody() const {
    std::vector<std::string> buckets;
    for (const auto& [name, position] : replica_.Positions()) {
      buckets.push_back(fmt::format(R"({{"name":{},"after":"{}"}})", JsonString(name), position));
    }
    return fmt::format(R"({{{},"buckets":[{}]}})", fixed_fields_, fmt::join(buckets, ","));
  }

  Status OnLine(std::string_view text) {
    const Result<Json> line = Json::Parse(text);
    if (!line.ok()) return Error(Code::kInvalid, "the server sent a line that is not JSON. Check the URL");
    if (const Json* error = line->Find("error")) return Refusal(500, error);
    if (const Json* checkpoint = line->Find("checkpoint")) TellStreamProblems(*checkpoint);
    if (line->TextOf("token_expires_in") == "0" && !options_.token.empty()) {
      return Error(Code::kInvalid, "the token has expired");
    }
    SAKIA_ASSIGN(const std::optional<std::vector<Replica::Change>> changes, replica_.Apply(*line));
    progressed_ = progressed_ || changes || line->Find("data") != nullptr;
    if (!changes) return {};

    for (const Replica::Change& change : *changes) {
      const std::string_view data = change.data ? std::string_view(*change.data) : "null";
      std::puts(Printable(fmt::format("{} {} {}", change.table, change.id, data)).c_str());
    }
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      return Error(Code::kInvalid, "cannot write the rows");
    done_ = !options_.follow;
    return done_ ? Error(Code::kCancelled, "done") : Status();
  }

  void TellStreamProblems(const Json& checkpoint) const {
    const std::span<const Json> streams = checkpoint.ItemsOf("streams");
    for (const Json& stream : streams) {
      for (const Json& error : stream.ItemsOf("errors")) {
        Tell(fmt::format("stream {}: {}", stream.TextOf("name"), error.TextOf("message")));
      }
    }
    for (const std::string& subscription : options_.subscriptions) {
      const std::string_view name = StreamName(subscription);
      if (std::ranges::none_of(streams, [&](const Json& stream) { return stream.TextOf("name") == name; })) {
        Tell(fmt::format("the sync config has no stream called {}", name));
      }
    }
  }

  const ClientOptions& options_;
  const ServerOptions& server_;
  std::string fixed_fields_;
  Replica replica_;
  SteadyClock::time_point last_progress_ = SteadyClock::now();
  bool progressed_ = false;  // On the latest connection.
  bool done_ = false;
};

}  // namespace

Result<std::string> RequestFields(const ClientOptions& options) {
  SAKIA_ASSIGN(const Json parameters, ParseObjectFlag("--parameters", options.parameters));
  std::vector<std::string> subscriptions;
  for (const std::string& subscription : options.subscriptions) {
    const std::string_view name = StreamName(subscription);
    const std::string text = name == subscription ? "{}" : subscription.substr(name.size() + 1);
    SAKIA_ASSIGN(const Json values, ParseObjectFlag("--subscribe NAME=", text));
    subscriptions.push_back(fmt::format(R"({{"stream":{},"parameters":{},"override_priority":null}})",
                                        JsonString(name), values.Dump()));
  }
  return fmt::format(
      R"("raw_data":true,"parameters":{},"streams":{{"include_defaults":{},"subscriptions":[{}]}})",
      parameters.Dump(), !options.skip_defaults, fmt::join(subscriptions, ","));
}

Status RunClient(const ClientOptions& options, const ServerOptions& server) {
  SAKIA_ASSIGN(std::string fixed_fields, RequestFields(options));
  return Client(options, server, std::move(fixed_fields)).Run();
}

}  // namespace sakia
