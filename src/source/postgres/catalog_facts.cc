#include "source/postgres/catalog_facts.h"

#include "postgres/sql.h"
#include "source/postgres/wal.h"

namespace sakia::postgres {
namespace {

constexpr std::string_view kPublicationSql = R"(
  SELECT concat(oid, '.', xmin) AS version, puballtables AS all_tables, pubviaroot AS via_root,
    pubinsert AND pubupdate AND pubdelete AND pubtruncate AS all_operations, {generated} AS generated
  FROM pg_publication WHERE pubname = '{publication}')";

constexpr std::string_view kNamesSql = R"(
  SELECT c.oid, n.nspname, c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.oid >= {first_oid} AND c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relpersistence <> 't')";

// Every rewrite makes a new file, but only ALTER TABLE's also makes a new TOAST table. So where there is one,
// TRUNCATE and VACUUM FULL do not count as rewrites.
constexpr std::string_view kTablesSql = R"(
  SELECT c.oid, n.nspname, c.relname, c.relkind, c.relreplident, c.relpersistence = 'p' AS logged,
    c.relpages * current_setting('block_size')::int8 AS bytes,
    CASE c.reltoastrelid WHEN 0 THEN c.relfilenode ELSE c.reltoastrelid END AS rewrite,
    i.indexrelid, (i.indkey::int2[])[0:i.indnkeyatts - 1] AS key_columns,
    c.relfilenode, c.relnatts,
    (has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE')) IS NOT FALSE AS readable,
    row_security_active(c.oid) AS row_security,
    CASE WHEN c.relrowsecurity THEN (
      SELECT bool_or(polpermissive AND every_row) AND bool_and(polpermissive OR every_row)
      FROM pg_policy, LATERAL (SELECT CASE WHEN starts_with(polqual::text, '{{CONST ')
        THEN pg_get_expr(polqual, 0) = 'true' ELSE false END AS every_row) q
      WHERE polrelid = c.oid AND polcmd IN ('r', '*')
        AND EXISTS (SELECT FROM unnest(polroles) r WHERE r = 0 OR pg_has_role(r, 'USAGE'))) END AS open_by_policy
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  LEFT JOIN pg_index i ON i.indrelid = c.oid AND i.indimmediate AND i.indisvalid
    AND CASE c.relreplident WHEN 'i' THEN i.indisreplident WHEN 'n' THEN false ELSE i.indisprimary END
  WHERE c.oid = ANY($1::oid[]))";

constexpr std::string_view kColumnsSql = R"(
  SELECT attrelid, attnum, attname, atttypid, attgenerated, atthasmissing FROM pg_attribute
  WHERE attrelid = ANY($1::oid[]) AND attnum > 0 AND NOT attisdropped ORDER BY attrelid, attnum)";

// The tables above each partition in $1, or above every one if $2, nearest first.
constexpr std::string_view kParentsSql = R"(
  WITH RECURSIVE up(oid, parent, depth) AS (
    SELECT inhrelid, inhparent, 1 FROM pg_inherits JOIN pg_class p ON p.oid = inhparent
    WHERE p.relkind = 'p' AND (inhrelid = ANY($1::oid[]) OR $2::boolean)
    UNION ALL SELECT up.oid, inhparent, depth + 1 FROM up JOIN pg_inherits ON inhrelid = up.parent)
  SELECT up.oid, n.nspname, c.relname
  FROM up JOIN pg_class c ON c.oid = up.parent JOIN pg_namespace n ON n.oid = c.relnamespace ORDER BY depth)";

// A row for each table and for each table that it is a partition of. pg_publication_tables would say less,
// and works through the whole publication to say it. The xmins show a partition that was detached and
// attached again, and a table that left a published schema and came back.
constexpr std::string_view kMembershipSql = R"(
  SELECT t.oid, r.oid IS NOT NULL OR s.oid IS NOT NULL AS listed,
    concat(r.oid, '/', s.oid, '/',
      CASE WHEN c.relispartition THEN (SELECT xmin FROM pg_inherits WHERE inhrelid = c.oid) END, '/',
      CASE WHEN s.oid IS NOT NULL THEN (SELECT xmin FROM pg_depend WHERE classid = 'pg_class'::regclass
        AND objid = c.oid AND refclassid = 'pg_namespace'::regclass LIMIT 1) END, ' ') AS membership,
    CASE WHEN c.oid = t.oid AND s.oid IS NULL THEN {column_list} END AS published_columns
  FROM pg_publication p CROSS JOIN unnest($1::oid[]) t(oid)
  CROSS JOIN LATERAL (SELECT t.oid UNION SELECT relid::oid FROM pg_partition_ancestors(t.oid)) a(oid)
  CROSS JOIN LATERAL (SELECT oid, relnamespace, relispartition FROM pg_class WHERE oid = a.oid LIMIT 1) c
  LEFT JOIN LATERAL (SELECT * FROM pg_publication_rel WHERE prrelid = c.oid AND prpubid = p.oid LIMIT 1) r ON true
  LEFT JOIN LATERAL ({schema_entry}) s ON true
  WHERE p.pubname = '{publication}' AND NOT p.puballtables ORDER BY t.oid, c.oid)";

constexpr std::string_view kSchemaEntrySql =
    "SELECT oid FROM pg_publication_namespace WHERE pnnspid = c.relnamespace AND pnpubid = p.oid LIMIT 1";

// A row for each type, or for each member of a composite.
constexpr std::string_view kTypesSql = R"(
  SELECT t.oid, t.typtype, t.typdelim, a.attname, a.atttypid,
    CASE WHEN t.typtype = 'd' THEN t.typbasetype
      WHEN t.typtype = 'r' THEN (SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid)
      WHEN t.typtype = 'm' THEN (SELECT rngtypid FROM pg_range WHERE rngmultitypid = t.oid)
      WHEN t.typoutput = 'array_out'::regproc THEN t.typelem END AS inner_type,
    CASE t.typtype WHEN 'e' THEN ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY oid) END
      AS labels
  FROM pg_type t LEFT JOIN LATERAL (SELECT attnum, attname, atttypid FROM pg_attribute
    WHERE attrelid = t.typrelid AND t.typrelid <> 0 AND attnum > 0 AND NOT attisdropped OFFSET 0) a ON true
  WHERE t.oid = ANY($1::oid[]) ORDER BY t.oid, a.attnum)";

// Row filters, column lists and published schemas came together.
bool HasFilters(const Connection& connection) { return connection.version() >= 150000; }

std::string ArrayLiteral(const std::set<Oid>& oids) {
  std::string list;
  for (const Oid oid : oids) list.append(list.empty() ? "" : ",").append(std::to_string(oid));
  return "'{" + list + "}'";
}

TableName NameOf(const Rows::Record& row) {
  return {std::string(row.Text("nspname")), std::string(row.Text("relname"))};
}

TableFacts ReadTable(const Rows::Record& row) {
  return {.oid = row.Number("oid"),
          .name = NameOf(row),
          .kind = row.Letter("relkind"),
          .logged = row.Flag("logged"),
          .bytes = row.Number<uint64_t>("bytes"),
          .rewrite = row.Number("rewrite"),
          .file = row.Number("relfilenode"),
          .last_column = row.Number("relnatts"),
          .identity = ReplicaIdentity{row.Letter("relreplident")},
          .key_index = row.Number("indexrelid"),
          .key_columns = ParseNumbers<uint32_t>(row.Text("key_columns")),
          .readable = row.Flag("readable"),
          .row_security = row.Flag("row_security"),
          .open_by_policy = row.Flag("open_by_policy")};
}

}  // namespace

Status PrepareCatalogFacts(Connection& connection) {
  if (connection.HasPrepared("sakia_types")) return {};  // The last to be prepared.
  const bool filters = HasFilters(connection);
  return connection.Prepare({
      {"sakia_publication",
       fmt::format(kPublicationSql, fmt::arg("publication", kPublication),
                   fmt::arg("generated", connection.version() >= 180000 ? "pubgencols = 's'" : "false"))},
      {"sakia_names", fmt::format(kNamesSql, fmt::arg("first_oid", kFirstUserOid))},
      {"sakia_tables", fmt::format(kTablesSql)},
      {"sakia_columns", std::string(kColumnsSql)},
      {"sakia_parents", std::string(kParentsSql)},
      {"sakia_membership",
       fmt::format(kMembershipSql, fmt::arg("publication", kPublication),
                   fmt::arg("column_list", filters ? "r.prattrs::text" : "NULL"),
                   fmt::arg("schema_entry", filters ? kSchemaEntrySql : "SELECT NULL::oid AS oid"))},
      {"sakia_types", std::string(kTypesSql)},
  });
}

Result<CatalogFacts> ReadCatalogFacts(Connection& connection, const CatalogRequest& request) {
  SAKIA_ASSIGN(
      const std::vector<Rows> results,
      connection.QueryAll(fmt::format(
          "EXECUTE sakia_publication; EXECUTE sakia_tables({0}); EXECUTE sakia_columns({0});"
          "EXECUTE sakia_membership({0}); EXECUTE sakia_types({1}); EXECUTE sakia_parents({0}, {2}); {3}",
          ArrayLiteral(request.tables), ArrayLiteral(request.types), request.names,
          request.names ? "EXECUTE sakia_names" : "")));
  auto result = results.begin();
  CatalogFacts facts;
  for (const Rows::Record& row : *result++) {
    facts.publication = {.version = std::string(row.Text("version")),
                         .all_tables = row.Flag("all_tables"),
                         .all_operations = row.Flag("all_operations"),
                         .via_partition_root = row.Flag("via_root"),
                         .generated_columns = row.Flag("generated")};
  }
  for (const Rows::Record& row : *result++) facts.tables[row.Number("oid")] = ReadTable(row);
  for (const Rows::Record& row : *result++) {
    facts.tables[row.Number("attrelid")].columns.push_back({.number = row.Number("attnum"),
                                                            .name = std::string(row.Text("attname")),
                                                            .type = row.Number("atttypid"),
                                                            .generated = row.Letter("attgenerated"),
                                                            .has_missing = row.Flag("atthasmissing")});
  }
  for (const Rows::Record& row : *result++) {
    const auto found = facts.tables.find(row.Number("oid"));
    if (found == facts.tables.end()) continue;  // pg_partition_ancestors looks past the snapshot.
    TableFacts& table = found->second;
    table.listed = table.listed || row.Flag("listed");
    table.membership += row.Text("membership");
    if (table.published_columns.empty())
      table.published_columns = ParseNumbers<uint32_t>(row.Text("published_columns"));
  }
  for (const Rows::Record& row : *result++) {
    TypeFacts& type = facts.types[row.Number("oid")];
    type.category = row.Letter("typtype");
    type.delimiter = row.Letter("typdelim");
    type.inner = row.Number("inner_type");
    type.labels = row.Text("labels");
    if (const Oid member = row.Number("atttypid")) type.members.emplace_back(row.Text("attname"), member);
  }
  std::map<Oid, std::vector<TableName>> parents;
  for (const Rows::Record& row : *result++) parents[row.Number("oid")].push_back(NameOf(row));
  if (request.names) {
    for (const Rows::Record& row : *result) facts.names[row.Number("oid")] = NameOf(row);
  }
  for (const auto& [oid, names] : parents) {
    if (facts.names.contains(oid)) facts.names[oid].parents = names;
    if (facts.tables.contains(oid)) facts.tables[oid].name.parents = names;
  }
  return facts;
}

std::string RowFilterExpression(const Connection& connection, Oid table) {
  if (!HasFilters(connection)) return "NULL";
  // Publishing a table's whole schema overrides its filter.
  return fmt::format(
      "(SELECT pg_get_expr(r.prqual, r.prrelid) FROM pg_publication p, pg_publication_rel r, pg_class c"
      " WHERE p.pubname = '{}' AND r.prpubid = p.oid AND r.prrelid = c.oid AND c.oid = {} AND NOT EXISTS "
      "({}))",
      kPublication, table, kSchemaEntrySql);
}

}  // namespace sakia::postgres
