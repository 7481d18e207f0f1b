// A stream's stored sync configs, compiled, as replication sees them.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "rules/plan.h"
#include "source/source.h"
#include "store/records.h"

namespace sakia {

// One config or, during a deploy, the one that serves and the one that is to replace it. Immutable, and safe
// to share between threads.
class Deployment final : public Selection {
 public:
  struct Config {
    std::shared_ptr<const rules::Plan> plan;
    std::vector<DefinitionId> ids;  // In the plan's order.
  };

  // Some definitions, in the config that evaluates them.
  struct Part {
    const Config* config = nullptr;
    std::vector<rules::DefinitionIndex> indexes;
    bool deploying = false;  // No client is served from them yet, though some are from others.
  };

  // A record for `plan`, compiled from `text`. It keeps each definition that one of `earlier` has too.
  static ConfigRecord NewRecord(ConfigId id, std::string text, const rules::Plan& plan,
                                std::span<const ConfigRecord> earlier = {});

  // `configs` are one or two, oldest first. kLost if this release does not compile them to the definitions
  // that were stored.
  static Result<std::unique_ptr<Deployment>> Load(std::span<const ConfigRecord> configs,
                                                  std::string_view default_schema);

  std::span<const Config> configs() const { return configs_; }
  bool Has(DefinitionId definition) const;
  // For each config, the definitions that read `table` and that no earlier one has.
  std::vector<std::vector<DefinitionId>> DefinitionsReading(const TableName& table) const;
  // `ids` are from one such list, of this deployment or an earlier one. Those that are gone are left out.
  Part PartOf(std::span<const DefinitionId> ids) const;

  bool WantsTable(const TableName& table) const override;
  bool WantsColumn(const TableName& table, std::string_view column) const override;
  bool WantsOnlySchema(std::string_view schema) const override;
  // Configs that share a definition have the same.
  ValueOptions value_options() const override { return configs_.front().plan->value_options(); }

 private:
  std::vector<Config> configs_;
};

}  // namespace sakia
