#include "source/postgres/preparation.h"

#include <fmt/format.h>

#include <set>

#include "postgres/sql.h"
#include "source/postgres/catalog_facts.h"
#include "source/postgres/wal.h"

namespace sakia::postgres {
namespace {

// Users' own tables, and not those of extensions or of a sync service's storage.
constexpr std::string_view kTablesSql = R"(
  SELECT c.oid, n.nspname, c.relname, c.relispartition, c.relpersistence = 'p' AS logged,
    has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE') AS readable,
    row_security_active(c.oid) AS row_security,
    c.relreplident IN ('f', 'i') OR EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary) AS keyed,
    nspname || relname !~ '[[:cntrl:]]' AS printable,
    EXISTS (SELECT FROM (SELECT c.oid UNION SELECT relid::oid FROM pg_partition_tree(c.oid)) part(oid)
      WHERE part.oid IN (SELECT p.oid FROM pg_publication_tables
        JOIN pg_namespace s ON s.nspname = schemaname JOIN pg_class p ON p.relname = tablename AND p.relnamespace = s.oid
        WHERE pubname = '{publication}')) AS published
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.oid >= {first_oid} AND c.relkind IN ('r', 'p') AND c.relpersistence <> 't' AND n.nspname <> 'powersync'
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
  ORDER BY n.nspname, c.relname)";

constexpr std::string_view kColumnsSql = R"(
  SELECT attrelid, attname, format_type(atttypid, atttypmod) AS type, typname,
    CASE typtype WHEN 'd' THEN typbasetype ELSE atttypid END AS base_type
  FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
  WHERE attrelid >= {first_oid} AND attnum > 0 AND NOT attisdropped ORDER BY attrelid, attnum)";

constexpr std::string_view kServerSql = R"(
  SELECT current_user AS role, current_setting('wal_level') = 'logical' AS logical,
    current_setting('max_wal_senders')::int > 0 AND current_setting('max_replication_slots')::int > 0 AS has_slots,
    (SELECT rolsuper OR rolreplication FROM pg_roles WHERE rolname = current_user) AS replicates,
    (SELECT pg_has_role(oid, 'MEMBER') FROM pg_roles WHERE rolname = 'rds_replication')::text AS on_rds,
    pg_is_in_recovery() AS standby)";

struct Listed {
  TableSchema schema;
  bool is_partition = false;
  bool readable = false;
  bool row_security = false;
  bool may_publish = false;  // Publishing any other would fail, or make Postgres refuse its updates.
  bool published = false;
};

Result<std::vector<Listed>> ListTables(Connection& connection) {
  const auto filled = [](std::string_view sql) {
    return fmt::format(fmt::runtime(sql), fmt::arg("first_oid", kFirstUserOid),
                       fmt::arg("publication", kPublication));
  };
  SAKIA_ASSIGN(const std::vector<Rows> results,
               connection.QueryAll(filled(kTablesSql) + ';' + filled(kColumnsSql)));
  std::map<Oid, std::vector<TableSchema::Column>> columns;
  for (const Rows::Record& row : results[1]) {
    columns[row.Number("attrelid")].push_back(
        {std::string(row.Text("attname")), std::string(row.Text("type")), std::string(row.Text("typname")),
         ValueTypeOf(row.Number("base_type"))});
  }
  std::vector<Listed> tables;
  for (const Rows::Record& row : results[0]) {
    const TableName name{std::string(row.Text("nspname")), std::string(row.Text("relname"))};
    tables.push_back({.schema = {name, std::move(columns[row.Number("oid")])},
                      .is_partition = row.Flag("relispartition"),
                      .readable = row.Flag("readable"),
                      .row_security = row.Flag("row_security"),
                      .may_publish = row.Flag("logged") && row.Flag("keyed") && row.Flag("printable"),
                      .published = row.Flag("published")});
  }
  return tables;
}

void AddServerSteps(const Rows::Record& server, const std::string& role,
                    std::vector<Preparation::Step>& steps) {
  if (!server.Flag("logical")) {
    steps.push_back({"Makes row changes available. Restart Postgres afterwards.",
                     "ALTER SYSTEM SET wal_level = 'logical';"});
  }
  if (!server.Flag("has_slots")) {
    steps.push_back({"Turns replication on. Restart Postgres afterwards.",
                     "ALTER SYSTEM SET max_wal_senders = 10; ALTER SYSTEM SET max_replication_slots = 10;"});
  }
  if (server.Flag("replicates") || server.Text("on_rds") == "true") return;
  steps.push_back({"Lets the role read the log.", server.Text("on_rds").empty()
                                                      ? fmt::format("ALTER ROLE {} REPLICATION;", role)
                                                      : fmt::format("GRANT rds_replication TO {};", role)});
}

}  // namespace

Result<std::vector<TableSchema>> ReadSchema(Connection& connection) {
  SAKIA_ASSIGN(std::vector<Listed> listed, ListTables(connection));
  std::vector<TableSchema> tables;
  for (Listed& table : listed) {
    if (table.readable) tables.push_back(std::move(table.schema));
  }
  return tables;
}

Result<Preparation> FindMissingSteps(Connection& connection) {
  SAKIA_ASSIGN(const Rows server, connection.Query(std::string(kServerSql)));
  if (server.front().Flag("standby"))
    return Error(Code::kMisconfigured, "the server is a standby. Name the primary.");
  SAKIA_TRY(PrepareCatalogFacts(connection));
  SAKIA_ASSIGN(const CatalogFacts facts, ReadCatalogFacts(connection, {}));
  SAKIA_ASSIGN(const std::vector<Listed> listed, ListTables(connection));
  const std::string role = QuoteName(server.front().Text("role"));

  Preparation preparation;
  std::vector<std::string> to_publish;
  std::vector<std::string> to_grant;
  std::set<std::string> schemas;
  bool row_security = false;
  for (const Listed& table : listed) {
    if (!(facts.publication ? table.published : table.may_publish)) continue;
    const std::string name = QuoteName(table.schema.name);
    row_security = row_security || table.row_security;
    if (!table.readable) {
      to_grant.push_back(name);
      schemas.insert(QuoteName(table.schema.name.schema));
    }
    if (table.is_partition) continue;
    to_publish.push_back(name);
    preparation.tables.push_back(table.schema);
  }

  std::vector<Preparation::Step>& steps = preparation.missing;
  AddServerSteps(server.front(), role, steps);
  if (!to_grant.empty()) {
    steps.push_back({"Lets the role copy the tables.",
                     fmt::format("GRANT USAGE ON SCHEMA {1} TO {0}; GRANT SELECT ON {2} TO {0};", role,
                                 fmt::join(schemas, ", "), fmt::join(to_grant, ", "))});
  }
  if (row_security) {
    steps.push_back({"Lets a copy see every row. The sync config decides who gets which.",
                     fmt::format("ALTER ROLE {} BYPASSRLS;", role)});
  }
  if (!facts.publication) {
    steps.push_back(
        {"Names the tables that may be synced: here, each that has a key. Leave out any that you like.",
         fmt::format("CREATE PUBLICATION {}{}{};", kPublication, to_publish.empty() ? "" : " FOR TABLE ",
                     fmt::join(to_publish, ", "))});
  } else if (!facts.publication->all_operations || facts.publication->via_partition_root) {
    steps.push_back({"Publishes every change, under its own table's name.",
                     fmt::format("ALTER PUBLICATION {} SET (publish = 'insert, update, delete, truncate', "
                                 "publish_via_partition_root = false);",
                                 kPublication)});
  }
  return preparation;
}

}  // namespace sakia::postgres
