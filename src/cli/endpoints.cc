#include "cli/endpoints.h"

#include "admin/status_routes.h"
#include "base/metrics.h"
#include "base/random.h"
#include "base/version.h"
#include "cli/http_client.h"

namespace sakia {
namespace {

Result<std::string> FetchKeys(const AddressRules& rules, const std::string& url,
                              const std::stop_token& stop) {
  SAKIA_ASSIGN(HttpReply reply, Fetch({.url = url,
                                       .direct = true,
                                       .reply_timeout = std::chrono::seconds(30),
                                       .address_rules = rules,
                                       .follows_redirects = true,
                                       .stop = stop}));
  if (reply.status == 200) return std::move(reply.body);
  return Error(Code::kUnavailable, "the reply has HTTP status {}. Check the URL", reply.status);
}

}  // namespace

Endpoints::Endpoints(const Parts& parts, bool serves_clients, std::function<void()> on_deployed)
    : parts_(parts) {
  const ServiceConfig& config = parts.config;
  if (serves_clients) {
    parts.store.Listen(
        &hub_.emplace(parts.store, Hub::Options{parts.source.default_schema(), config.limits}));
    issuer_.emplace(parts.store, parts.source);
  }
  admin_.emplace(parts.store, parts.source, parts.console, parts.monitor,
                 AdminOptions{.source_id = config.source.id,
                              .source_tag = config.source.tag,
                              .storage = config.storage.Describe(),
                              .limits = config.limits,
                              .may_deploy = config.deploys_by_api(),
                              .may_execute_sql = config.debug_api,
                              .on_deployed = std::move(on_deployed)});
}

Endpoints::~Endpoints() {
  server_.reset();
  admin_.reset();
  issuer_.reset();
  if (hub_) parts_.store.Listen(nullptr);
}

Status Endpoints::Listen() {
  if (const std::optional<uint16_t> port = parts_.config.metrics_port) SAKIA_TRY(ListenForScrapes(*port));
  return hub_ || parts_.config.probes_open_port ? ListenForRequests() : Status();
}

Status Endpoints::ListenForRequests() {
  const ServerOptions& options = parts_.config.server;
  Routes routes{.open = parts_.probes.routes(), .admin = admin_->routes()};
  std::ranges::move(StatusPageRoutes(), std::back_inserter(routes.open));
  if (hub_)
    routes.sync.emplace(SyncBackend{*hub_, std::bind_front(&WriteCheckpointIssuer::Issue, &*issuer_)});
  SAKIA_ASSIGN(server_,
               Server::Start(options, std::move(routes),
                             std::bind_front(FetchKeys, options.auth.jwks_address_rules), SystemClock()));
  LogInfo("listening on {} port {}", options.host, server_->port());
  if (!options.admin_tokens.empty())
    LogInfo("the status page is at {}/status", LocalUrl(options.host, server_->port()));
  return {};
}

Status Endpoints::ListenForScrapes(uint16_t port) {
  // Dashboards made for the official service select on these labels.
  const std::map<std::string, std::string> target = {
      {"service", "PowerSync"},
      {"service_version", fmt::format("sakia-{}", kVersion)},
      {"source_type", std::string(parts_.config.source.type())},
      {"storage_type", std::string(parts_.config.storage.type())},
      {"instance_id", fmt::format("{:016x}", RandomNumber())}};
  const OpenRoute metrics{"/metrics", [&monitor = parts_.monitor, target] {
                            monitor.UpdateGauges();
                            return Reply{200, MetricsText(target),
                                         "text/plain; version=0.0.4; charset=utf-8"};
                          }};
  const ServerOptions options{.host = parts_.config.server.host, .port = port, .threads = 1};
  Result<std::unique_ptr<Server>> server =
      Server::Start(options, {.open = {metrics}}, nullptr, SystemClock());
  SAKIA_TRY(server.status().WithContext("telemetry.prometheus_port"));
  metrics_server_ = *std::move(server);
  LogInfo("metrics are at {}/metrics", LocalUrl(options.host, metrics_server_->port()));
  return {};
}

void Endpoints::Poll() {
  if (hub_) hub_->OnCheckpoint();
}

}  // namespace sakia
