#include "admin/validation.h"

#include <map>

namespace sakia {
namespace {

// Every table, so that even a config with errors can be checked. Some problems of a table depend on which of
// its columns are read, so those are the plan's where it has a say.
class Everything final : public Selection {
 public:
  explicit Everything(const rules::Plan* plan) : plan_(plan) {}

  bool WantsTable(const TableName& /*table*/) const override { return true; }
  bool WantsColumn(const TableName& table, std::string_view column) const override {
    return plan_ == nullptr || plan_->DefinitionsReading(table).empty() || plan_->ReadsColumn(table, column);
  }
  bool WantsOnlySchema(std::string_view schema) const override {
    return plan_ == nullptr || plan_->ReadsOnlySchema(schema);
  }
  ValueOptions value_options() const override { return {}; }

 private:
  const rules::Plan* plan_;
};

std::vector<rules::KnownTable> KnownTables(const Catalog& catalog) {
  std::map<TableName, rules::KnownTable> by_name;
  for (const SourceTablePtr& table : catalog.tables) by_name[table->name].columns = table->columns;
  for (const Catalog::Problem& problem : catalog.problems)
    by_name[problem.table].problems.push_back({problem.is_error(), problem.message});

  std::vector<rules::KnownTable> tables;
  for (auto& [name, table] : by_name) {
    table.name = name;
    tables.push_back(std::move(table));
  }
  return tables;
}

}  // namespace

Validation Validate(std::string_view config, Source& source) {
  Validation result;
  result.plan = rules::Plan::Compile(config, source.default_schema(), result.diagnostics);
  result.catalog = source.Inspect(Everything(result.plan.get()));
  if (!result.catalog.ok()) return result;
  const std::vector<rules::KnownTable> tables = KnownTables(*result.catalog);
  result.diagnostics.clear();
  rules::Plan::Compile(config, source.default_schema(), result.diagnostics, &tables);
  return result;
}

}  // namespace sakia
