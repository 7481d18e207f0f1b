#include "admin/config_routes.h"

#include "admin/config_report.h"
#include "admin/status_report.h"
#include "replicate/deploy.h"
#include "server/request_body.h"

namespace sakia {
namespace {

using Members = std::vector<JsonText::Member>;

struct StoredConfig {
  StreamRecord stream;
  std::string text;
};

struct StoredConfigs {
  std::optional<StoredConfig> active;
  std::optional<StoredConfig> deploying;
};

Result<StoredConfigs> ReadStoredConfigs(Store& store) {
  SAKIA_ASSIGN(const auto snapshot, store.Read());
  SAKIA_ASSIGN(const std::vector<StreamRecord> streams, snapshot->Streams());
  StoredConfigs configs;
  if (const StreamRecord* stream = ServingStream(streams)) {
    SAKIA_ASSIGN(ConfigRecord config, snapshot->Config(stream->id, *stream->active));
    configs.active = {*stream, std::move(config.text)};
  }
  if (const StreamRecord* stream = NewestStream(streams); stream != nullptr && stream->building) {
    SAKIA_ASSIGN(ConfigRecord config, snapshot->Config(stream->id, *stream->building));
    configs.deploying = {*stream, std::move(config.text)};
  }
  return configs;
}

Result<std::string> ConfigIn(const AdminRequest& request, std::string_view field) {
  return request.is_yaml ? request.body : ParseTextField(request.body, field);
}

Reply NoActiveConfig() {
  return Reply::Of({422, "PSYNC_S4104", "No sync config is active. Deploy one, and let its first copy end."});
}

Members ConnectionOf(const AdminContext& context, std::string_view slot_name) {
  return {{"id", context.options.source_id}, {"tag", context.options.source_tag}, {"slot_name", slot_name}};
}

// How far the stream has come.
void AddProgress(const AdminContext& context, const StreamRecord& stream, bool is_active,
                 Members& connection) {
  const Health health = context.monitor.health();
  const auto iso = [&](const std::optional<Time>& time) {
    return If(is_active && time, IsoTime(time.value_or(Time())));
  };
  connection.insert(connection.end(),
                    {{"last_lsn", If(is_active, context.console.Format(stream.checkpoint.position))},
                     {"last_checkpoint_ts", iso(health.checkpoint_at)},
                     {"last_keepalive_ts", iso(health.keepalive_at)}});
  const Result<LogSurvey> survey =
      context.console.SurveyLogs({&stream.log_name, 1}, context.stop.get_token());
  if (!survey.ok() || survey->logs.empty()) return;
  const LogHealth& log = survey->logs.front();
  connection.insert(connection.end(), {{"replication_lag_bytes", log.unconfirmed_bytes},
                                       {"wal_status", log.status},
                                       {"safe_wal_size", log.spare_bytes},
                                       {"max_slot_wal_keep_size", log.budget_bytes}});
}

// `stream` is null for a config that is only being checked.
JsonText ConfigStatus(const AdminContext& context, const std::string& text, const StreamRecord* stream,
                      bool is_active, bool with_content, std::span<const Alert> alerts) {
  const Validation validation = Validate(text, context.source);
  std::vector<JsonText> connections;
  if (validation.plan) {
    Members connection = ConnectionOf(context, stream ? stream->log_name : "");
    connection.insert(connection.end(),
                      {{"initial_replication_done", is_active}, {"tables", TablesJson(validation)}});
    if (stream != nullptr) AddProgress(context, *stream, is_active, connection);
    connections.push_back(JsonText::Object(connection));
  }
  std::vector<JsonText> errors = ProblemsJson(validation, text);
  std::ranges::transform(alerts, std::back_inserter(errors), ProblemJson);
  return JsonText::Object(
      {{"content", If(with_content, text)}, {"connections", connections}, {"errors", errors}});
}

// `describe` makes the reply's data from the stream's slot name. `avoided` is as for Deploy's `lost`.
Result<Reply> DeployAndReply(const AdminContext& context, const std::string& text,
                             const std::set<StreamId>& avoided,
                             const std::function<JsonText(std::string_view)>& describe) {
  Result<StreamRecord> stream = Deploy(context.store, context.source, text, avoided);
  for (int retries = 3; retries > 0 && stream.status().code() == Code::kFenced; --retries)
    stream = Deploy(context.store, context.source, text, avoided);
  if (const Code code = stream.status().code(); code == Code::kInvalid || code == Code::kMisconfigured)
    return Reply::Of({422, "PSYNC_R0001", std::string(stream.status().message())});
  SAKIA_TRY(stream.status());
  context.options.on_deployed();
  return DataReply(describe(stream->log_name));
}

Result<Reply> Reprocess(const AdminContext& context,
                        const std::function<JsonText(std::string_view)>& describe) {
  SAKIA_ASSIGN(const StoredConfigs configs, ReadStoredConfigs(context.store));
  if (configs.deploying)
    return Reply::Of({409, "PSYNC_S4106", "A sync config is being deployed. Try again once it is active."});
  if (!configs.active) return NoActiveConfig();
  return DeployAndReply(context, configs.active->text, {configs.active->stream.id}, describe);
}

JsonText SlotName(std::string_view name) { return JsonText::Object({{"slot_name", name}}); }

}  // namespace

Result<Reply> AnswerDiagnostics(AdminContext& context, const AdminRequest& request) {
  SAKIA_ASSIGN(const Json body, ParseObject(request.body.empty() ? "{}" : request.body));
  SAKIA_ASSIGN(const StoredConfigs configs, ReadStoredConfigs(context.store));
  const Status reached = context.console.SurveyLogs({}, context.stop.get_token()).status();
  std::vector<Alert> failures;
  if (!reached.ok()) failures.push_back({LogLevel::kError, std::string(reached.message())});
  const JsonText connection = JsonText::Object({{"id", context.options.source_id},
                                                {"postgres_uri", context.console.Address()},
                                                {"connected", reached.ok()},
                                                {"errors", JsonText::List(failures, ProblemJson)}});

  // The process's problems go with the config that clients depend on.
  std::vector<Alert> alerts = context.monitor.Problems();
  const auto status = [&](const std::optional<StoredConfig>& config,
                          bool is_active) -> std::optional<JsonText> {
    if (!config) return std::nullopt;
    return ConfigStatus(context, config->text, &config->stream, is_active, body.IsTrue("sync_rules_content"),
                        std::exchange(alerts, {}));
  };
  return DataReply(JsonText::Object({{"connections", std::vector{connection}},
                                     {"active_sync_rules", status(configs.active, true)},
                                     {"deploying_sync_rules", status(configs.deploying, false)}}));
}

Result<Reply> AnswerValidate(AdminContext& context, const AdminRequest& request) {
  SAKIA_ASSIGN(const std::string text, ConfigIn(request, "sync_rules"));
  return DataReply(ConfigStatus(context, text, nullptr, /*is_active=*/false, /*with_content=*/false, {}));
}

Result<Reply> AnswerReprocess(AdminContext& context, const AdminRequest& /*request*/) {
  return Reprocess(context, [&](std::string_view slot) {
    return JsonText::Object({{"connections", std::vector{JsonText::Object(ConnectionOf(context, slot))}}});
  });
}

Result<Reply> AnswerRulesValidate(AdminContext& context, const AdminRequest& request) {
  SAKIA_ASSIGN(const std::string text, ConfigIn(request, "content"));
  return Reply{200, JsonText::Object(RulesReport(Validate(text, context.source))).text()};
}

Result<Reply> AnswerRulesDeploy(AdminContext& context, const AdminRequest& request) {
  SAKIA_ASSIGN(const std::string text, ConfigIn(request, "content"));
  if (context.options.may_deploy) return DeployAndReply(context, text, {}, SlotName);
  return Reply::Of(
      {422, "PSYNC_S4105",
       "The service config names a sync config. Edit that and send SIGHUP, or remove `sync_config` "
       "to deploy through the API."});
}

Result<Reply> AnswerRulesCurrent(AdminContext& context, const AdminRequest& /*request*/) {
  SAKIA_ASSIGN(const StoredConfigs configs, ReadStoredConfigs(context.store));
  if (!configs.active) return NoActiveConfig();
  const auto report = [&](const std::optional<StoredConfig>& config) -> JsonText {
    if (!config) return nullptr;
    const Validation validation = Validate(config->text, context.source);
    Members members = RulesReport(validation);
    members.insert(members.begin(), {{"slot_name", config->stream.log_name}, {"content", config->text}});
    return JsonText::Object(members);
  };
  return DataReply(
      JsonText::Object({{"current", report(configs.active)}, {"next", report(configs.deploying)}}));
}

Result<Reply> AnswerRulesReprocess(AdminContext& context, const AdminRequest& /*request*/) {
  return Reprocess(context, SlotName);
}

}  // namespace sakia
