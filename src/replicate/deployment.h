// A stored sync config, compiled, as replication sees it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "rules/plan.h"
#include "source/source.h"
#include "store/records.h"

namespace sakia {

// Immutable, and safe to share between threads.
class Deployment final : public Selection {
 public:
  // A record for `plan`, compiled from `text`, in which every definition is new.
  static ConfigRecord NewRecord(ConfigId id, std::string text, const rules::Plan& plan);

  // kLost if this release does not compile it to the definitions that were stored.
  static Result<std::unique_ptr<Deployment>> Load(const ConfigRecord& config,
                                                  std::string_view default_schema);

  const rules::Plan& plan() const { return *plan_; }
  DefinitionId IdOf(rules::DefinitionIndex definition) const { return ids_[definition]; }
  std::vector<DefinitionId> DefinitionsReading(const TableName& table) const;
  // Those of `ids` that are in this config.
  std::vector<rules::DefinitionIndex> IndexesOf(std::span<const DefinitionId> ids) const;

  bool WantsTable(const TableName& table) const override { return !plan_->DefinitionsReading(table).empty(); }
  bool WantsColumn(const TableName& table, std::string_view column) const override {
    return plan_->ReadsColumn(table, column);
  }
  ValueOptions value_options() const override { return plan_->value_options(); }

 private:
  std::shared_ptr<const rules::Plan> plan_;
  std::vector<DefinitionId> ids_;
};

}  // namespace sakia
