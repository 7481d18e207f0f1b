#include "server/router.h"

#include <boost/url/grammar/ci_string.hpp>
#include <boost/url/parse.hpp>

#include <optional>

#include "base/metrics.h"
#include "server/request_body.h"
#include "server/websocket.h"

namespace sakia {
namespace {

using Kind = Call::Kind;

constexpr std::string_view kPreflightHeaders =
    "Access-Control-Allow-Methods: GET,HEAD,POST\r\n"
    "Access-Control-Allow-Headers: Content-Type, Authorization, User-Agent, X-User-Agent\r\n"
    "Access-Control-Max-Age: 3600\r\n";

std::optional<Kind> FindClientRoute(std::string_view method, std::string_view path) {
  if (method == "POST" && path == "/sync/stream") return Kind::kStream;
  if (method == "POST" && path == "/sync/checkpoint-request") return Kind::kCheckpointRequest;
  if (method == "GET" && path == "/write-checkpoint2.json") return Kind::kWriteCheckpoint;
  if (method == "GET" && path == "/write-checkpoint.json") return Kind::kCheckpointWait;
  return std::nullopt;
}

bool HasType(const RequestHead& head, std::string_view type) {
  const std::string_view given = head.content_type;
  return boost::urls::grammar::ci_is_equal(given.substr(0, given.find_first_of("; ")), type);
}

bool IsYaml(const RequestHead& head) { return HasType(head, "application/yaml"); }
bool MayBeJson(const RequestHead& head) {
  return head.method == "GET" || HasType(head, "") || HasType(head, "application/json");
}

Reply NotJson() {
  return Reply::Of(ApiError::BadRequest("Send the body with `Content-Type: application/json`.", 415));
}

Result<std::string> ClientIdIn(std::string_view target) {
  const auto url = boost::urls::parse_origin_form(target);
  if (!url) return Error(Code::kInvalid, "the query is malformed. Percent-encode `client_id`");
  const boost::urls::params_view query = url->params();
  const auto found = query.find("client_id");
  return found == query.end() ? "" : (*found).value;
}

Result<Router::Action> InterpretClient(Call call, const RequestHead& head, std::string_view body) {
  const std::string& user = call.token.user_id;
  if (call.kind == Kind::kWriteCheckpoint) {
    SAKIA_ASSIGN(const std::string client, ClientIdIn(head.target));
    return WriteCheckpointRequest{ClientId::Of(user, client)};
  }
  if (call.kind == Kind::kCheckpointRequest) {
    SAKIA_ASSIGN(const CheckpointRequest request, ParseCheckpointRequest(body));
    return WriteCheckpointRequest{ClientId::Of(user, request.client_id), request.number};
  }
  // Under an id that is not UTF-8, so that no real client's number moves.
  if (call.kind == Kind::kCheckpointWait) return CheckpointWaitJob{ClientId::Of(user, "\xff")};

  SAKIA_ASSIGN(SyncRequest request, ParseSyncRequest(body));
  request.user_agent = head.user_agent;
  if (Preferred(head.accept, {kBsonStreamType, kJsonStreamType}, Tie::kByHeader) == kBsonStreamType)
    request.encoding = Encoding::kBson;
  return StreamJob{std::move(request), std::move(call.token),
                   Preferred(head.accept_encoding, {"zstd", "gzip", "identity"}, Tie::kByNames)};
}

}  // namespace

Router::Router(const Routes& routes, std::span<const std::string> admin_tokens) : routes_(routes) {
  for (const std::string& token : admin_tokens) {
    for (const char* scheme : {"Bearer ", "Token "}) admin_headers_.insert(SecureDigest(scheme + token));
  }
}

Router::Admission Router::AdmitAdmin(const AdminRoute& route, const RequestHead& head) const {
  if (!admin_headers_.contains(SecureDigest(head.authorization))) {
    Count(Counter::kTokenErrors);
    return Reply::Of({401, head.authorization.empty() ? "PSYNC_S2106" : "PSYNC_S2101",
                      "Send `Authorization: Bearer TOKEN`, with one of the service config's api.tokens."});
  }
  if (!IsYaml(head) && !MayBeJson(head)) return NotJson();
  return Call{Kind::kAdmin, &route};
}

Router::Admission Router::Admit(const RequestHead& head) const {
  if (head.websocket.wanted && routes_.sync) {
    if (const std::optional<ApiError> refusal = WebSocket::Refusal(head)) return Reply::Of(*refusal);
    return Call{Kind::kWebSocket};
  }
  if (head.method == "OPTIONS") return Reply{.status = 204, .extra_headers = kPreflightHeaders};
  const std::string_view path = std::string_view(head.target).substr(0, head.target.find('?'));
  if (const std::optional<Kind> kind = FindClientRoute(head.method, path); kind && routes_.sync) {
    if (!MayBeJson(head)) return NotJson();
    return Call{*kind};
  }
  for (const OpenRoute& route : routes_.open) {
    if (path == route.path && (head.method == "GET" || head.method == "HEAD")) return route.answer();
  }
  for (const AdminRoute& route : routes_.admin) {
    if (path == route.path && head.method == route.method) return AdmitAdmin(route, head);
  }
  return Reply::Of(ApiError::NoRoute());
}

Router::Action Router::Interpret(Call call, const RequestHead& head, std::string body) {
  if (call.kind == Kind::kAdmin) return AdminJob{call.admin, {std::move(body), IsYaml(head)}};
  if (call.kind == Kind::kWebSocket) return WebSocketJob();
  Result<Action> action = InterpretClient(std::move(call), head, body);
  return action.ok() ? *std::move(action) : Reply::Of(ApiError::Invalid(action.status()));
}

Reply Router::Answer(const WriteCheckpointRequest& request, const Result<uint64_t>& number) {
  if (number.status().code() == Code::kLimit)
    return Reply::Of(ApiError::Busy("Too many write checkpoints are waiting."));
  if (!number.ok()) return Reply::Of(ApiError::Internal("create a write checkpoint", number.status()));
  return {200, fmt::format(R"({{"data":{{"{}":"{}"}}}})",
                           request.at_least ? "checkpoint_request_id" : "write_checkpoint", *number)};
}

}  // namespace sakia
