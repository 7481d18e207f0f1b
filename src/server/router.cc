#include "server/router.h"

#include <boost/url/grammar/ci_string.hpp>
#include <boost/url/parse.hpp>
#include <fmt/chrono.h>

#include <optional>

#include "base/log.h"
#include "server/request_body.h"

namespace sakia {
namespace {

constexpr std::string_view kPreflightHeaders =
    "Access-Control-Allow-Methods: GET,HEAD,POST\r\n"
    "Access-Control-Allow-Headers: Content-Type, Authorization, User-Agent, X-User-Agent\r\n"
    "Access-Control-Max-Age: 3600\r\n";

std::optional<Call::Route> FindRoute(std::string_view method, std::string_view path) {
  if (method == "POST" && path == "/sync/stream") return Call::Route::kStream;
  if (method == "POST" && path == "/sync/checkpoint-request") return Call::Route::kCheckpointRequest;
  if (method == "GET" && path == "/write-checkpoint2.json") return Call::Route::kWriteCheckpoint;
  if (method == "POST" && path == "/api/admin/v1/validate") return Call::Route::kValidate;
  if (method == "POST" && path == "/api/sync-rules/v1/deploy") return Call::Route::kDeploy;
  return std::nullopt;
}

bool IsProbe(std::string_view method, std::string_view path) {
  return (method == "GET" || method == "HEAD") &&
         (path == "/probes/startup" || path == "/probes/liveness" || path == "/probes/readiness");
}

Reply ProbeReply(Time now) {
  const int64_t milliseconds = now.time_since_epoch().count();
  return {200, fmt::format(R"({{"ready":true,"started":true,"touched_at":"{:%FT%T}.{:03}Z"}})",
                           fmt::gmtime(milliseconds / 1000), milliseconds % 1000)};
}

bool IsAdmin(Call::Route route) { return route == Call::Route::kValidate || route == Call::Route::kDeploy; }

bool HasType(const RequestHead& head, std::string_view type) {
  const std::string_view given = head.content_type;
  return boost::urls::grammar::ci_is_equal(given.substr(0, given.find_first_of("; ")), type);
}

bool MayBeJson(const RequestHead& head) { return HasType(head, "") || HasType(head, "application/json"); }

Reply NotJson() {
  return Reply::Of(ApiError::BadRequest("Send the body with `Content-Type: application/json`.", 415));
}

Reply Invalid(const Status& status) {
  return Reply::Of(ApiError::BadRequest(fmt::format("Invalid request: {}.", status.message())));
}

}  // namespace

Router::Router(TokenVerifier verifier, std::span<const std::string> admin_tokens, const Clock& clock)
    : verifier_(std::move(verifier)), clock_(clock) {
  for (const std::string& token : admin_tokens) {
    for (const char* scheme : {"Bearer ", "Token "}) admin_headers_.insert(SecureDigest(scheme + token));
  }
}

Router::Admission Router::AdmitAdmin(Call::Route route, const RequestHead& head) const {
  if (!admin_headers_.contains(SecureDigest(head.authorization))) {
    return Reply::Of({401, head.authorization.empty() ? "PSYNC_S2106" : "PSYNC_S2101",
                      "Send `Authorization: Bearer TOKEN`, with one of the service config's api.tokens."});
  }
  const bool is_yaml = HasType(head, "application/yaml");
  if (!is_yaml && !MayBeJson(head)) return NotJson();
  return Call{.route = route, .body_is_yaml = is_yaml};
}

Router::Admission Router::Admit(const RequestHead& head) {
  if (head.method == "OPTIONS") return Reply{204, "", kPreflightHeaders};
  const std::string_view path = std::string_view(head.target).substr(0, head.target.find('?'));
  if (IsProbe(head.method, path)) return ProbeReply(clock_.Now());
  const std::optional<Call::Route> route = FindRoute(head.method, path);
  if (!route) return Reply::Of({404, "PSYNC_S2002", "No route has this method and path."});

  if (IsAdmin(*route)) return AdmitAdmin(*route, head);

  OrApiError<Token> token = verifier_.Verify(head.authorization, clock_.Now());
  if (const auto* refusal = std::get_if<ApiError>(&token)) {
    if (refusal_log_.Allow()) LogInfo("refused a token: [{}] {}", refusal->code, refusal->description);
    return Reply::Of(*refusal);
  }
  Call call{*route, std::get<Token>(std::move(token))};
  LogDebug("{} for user {} from {}", path, call.token.user_id, head.user_agent);

  if (*route == Call::Route::kWriteCheckpoint) {
    const auto url = boost::urls::parse_origin_form(head.target);
    if (!url) return Reply::Of(ApiError::BadRequest("The query is malformed. Percent-encode `client_id`."));
    const boost::urls::params_view query = url->params();
    if (const auto found = query.find("client_id"); found != query.end()) call.client_id = (*found).value;
  } else if (!MayBeJson(head)) {
    return NotJson();
  }
  return call;
}

Router::Action Router::Interpret(Call call, std::string_view body) {
  if (IsAdmin(call.route)) {
    const bool deploys = call.route == Call::Route::kDeploy;
    Result<std::string> config =
        call.body_is_yaml ? std::string(body) : ParseTextField(body, deploys ? "content" : "sync_rules");
    if (!config.ok()) return Invalid(config.status());
    return AdminRequest{deploys, *std::move(config)};
  }
  if (call.route == Call::Route::kWriteCheckpoint) {
    return WriteCheckpointRequest{ClientId::Of(call.token.user_id, call.client_id)};
  }
  if (call.route == Call::Route::kCheckpointRequest) {
    const Result<CheckpointRequest> request = ParseCheckpointRequest(body);
    if (!request.ok()) return Invalid(request.status());
    return WriteCheckpointRequest{ClientId::Of(call.token.user_id, request->client_id), request->number};
  }
  Result<SyncRequest> request = ParseSyncRequest(body);
  if (!request.ok()) return Invalid(request.status());
  request->rules.user_id = std::move(call.token.user_id);
  request->rules.claims = std::move(call.token.claims);
  return StreamJob{*std::move(request), call.token.expires};
}

Reply Router::Answer(const WriteCheckpointRequest& request, const Result<uint64_t>& number) {
  if (number.status().code() == Code::kLimit) {
    return Reply::Of({429, "PSYNC_S2304", "Too many write checkpoints are waiting. Try again shortly."});
  }
  if (!number.ok()) return Reply::Of(ApiError::Internal("create a write checkpoint", number.status()));
  return {200, fmt::format(R"({{"data":{{"{}":"{}"}}}})",
                           request.at_least ? "checkpoint_request_id" : "write_checkpoint", *number)};
}

}  // namespace sakia
