#include "source/postgres/fetch.h"

#include <algorithm>
#include <vector>

#include "postgres/sql.h"
#include "source/postgres/row_decoder.h"

namespace sakia::postgres {
namespace {

constexpr size_t kKeysPerStatement = 1000;

// A key column's type, and the schema of the = that its index knows. Ours would find only Postgres's own =,
// which for an extension's type is missing or cannot use the index.
constexpr std::string_view kKeyColumnSql = R"(
  SELECT format_type({type}, -1) AS type, coalesce((
    SELECT n.nspname FROM pg_index i, unnest(i.indkey::int2[], i.indclass::oid[]) k(attnum, class),
      pg_attribute a, pg_opclass c, pg_amop m, pg_operator o, pg_namespace n
    WHERE i.indexrelid = {index} AND a.attrelid = i.indrelid AND a.attnum = k.attnum AND a.attname = {name}
      AND c.oid = k.class AND m.amopfamily = c.opcfamily AND m.amoplefttype = c.opcintype
      AND m.amoprighttype = c.opcintype AND o.oid = m.amopopr AND o.oprname = '=' AND n.oid = o.oprnamespace
    LIMIT 1), 'pg_catalog') AS schema;)";

// Writes conditions that select rows by key.
class KeyMatcher {
 public:
  static Result<KeyMatcher> Make(Connection& connection, const Table& table) {
    std::string sql;
    for (const uint32_t index : table.key) {
      const Table::Column& column = table.fields[index];
      sql += fmt::format(kKeyColumnSql, fmt::arg("type", column.type->oid),
                         fmt::arg("index", table.key_index), fmt::arg("name", QuoteText(column.name)));
    }
    SAKIA_ASSIGN(const std::vector<Rows> results, connection.QueryAll(sql));

    KeyMatcher matcher(table);
    for (size_t i = 0; i < table.key.size(); ++i) {
      const Rows::Record& column = results[i].front();
      // A domain is cast to its base, as an old key need not pass the domain's newer checks.
      matcher.types_.emplace_back(column.Text("type"));
      matcher.equality_ += fmt::format("{}t.{}::{} OPERATOR({}.=) k.column{}", i == 0 ? "" : " AND ",
                                       QuoteName(table.fields[table.key[i]].name), column.Text("type"),
                                       QuoteName(column.Text("schema")), i + 1);
    }
    return matcher;
  }

  std::string Condition(std::span<const std::string_view> keys) const {
    std::string values;
    for (const std::string_view key : keys) {
      values += values.empty() ? "(" : ", (";
      const std::vector<std::string_view> parts = SplitKey(*table_, key);
      for (size_t i = 0; i < parts.size(); ++i) {
        values.append(i == 0 ? "" : ", ").append(QuoteText(parts[i])).append("::").append(types_[i]);
      }
      values += ')';
    }
    return fmt::format("EXISTS (SELECT FROM (VALUES {}) k WHERE {})", values, equality_);
  }

 private:
  explicit KeyMatcher(const Table& table) : table_(&table) {}

  const Table* table_;
  std::vector<std::string> types_;
  std::string equality_;
};

}  // namespace

Status FetchRows(const TableAccess& access, std::span<const std::string_view> keys, CopySink& sink) {
  SAKIA_CHECK(access.table().keyed);
  std::vector<std::string_view> sorted(keys.begin(), keys.end());
  std::ranges::sort(sorted);
  sorted.erase(std::ranges::unique(sorted).begin(), sorted.end());

  SAKIA_ASSIGN(Snapshot snapshot, Snapshot::Take(access));
  SAKIA_ASSIGN(const KeyMatcher matcher, KeyMatcher::Make(snapshot.connection(), access.table()));
  SAKIA_TRY(snapshot.Announce(sink));
  for (size_t at = 0; at < sorted.size(); at += kKeysPerStatement) {
    const auto some = std::span(sorted).subspan(at, std::min(kKeysPerStatement, sorted.size() - at));
    SAKIA_TRY(snapshot.Deliver(matcher.Condition(some), [&](const Row& row) {
      // Postgres finds 1.00 for 1.0, but to us that is another key.
      return std::ranges::binary_search(some, row.key) ? sink.OnRow(row) : Status();
    }));
  }
  return snapshot.Release();
}

}  // namespace sakia::postgres
