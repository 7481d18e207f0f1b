#include "replicate/deployment.h"

#include <algorithm>

#include "store/bucket_name.h"

namespace sakia {

ConfigRecord Deployment::NewRecord(ConfigId id, std::string text, const rules::Plan& plan) {
  ConfigRecord record{id, std::move(text)};
  for (const rules::Definition& definition : plan.definitions()) {
    record.definitions.push_back(
        {DefinitionId{RandomNumber()}, definition.fingerprint, BucketLabel(definition.label)});
  }
  return record;
}

Result<std::unique_ptr<Deployment>> Deployment::Load(const ConfigRecord& config,
                                                     std::string_view default_schema) {
  const auto plan = rules::CompilePlan(config.text, default_schema, "the stored sync config");
  if (!plan.ok()) return Status(Code::kLost, std::string(plan.status().message()));

  auto deployment = std::make_unique<Deployment>();
  deployment->plan_ = *plan;
  for (const rules::Definition& definition : (*plan)->definitions()) {
    const DefinitionRecord* stored = config.Find(definition.fingerprint);
    if (stored == nullptr) {
      return Error(Code::kLost, "this release compiles the stream \"{}\" differently", definition.label);
    }
    deployment->ids_.push_back(stored->id);
  }
  return deployment;
}

std::vector<DefinitionId> Deployment::DefinitionsReading(const TableName& table) const {
  std::vector<DefinitionId> ids;
  for (const rules::DefinitionIndex definition : plan_->DefinitionsReading(table))
    ids.push_back(ids_[definition]);
  return ids;
}

std::vector<rules::DefinitionIndex> Deployment::IndexesOf(std::span<const DefinitionId> ids) const {
  std::vector<rules::DefinitionIndex> indexes;
  for (rules::DefinitionIndex index = 0; index < ids_.size(); ++index) {
    if (std::ranges::find(ids, ids_[index]) != ids.end()) indexes.push_back(index);
  }
  return indexes;
}

}  // namespace sakia
