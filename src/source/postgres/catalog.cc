#include "source/postgres/catalog.h"

#include <algorithm>
#include <numeric>

#include "base/hash.h"
#include "base/utf8.h"
#include "postgres/sql.h"
#include "source/postgres/wal.h"

namespace sakia::postgres {
namespace {

using Problem = Catalog::Problem;

// Each round follows one more link between types, so only unending DDL could use them up.
constexpr int kMaxRounds = 1000;

bool Contains(const std::vector<uint32_t>& numbers, uint32_t number) {
  return std::ranges::find(numbers, number) != numbers.end();
}

Status Check(const std::optional<PublicationFacts>& publication) {
  if (!publication) {
    return Error(Code::kMisconfigured,
                 "the database has no publication called {0}. Run CREATE PUBLICATION {0} FOR ALL TABLES, or "
                 "FOR TABLE with the tables to sync.",
                 kPublication);
  }
  if (!publication->all_operations) {
    return Error(
        Code::kMisconfigured,
        "publication {0} leaves out some kinds of change, so clients would keep wrong rows. Run ALTER "
        "PUBLICATION {0} SET (publish = 'insert, update, delete, truncate').",
        kPublication);
  }
  if (publication->via_partition_root) {
    return Error(Code::kMisconfigured,
                 "publication {0} hides which partition a change is in. Run ALTER PUBLICATION {0} SET "
                 "(publish_via_partition_root = false).",
                 kPublication);
  }
  return {};
}

bool Replicates(const TableFacts& table, const PublicationFacts& publication) {
  return table.kind == 'r' && table.logged && (publication.all_tables || table.listed);
}

// Requires a table that does not replicate.
Problem WhyLeftOut(const TableFacts& table) {
  const std::string name = QuoteName(table.name);
  if (table.kind != 'r') {
    return {
        table.name, Problem::Kind::kLeftOut,
        fmt::format("{} is a view or a foreign table, whose changes are not logged. Sync ordinary tables.",
                    name)};
  }
  if (!table.logged) {
    return {table.name, Problem::Kind::kLeftOut,
            fmt::format("table {0} is unlogged. Run ALTER TABLE {0} SET LOGGED.", name)};
  }
  return {table.name, Problem::Kind::kMistake,
          fmt::format("table {0} is not in publication {1}. Run ALTER PUBLICATION {1} ADD TABLE {0}.", name,
                      kPublication)};
}

Problem LacksKey(const TableFacts& table) {
  return {
      table.name, Problem::Kind::kMistake,
      fmt::format("table {0} has no primary key, so Postgres refuses to update or delete its rows. Add one, "
                  "or run ALTER TABLE {0} REPLICA IDENTITY FULL.",
                  QuoteName(table.name))};
}

std::string HexDigest(std::string_view text) {
  std::string digest;
  AppendDigest(digest, FastDigest(text));
  return Hex(digest);
}

Status CheckAccess(const TableFacts& table) {
  if (!table.readable) {
    return Error(Code::kMisconfigured,
                 "Sakia's role may not read table {0}. Run GRANT USAGE ON SCHEMA {1} and GRANT SELECT ON {0} "
                 "for that role.",
                 QuoteName(table.name), QuoteName(table.name.schema));
  }
  return {};
}

Problem HidesRows(const TableFacts& table) {
  return {
      table.name, Problem::Kind::kUncopyable,
      fmt::format("row security could hide rows of table {} from Sakia's role, so it cannot be copied, and "
                  "syncs no rows if it needs to be. Run ALTER ROLE ... BYPASSRLS for that role, or give it a "
                  "SELECT policy with USING (true) and no restrictive one.",
                  QuoteName(table.name))};
}

// Builds one table's description.
class Describer {
 public:
  Describer(const TableFacts& facts, const CatalogFacts& catalog, const Selection& selection)
      : facts_(facts),
        publication_(*catalog.publication),
        selection_(selection),
        types_(catalog.types, selection.value_options().custom_types) {}

  Result<SourceTablePtr> Describe() && {
    SAKIA_TRY(CheckAccess(facts_));
    table_.id = SourceTableId{facts_.oid};
    table_.name = facts_.name;
    table_.estimated_bytes = facts_.bytes;
    table_.identity = facts_.identity;
    table_.key_index = facts_.key_index;
    table_.open_by_policy = facts_.row_security;
    table_.copyable = !facts_.row_security || facts_.open_by_policy;

    Arena arena;
    for (const Column& column : facts_.columns) {
      if (!Published(column) || !selection_.WantsColumn(facts_.name, column.name)) continue;
      table_.columns.emplace_back(RepairUtf8(column.name, arena));
      table_.column_signatures.push_back(SignatureOf(FieldFor(column)));
    }
    SAKIA_TRY(ChooseKey());
    for (const uint32_t part : {facts_.file, facts_.last_column}) AppendFixed(table_.layout, part);
    table_.signature = Signature();
    table_.types = types_.used();
    return std::make_shared<const Table>(std::move(table_));
  }

 private:
  using Column = TableFacts::Column;

  bool full() const { return facts_.identity == ReplicaIdentity::kFull; }
  bool InKey(const Column& column) const { return Contains(facts_.key_columns, column.number); }

  bool Published(const Column& column) const {
    return facts_.published_columns.empty() || Contains(facts_.published_columns, column.number);
  }

  // From Postgres 18, a publication can ask for stored generated columns, by an option or in a column list.
  bool Logged(const Column& column) const {
    const bool asked = publication_.generated_columns || !facts_.published_columns.empty();
    return Published(column) && (column.generated == '\0' || (column.generated == 's' && asked));
  }

  // The column's index in the table's fields, where it is added if need be.
  uint32_t FieldFor(const Column& column) {
    const auto [entry, added] = field_by_number_.emplace(column.number, table_.fields.size());
    if (added) {
      table_.fields.push_back({column.name, column.type, types_.Resolve(column.type), Logged(column),
                               column.number, !column.has_missing && column.generated == '\0'});
    }
    return entry->second;
  }

  Status ChooseKey() {
    table_.keyed = !facts_.key_columns.empty();
    for (const Column& column : facts_.columns) {
      if (!InKey(column)) continue;
      if (Logged(column)) {
        table_.identity_columns.push_back(column.name);
        continue;
      }
      // Postgres refuses updates and deletes if a column list leaves out part of the key, but not in this
      // case.
      if (column.generated != '\0' && !full()) {
        return Error(Code::kMisconfigured,
                     "the key of table {0} includes the generated column {1}, which the log leaves out. Run "
                     "ALTER TABLE {0} REPLICA IDENTITY USING INDEX with a unique index of ordinary columns.",
                     QuoteName(facts_.name), QuoteName(column.name));
      }
      table_.keyed = false;
    }

    for (const Table::Column& field : table_.fields) {
      if (field.logged || table_.keyed) continue;
      return Error(
          Code::kMisconfigured,
          "the log leaves out the generated column {1} of table {0}, which has no key to read it by. "
          "Give the table a primary key as its replica identity, or leave the column out of the sync "
          "config.",
          QuoteName(facts_.name), QuoteName(field.name));
    }

    if (table_.keyed || full()) {
      for (const Column& column : facts_.columns) {
        if (table_.keyed ? !InKey(column) : !Logged(column)) continue;
        table_.key.push_back(FieldFor(column));
        table_.key_columns.push_back(column.name);
      }
    } else {
      // Rows only ever arrive, so the wanted columns are all the content that matters.
      table_.key.resize(table_.fields.size());
      std::iota(table_.key.begin(), table_.key.end(), 0);
    }
    return {};
  }

  std::string SignatureOf(uint32_t index) const {
    const Table::Column& field = table_.fields[index];
    std::string text =
        fmt::format("{} {} {} {}", field.number, field.declared_type, field.logged, QuoteName(field.name));
    AppendDigest(text, field.type->fingerprint);
    return HexDigest(text);
  }

  std::string Signature() const {
    const ValueOptions options = selection_.value_options();
    // Under FULL the log does not show whether the key held all along, but its index does.
    std::string text =
        fmt::format("{} {} {} {} {} {} {} {} {} {} {};", facts_.oid, QuoteName(facts_.name), facts_.rewrite,
                    publication_.version, facts_.membership, static_cast<char>(facts_.identity), table_.keyed,
                    full() ? facts_.key_index : 0, options.iso_timestamps, options.max_fraction_digits,
                    options.custom_types);
    for (const TableName& parent : facts_.name.parents) text += QuoteName(parent);
    // Where rows only ever arrive, no key is looked up again, so it may change with the wanted columns.
    if (table_.keyed || full()) {
      for (const uint32_t index : table_.key) text += SignatureOf(index);
    }
    return HexDigest(text);
  }

  const TableFacts& facts_;
  const PublicationFacts& publication_;
  const Selection& selection_;
  TypeResolver types_;
  Table table_;
  std::map<uint32_t, uint32_t> field_by_number_;
};

}  // namespace

Result<Catalog> CatalogReader::Read(Connection& connection) {
  SAKIA_TRY(PrepareCatalogFacts(connection));
  for (int round = 0; round < kMaxRounds; ++round) {
    SAKIA_ASSIGN(const CatalogFacts facts, ReadCatalogFacts(connection, request_));
    SAKIA_TRY(Check(facts.publication));

    CatalogRequest needed{.names = true};
    for (const auto& [oid, name] : facts.names) {
      if (IsWanted(selection_, name)) needed.tables.insert(oid);
    }
    Catalog catalog;
    for (const auto& [oid, table] : facts.tables) {
      // A partitioned table has no rows but those of its partitions.
      if (!needed.tables.contains(oid) || table.kind == 'p') continue;
      if (!Replicates(table, *facts.publication)) {
        catalog.problems.push_back(WhyLeftOut(table));
        continue;
      }
      const Result<SourceTablePtr> described = Describer(table, facts, selection_).Describe();
      if (!described.ok()) {
        catalog.problems.push_back(
            {table.name, Problem::Kind::kUnsafe, std::string(described.status().message())});
        continue;
      }
      if (!(*described)->copyable) catalog.problems.push_back(HidesRows(table));
      if (table.identity == ReplicaIdentity::kDefault && table.key_columns.empty())
        catalog.problems.push_back(LacksKey(table));
      needed.types.insert(AsTable(**described).types.begin(), AsTable(**described).types.end());
      catalog.tables.push_back(*described);
    }

    const bool complete = std::ranges::includes(request_.tables, needed.tables) &&
                          std::ranges::includes(request_.types, needed.types);
    request_ = std::move(needed);
    if (complete) return catalog;
  }
  return Error(Code::kUnavailable, "the catalog kept changing while it was read");
}

Status CheckPublication(Connection& connection) {
  SAKIA_TRY(PrepareCatalogFacts(connection));
  SAKIA_ASSIGN(const CatalogFacts facts, ReadCatalogFacts(connection, {}));
  return Check(facts.publication);
}

Result<SourceTablePtr> Redescribe(Connection& connection, const Selection& selection, const Table& table) {
  SAKIA_ASSIGN(const CatalogFacts facts,
               ReadCatalogFacts(connection, {.tables = {table.oid()}, .types = table.types}));
  SAKIA_TRY(Check(facts.publication));
  const auto found = facts.tables.find(table.oid());
  if (found == facts.tables.end() || !Replicates(found->second, *facts.publication))
    return TableChanged(table);

  SAKIA_ASSIGN(SourceTablePtr fresh, Describer(found->second, facts, selection).Describe());
  if (!fresh->copyable || !fresh->Matches(table)) return TableChanged(table);
  return fresh;
}

Status TableChanged(const Table& table) {
  return Error(Code::kStale, "table {} has changed since it was described", QuoteName(table.name));
}

}  // namespace sakia::postgres
