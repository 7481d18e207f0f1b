#include "source/mysql/foreign_keys.h"

#include <set>

#include "source/log_support.h"

namespace sakia::mysql {
namespace {

// A row for each column of each key. The parent's column is unknown to a user who may not see the parent.
constexpr const char* kKeysSql = R"(
  SELECT r.constraint_schema, r.table_name, k.referenced_table_schema, k.referenced_table_name,
    r.delete_rule NOT IN ('RESTRICT', 'NO ACTION'), r.update_rule NOT IN ('RESTRICT', 'NO ACTION'), c.ordinal_position
  FROM information_schema.referential_constraints r
  JOIN information_schema.key_column_usage k
    ON k.table_schema = r.constraint_schema AND k.table_name = r.table_name AND k.constraint_name = r.constraint_name
    AND k.referenced_table_name IS NOT NULL
  LEFT JOIN information_schema.columns c ON c.table_schema = k.referenced_table_schema
    AND c.table_name = k.referenced_table_name AND c.column_name = k.referenced_column_name
  WHERE r.delete_rule NOT IN ('RESTRICT', 'NO ACTION') OR r.update_rule NOT IN ('RESTRICT', 'NO ACTION'))";

}  // namespace

Result<ForeignKeys> ForeignKeys::Read(Connection& connection) {
  SAKIA_ASSIGN(const Rows rows, connection.Query(kKeysSql));
  ForeignKeys keys;
  for (const auto& row : rows) {
    const bool on_update = row[5] == "1";
    Cascade cascade{IdOfName(row[2], row[3]), row[4] == "1", on_update && row[6].empty()};
    if (on_update && !row[6].empty()) cascade.on_update_of.push_back(std::stoul(row[6]) - 1);
    keys.by_child_.emplace(IdOfName(row[0], row[1]), std::move(cascade));
  }
  return keys;
}

std::vector<Cascade> ForeignKeys::CascadesInto(SourceTableId table) const {
  std::vector<Cascade> cascades;
  std::set<SourceTableId> seen = {table};
  for (std::vector<SourceTableId> children = {table}; !children.empty();) {
    auto [key, end] = by_child_.equal_range(children.back());
    children.pop_back();
    for (; key != end; ++key) {
      cascades.push_back(key->second);
      if (seen.insert(key->second.parent).second) children.push_back(key->second.parent);
    }
  }
  return cascades;
}

}  // namespace sakia::mysql
