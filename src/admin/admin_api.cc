#include "admin/admin_api.h"

#include <fmt/format.h>

#include <algorithm>

#include "admin/validation.h"
#include "base/json_writer.h"
#include "replicate/deploy.h"

namespace sakia {
namespace {

constexpr size_t kMostRunning = 10;

std::string Problem(bool fatal, std::string_view message) {
  return fmt::format(R"({{"level":"{}","message":{}}})", fatal ? "fatal" : "warning", JsonString(message));
}

std::string Located(const rules::Diagnostic& diagnostic) {
  return fmt::format("line {}, column {}: {}", diagnostic.position.line, diagnostic.position.column,
                     diagnostic.message);
}

// Those of `catalog` that `plan` reads.
std::vector<std::string> DescribeTables(const rules::Plan& plan, const Catalog& catalog) {
  std::vector<std::string> tables;
  for (const SourceTablePtr& table : catalog.tables) {
    const std::vector<rules::DefinitionIndex> readers = plan.DefinitionsReading(table->name);
    if (readers.empty()) continue;
    const auto feeds = [&](rules::Definition::Kind kind) {
      return std::ranges::any_of(readers, [&](auto index) { return plan.definitions()[index].kind == kind; });
    };
    std::vector<std::string> key;
    std::ranges::transform(table->key_columns, std::back_inserter(key), JsonString);
    std::vector<std::string> errors;
    for (const auto& [name, kind, message] : catalog.problems) {
      if (name == table->name) errors.push_back(Problem(kind != Catalog::Problem::Kind::kLeftOut, message));
    }
    tables.push_back(fmt::format(
        R"({{"schema":{},"name":{},"replication_id":[{}],"data_queries":{},"parameter_queries":{},"errors":[{}]}})",
        JsonString(table->name.schema), JsonString(table->name.name), fmt::join(key, ","),
        feeds(rules::Definition::Kind::kBuckets), feeds(rules::Definition::Kind::kIndex),
        fmt::join(errors, ",")));
  }
  return tables;
}

}  // namespace

void AdminApi::Answer(AdminRequest request, std::function<void(Reply)> done) {
  const std::scoped_lock lock(mutex_);
  running_.remove_if(
      [](const auto& task) { return task.wait_for(Duration::zero()) == std::future_status::ready; });
  if (running_.size() == kMostRunning) {
    done(Reply::Of({429, "PSYNC_S2304", "Too many admin requests are running. Try again shortly."}));
    return;
  }
  running_.push_back(
      std::async(std::launch::async, [this, request = std::move(request), done = std::move(done)] {
        done(request.deploys ? DeployConfig(request.config) : ValidateConfig(request.config));
      }));
}

Reply AdminApi::ValidateConfig(const std::string& config) const {
  const Validation validation = Validate(config, source_);
  std::vector<std::string> errors;
  errors.reserve(validation.diagnostics.size());
  for (const rules::Diagnostic& diagnostic : validation.diagnostics)
    errors.push_back(Problem(diagnostic.fatal, Located(diagnostic)));
  if (!validation.catalog.ok()) errors.push_back(Problem(true, validation.catalog.status().message()));

  std::string connection;
  if (validation.plan && validation.catalog.ok()) {
    connection = fmt::format(
        R"({{"id":{},"tag":"default","slot_name":"","initial_replication_done":false,"tables":[{}]}})",
        JsonString(options_.source_id),
        fmt::join(DescribeTables(*validation.plan, *validation.catalog), ","));
  }
  return {200, fmt::format(R"({{"data":{{"connections":[{}],"errors":[{}]}}}})", connection,
                           fmt::join(errors, ","))};
}

Reply AdminApi::DeployConfig(const std::string& config) const {
  if (!options_.may_deploy) {
    return Reply::Of(
        {422, "PSYNC_S4105",
         "The service config names a sync config. Edit that and send SIGHUP, or remove `sync_config` "
         "to deploy through the API."});
  }
  Result<StreamRecord> stream = Deploy(store_, source_, config);
  for (int retries = 3; retries > 0 && stream.status().code() == Code::kFenced; --retries)
    stream = Deploy(store_, source_, config);
  if (const Code code = stream.status().code(); code == Code::kInvalid || code == Code::kMisconfigured)
    return Reply::Of({422, "PSYNC_R0001", std::string(stream.status().message())});
  if (!stream.ok()) return Reply::Of(ApiError::Internal("deploy a sync config", stream.status()));
  options_.on_deployed();
  return {200, fmt::format(R"({{"data":{{"slot_name":{}}}}})", JsonString(stream->log_name))};
}

}  // namespace sakia
