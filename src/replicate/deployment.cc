#include "replicate/deployment.h"

#include <algorithm>

#include "base/random.h"
#include "store/bucket_name.h"

namespace sakia {
namespace {

bool Contains(std::span<const DefinitionId> ids, DefinitionId id) {
  return std::ranges::find(ids, id) != ids.end();
}

}  // namespace

ConfigRecord Deployment::NewRecord(ConfigId id, std::string text, const rules::Plan& plan,
                                   std::span<const ConfigRecord> earlier) {
  ConfigRecord record{id, std::move(text)};
  for (const rules::Definition& definition : plan.definitions()) {
    record.definitions.push_back(
        {DefinitionId{RandomNumber()}, definition.fingerprint, BucketLabel(definition.label)});
    for (const ConfigRecord& config : earlier) {
      if (const DefinitionRecord* kept = config.Find(definition.fingerprint))
        record.definitions.back() = *kept;
    }
  }
  return record;
}

Result<std::unique_ptr<Deployment>> Deployment::Load(std::span<const ConfigRecord> configs,
                                                     std::string_view default_schema) {
  auto deployment = std::make_unique<Deployment>();
  for (const ConfigRecord& record : configs) {
    const auto plan = rules::CompilePlan(record.text, default_schema, "the stored sync config");
    if (!plan.ok()) return Status(Code::kLost, std::string(plan.status().message()));
    Config& config = deployment->configs_.emplace_back(Config{*plan});
    for (const rules::Definition& definition : config.plan->definitions()) {
      const DefinitionRecord* stored = record.Find(definition.fingerprint);
      if (stored == nullptr) {
        return Error(Code::kLost, "this release compiles the stream \"{}\" differently", definition.label);
      }
      config.ids.push_back(stored->id);
    }
  }
  return deployment;
}

bool Deployment::Has(DefinitionId definition) const {
  return std::ranges::any_of(configs_,
                             [&](const Config& config) { return Contains(config.ids, definition); });
}

std::vector<std::vector<DefinitionId>> Deployment::DefinitionsReading(const TableName& table) const {
  std::vector<std::vector<DefinitionId>> lists;
  for (const Config& config : configs_) {
    std::vector<DefinitionId> ids;
    for (const rules::DefinitionIndex index : config.plan->DefinitionsReading(table)) {
      if (lists.empty() || !Contains(lists.front(), config.ids[index])) ids.push_back(config.ids[index]);
    }
    lists.push_back(std::move(ids));
  }
  return lists;
}

Deployment::Part Deployment::PartOf(std::span<const DefinitionId> ids) const {
  for (const Config& config : configs_) {
    Part part{.config = &config, .deploying = &config != &configs_.front()};
    for (rules::DefinitionIndex index = 0; index < config.ids.size(); ++index) {
      if (Contains(ids, config.ids[index])) part.indexes.push_back(index);
    }
    if (!part.indexes.empty()) return part;
  }
  return {};
}

bool Deployment::WantsTable(const TableName& table) const {
  return std::ranges::any_of(
      configs_, [&](const Config& config) { return !config.plan->DefinitionsReading(table).empty(); });
}

bool Deployment::WantsOnlySchema(std::string_view schema) const {
  return std::ranges::all_of(configs_,
                             [&](const Config& config) { return config.plan->ReadsOnlySchema(schema); });
}

bool Deployment::WantsColumn(const TableName& table, std::string_view column) const {
  return std::ranges::any_of(configs_,
                             [&](const Config& config) { return config.plan->ReadsColumn(table, column); });
}

}  // namespace sakia
