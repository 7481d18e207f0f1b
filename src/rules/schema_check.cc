#include "rules/schema_check.h"

#include <algorithm>

namespace sakia::rules {
namespace {

std::vector<const KnownTable*> CheckTable(const Item& item, std::span<const KnownTable> tables,
                                          Reporter& reporter) {
  std::vector<const KnownTable*> matches;
  for (const KnownTable& table : tables) {
    if (!item.table->Match(table.name)) continue;
    matches.push_back(&table);
    for (const auto& [fatal, message] : table.problems) {
      if (fatal) reporter.Error(item.span, message);
      if (!fatal) reporter.Warn(item.span, message);
    }
  }
  if (matches.empty()) {
    reporter.Warn(item.span,
                  fmt::format("the source has no table {}.{}, so this gives no rows; check its name, "
                              "and quote it if it has capitals",
                              item.table->schema, item.table->name));
  }
  return matches;
}

}  // namespace

void CheckAgainstSchema(const FlatQuery& query, std::span<const KnownTable> tables, Reporter& reporter) {
  std::vector<std::vector<const KnownTable*>> matches(query.items.size());
  for (size_t i = 0; i < query.items.size(); ++i) {
    if (query.items[i].table) matches[i] = CheckTable(query.items[i], tables, reporter);
  }

  const auto check = [&](const Expression& node) {
    if (node.kind != Expression::Kind::kColumn || matches[node.place].empty()) return;
    const auto may_have = [&](const KnownTable* table) {
      return table->columns.empty() || std::ranges::count(table->columns, node.text) > 0;
    };
    if (std::ranges::any_of(matches[node.place], may_have)) return;
    const TablePattern& table = *query.items[node.place].table;
    reporter.Warn(node.span,
                  fmt::format("{}.{} has no column \"{}\", so this is NULL; check its name, and quote it "
                              "if it has capitals",
                              table.schema, table.name, node.text));
  };
  Visit(*query.condition, check);
  for (const OutputColumn& column : query.columns) {
    if (column.value) Visit(*column.value, check);
  }
  for (const Item& item : query.items) {
    if (item.array) Visit(*item.array, check);
  }
}

}  // namespace sakia::rules
